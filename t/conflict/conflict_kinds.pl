# Each kind of conflict is told from the others, and counted once.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node);
use Test::More;

my $server = start_server('conflicts');
my $source = new_node($server, 'source');
my $target = new_node($server, 'target');

my $seed = q{INSERT INTO @ VALUES (1, 1, 'a')};

# Each case has a table of its own, written "@".  One with "mend" has the
# policy "error", and holds the stream until that has been run on the target.
my @cases = (
	{   table => 'identical',
		kind => 'insert_exists',
		target => $seed,
		source => $seed,
		rows => '1|1|a'
	},
	{   table => 'inserted',
		kind => 'insert_exists',
		target => $seed,
		source => q{INSERT INTO @ VALUES (1, 2, 'b')},
		mend => 'DELETE FROM @',
		rows => '1|2|b'
	},
	{   table => 'second_key',
		kind => 'insert_exists',
		target => $seed,
		source => q{INSERT INTO @ VALUES (2, 1, 'b')},
		mend => 'DELETE FROM @',
		rows => '2|1|b'
	},
	{   table => 'both_updated',
		kind => 'update_origin_differs',
		seed => 1,
		target => q{UPDATE @ SET v = 'local'},
		source => q{UPDATE @ SET v = 'b'},
		rows => '1|1|b'
	},
	{   table => 'key_taken',
		kind => 'update_exists',
		seed => 1,
		target => q{INSERT INTO @ VALUES (2, 2, 'local')},
		source => 'UPDATE @ SET k = 2',
		mend => 'DELETE FROM @ WHERE id = 2',
		rows => '1|2|a'
	},
	{   table => 'vanished',
		kind => 'update_missing',
		seed => 1,
		target => 'DELETE FROM @',
		source => q{UPDATE @ SET v = 'b'},
		rows => '1|1|b'
	},
	{   table => 'updated_here',
		kind => 'delete_origin_differs',
		seed => 1,
		target => q{UPDATE @ SET v = 'local'},
		source => 'DELETE FROM @',
		rows => ''
	},
	{   table => 'both_deleted',
		kind => 'delete_missing',
		seed => 1,
		target => 'DELETE FROM @',
		source => 'DELETE FROM @',
		rows => ''
	},
	{   table => 'two_keys',
		kind => 'multiple_unique_conflicts',
		target => q{INSERT INTO @ VALUES (1, 1, 'local'), (2, 2, 'local')},
		source => q{INSERT INTO @ VALUES (1, 2, 'b')},
		mend => 'DELETE FROM @',
		rows => '1|2|b'
	}
);

sub publish_table
{
	my ($table) = @_;
	return $source->sql(
		qq{CREATE TABLE $table (id int PRIMARY KEY, k int UNIQUE, v text);
		SELECT repcoord.publish('main', '$table')}
	);
}

sub stats_of
{
	my ($table) = @_;
	return qq{SELECT subscription, kind, count FROM repcoord.conflict_stats()
		WHERE table_name = 'public.$table'};
}

publish_table($_) for 'bulk', 'contended', map { $_->{table} } @cases;
$source->sql(
	q{CREATE TABLE preface (v text); SELECT repcoord.publish('main', 'preface')});
$target->subscribe($source, 'main')->sync;

# Each source transaction begins with a row for "preface", which counts the
# attempts at it in a sequence, out of the rollback's reach.
$target->sql(
	q{CREATE SEQUENCE attempts;
	ALTER TABLE preface ADD CHECK (nextval('attempts') > 0)}
);

sub wait_for_retries
{
	my $so_far = $target->sql('SELECT last_value FROM attempts');
	return $target->wait_until("last_value >= $so_far + 4 FROM attempts");
}

$source->sql($seed =~ s/@/$_->{table}/r) for grep { $_->{seed} } @cases;
$target->sync;

for my $case (@cases)
{
	my ($table, $kind) = @$case{qw(table kind)};
	my %sql = map { $_ => $case->{$_} =~ s/@/$table/r } keys %$case;

	$target->sql("SELECT repcoord.set_conflict_policy('$table', 'error', '$kind')")
	  if $case->{mend};
	$target->sql($sql{target});
	$source->sql(
		"BEGIN; INSERT INTO preface VALUES ('$table'); $sql{source}; COMMIT");
	if ($case->{mend})
	{
		$target->reports(
			'main', 'retrying',
			qr/$table/, "$table: the stream retries, and names the table"
		);
		wait_for_retries();
		$target->sql($sql{mend});
	}
	$target->sync;
	$target->returns(stats_of($table), "main|$kind|1", "$table: one $kind");
	$target->returns("TABLE $table", $case->{rows}, "$table: the outcome");
}
$target->same_rows($source, 'preface',
	'the rest of each transaction is applied once');
$target->returns(
	q{SELECT bool_and(last_at BETWEEN pg_postmaster_start_time() AND clock_timestamp())
	FROM repcoord.conflict_stats()},
	't', 'each count has its time'
);
$target->eventually_returns(
	'SELECT state FROM repcoord.status',
	'streaming',
	'a mended stream no longer says that it retries'
);
$source->returns(
	'SELECT count(*) FROM repcoord.conflict_stats()',
	'0',
	"another database's conflicts do not show"
);

# Skipped rows inside a batch, and before a row that holds the stream
$target->sql(
	q{INSERT INTO bulk VALUES (10, 10, 'same'), (1500, 1500, 'same'),
		(2999, 0, 'local'), (0, 2999, 'local');
	SELECT repcoord.set_conflict_policy('bulk', 'error', 'multiple_unique_conflicts')}
);
$source->sql(
	q{BEGIN;
	INSERT INTO preface VALUES ('bulk');
	INSERT INTO bulk SELECT n, n, 'same' FROM generate_series(1, 3000) n;
	COMMIT}
);
$target->reports('main', 'retrying', qr/bulk/, 'a conflict is found in a batch');
wait_for_retries();
$target->sql(q{DELETE FROM bulk WHERE v = 'local'});
$target->sync;
$target->same_rows($source, 'bulk', 'the batch is applied around skipped rows');
$target->returns(
	stats_of('bulk') . ' ORDER BY kind',
	'main|insert_exists|2, main|multiple_unique_conflicts|1',
	'which are not counted again at each retry'
);

# A row that is being updated here can slip past a careless index scan.
$source->sql(q{INSERT INTO contended VALUES (1, 0, '0')});
$target->sync;
$target->start_load('UPDATE contended SET k = k + 1;');
$source->sql(
	q{DO $$BEGIN
		FOR n IN 1 .. 3000 LOOP
			UPDATE contended SET v = n;
			COMMIT;
		END LOOP;
	END$$}
);
$target->sync;
is($target->stop_load, 2, 'the target updated a row while the source did');
$target->returns(stats_of('contended') . q{ AND kind <> 'update_origin_differs'},
	'', 'which was never taken for missing');
$target->returns('SELECT v FROM contended', '3000', 'and has the last update');

# A first copy into a table that has rows
$target->sql(
	q{CREATE TABLE merged (id int PRIMARY KEY, k int UNIQUE, v text);
	INSERT INTO merged VALUES (1, 1, 'same'), (9, 2, 'in the way'), (8, 8, 'extra')}
);
$source->sql(
	q{CREATE TABLE merged (id int PRIMARY KEY, k int UNIQUE, v text);
	INSERT INTO merged VALUES (1, 1, 'same'), (2, 2, 'new'), (3, 3, 'new');
	SELECT repcoord.publish('merged', 'merged')}
);
$target->subscribe($source, 'merged')->sync;

my $parked = q{FROM repcoord.conflicts WHERE resolution = 'parked'};
$target->returns("SELECT table_name, kind, remote_row->>'id' $parked",
	'public.merged|insert_exists|2', 'a copy parks a row that collides');
$target->sql('DELETE FROM merged WHERE id = 9');
$target->sql("SELECT repcoord.resolve_conflict(id, 'retry') $parked");
$target->returns(
	'SELECT id, v FROM merged ORDER BY id',
	'1|same, 2|new, 3|new, 8|extra',
	'a copy skips identical rows, and removes none'
);

$target->sql('SELECT repcoord.reset_conflict_stats()');
$target->returns('SELECT count(*) FROM repcoord.conflict_stats()',
	'0', 'the counts can be reset');

done_testing();
