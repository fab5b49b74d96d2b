# The first copy: under load, interrupted, failing, and never ready too soon.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_database new_node);
use Test::More;

my $server = start_server('copy', conf => 'log_statement = none');
my $source = new_node($server, 'source');
my $target = new_node($server, 'target');

# Far more than a socket holds, so that the source is still sending when the
# target stops at a gate.
my $rows = 30_000;

sub make_table
{
	my ($set_name, $table) = @_;
	my $create = "CREATE TABLE $table (id int PRIMARY KEY, v text)";

	$target->sql($create);
	$source->sql(
		qq{$create;
		INSERT INTO $table SELECT n, sha512(n::text::bytea) FROM generate_series(1, $rows) n;
		ANALYZE $table;
		SELECT repcoord.publish('$set_name', '$table')}
	);
	return;
}

sub end_subscription
{
	my ($name) = @_;
	$target->sql("SELECT repcoord.unsubscribe('$name')");
	return $target->sync;
}

# Two tables, of which the second to get half way is stopped there.
# Sequences count the rows that reach each, since a rollback leaves them be.
make_table('killed', $_) for qw(a b);
$target->sql(
	'CREATE SEQUENCE seen; CREATE SEQUENCE seen_a; CREATE SEQUENCE seen_b');
$target->close_gate(
	map { $_ => "CASE nextval('seen_$_') WHEN $rows / 2 THEN nextval('seen') = 2 ELSE false END" }
	  qw(a b));
$target->subscribe($source, 'killed');
$target->wait_at_gate;
$target->wait_until(q{count(*) = 1 FROM repcoord.tables WHERE state = 'ready'});

my $unfinished = $target->sql(
	"SELECT CASE WHEN last_value < $rows THEN 'a' ELSE 'b' END FROM seen_a");
my $finished = $unfinished eq 'a' ? 'b' : 'a';

$target->returns('SELECT state FROM repcoord.status',
	'copying', 'status shows a copy');
$target->eventually_returns(
	qq{SELECT state, rows_copied BETWEEN 1 AND $rows - 1, progress > 0 AND progress < 1
	FROM repcoord.tables WHERE table_name = 'public.$unfinished'},
	'copying|t|t',
	'tables shows how far it has come'
);
$source->returns(
	q{SELECT bool_or(pg_terminate_backend(pid)) FROM pg_stat_activity
	WHERE datname = current_database() AND pid <> pg_backend_pid()
		AND backend_type IN ('client backend', 'walsender')},
	't', "the copy's connection is killed"
);
$target->open_gate;
$target->sync;
$target->same_rows($source, $_, "$_ is whole all the same") for qw(a b);
$target->returns("SELECT last_value FROM seen_$finished",
	$rows, 'the finished table is not copied again');
$target->returns(
	'SELECT state, rows_copied, progress = 1 FROM repcoord.tables',
	"ready|$rows|t, ready|$rows|t",
	'tables shows both as ready, with each row counted once'
);
end_subscription('killed');

# One table's copy fails near its end.
make_table('failing', $_) for qw(checked sound);
$target->sql("ALTER TABLE checked ADD CONSTRAINT picky CHECK (id <> $rows - 5)");
$target->subscribe($source, 'failing');
$target->reports(
	'failing', 'retrying',
	qr/picky/, 'a copy that fails on a CHECK retries, and gives the cause'
);
$source->sql(
	qq{UPDATE $_ SET v = 'meanwhile' WHERE id = 1; DELETE FROM $_ WHERE id = 2})
  for qw(checked sound);
$target->eventually_returns(
	'SELECT v FROM sound WHERE id IN (1, 2)',
	'meanwhile',
	'the other table streams meanwhile'
);
$target->eventually_returns(
	q{SELECT table_name, state = 'ready' FROM repcoord.tables ORDER BY 1},
	'public.checked|f, public.sound|t',
	'and is the only one ready'
);
$target->refuses(q{CALL repcoord.wait_for_sync('200 ms')},
	[qr/failing/], 'wait_for_sync does not take that for done');
$target->sql('ALTER TABLE checked DROP CONSTRAINT picky');
$target->sync;
$target->same_rows($source, $_, "$_ is whole once the CHECK is gone")
  for qw(checked sound);
end_subscription('failing');

# Writes before, during and after the copy.  The gate makes sure of "during".
make_table('busy', 'busy');
$source->sql('CREATE SEQUENCE writes');
$source->start_load(
	qq{\\set id random(1, $rows * 2)
	INSERT INTO busy VALUES (:id, nextval('writes'))
		ON CONFLICT (id) DO UPDATE SET v = excluded.v;
	DELETE FROM busy WHERE id = :id + 1;}
);

sub wait_for_writes
{
	my $so_far = $source->sql('SELECT last_value FROM writes');
	return $source->wait_until("last_value > $so_far + 200 FROM writes");
}

$target->close_gate(busy => "nextval('seen') % 1000 = 0");
$target->subscribe($source, 'busy');
$target->wait_at_gate;
wait_for_writes();
$target->open_gate;
$target->sync;
wait_for_writes();
is($source->stop_load, 2, 'upserts and deletes ran throughout a copy');
$source->sql(q{UPDATE busy SET v = 'first update' WHERE id % 100 = 0});
$target->sync;
$target->same_rows($source, 'busy', 'the checksums are equal');
$target->returns(
	q{SELECT kind FROM repcoord.conflict_stats() WHERE subscription = 'busy'},
	'',
	'with no conflict, not even at the first update of a copied row'
);
end_subscription('busy');

# The source database is idle, and all the WAL is another's.
make_table('idle', 'idle');
my $neighbour = new_database($server, 'neighbour');
$neighbour->sql('CREATE TABLE noise (v text)');
$neighbour->start_load(q{INSERT INTO noise VALUES ('noise');});
$target->subscribe($source, 'idle');
$target->eventually_returns(
	'SELECT state FROM repcoord.tables',
	'ready',
	'the copy of an idle database ends'
);
$target->same_rows($source, 'idle', 'with all its rows');

my $lsn = $neighbour->sql('SELECT pg_current_wal_lsn()');
$source->eventually_returns(
	"SELECT confirmed_flush_lsn > '$lsn' FROM pg_replication_slots",
	't', 'and its slot advances');
is($neighbour->stop_load, 2, 'while another database was written');

done_testing();
