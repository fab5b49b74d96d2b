# A copy gives way to the application, and the other tables are captured beside it.

use strict;
use warnings FATAL => 'all';

use RepcoordMirror qw(lake new_mirror start_minio poll has_no_warnings);
use RepcoordTest qw(start_server new_node);
use Test::More;

my $server = start_server('copy', conf => 'autovacuum = off');
my $node = new_node($server, 'app');

$node->sql(
	q{CREATE TABLE events (id int PRIMARY KEY, n int, large text) PARTITION BY RANGE (id);
	ALTER TABLE events ALTER large SET STORAGE EXTERNAL;
	CREATE TABLE first PARTITION OF events FOR VALUES FROM (MINVALUE) TO (100000);
	CREATE TABLE second PARTITION OF events FOR VALUES FROM (100000) TO (200000);
	INSERT INTO events SELECT n, 0, repeat(md5(n::text), CASE WHEN n % 1000 = 0 THEN 200 ELSE 6 END) FROM generate_series(90000, 130000) n;
	CREATE TABLE other (id int PRIMARY KEY, n int); INSERT INTO other VALUES (0);
	SELECT repcoord.publish('lake', t) FROM unnest('{events,other}'::regclass[]) t}
);

# A file ends with its first row group, of 131,072 rows. So a copy writes one before it has left the first partition.
my $store = start_minio();
lake('use_store', $store);
my $mirror = new_mirror($node, 'lake', location => 's3://lake/copy', %$store, endpoint => lake('start_proxy'), capture_interval => '50 ms', file_size => '1 kB')->flush;
my $serial = 0;

# Starts a copy, and runs the code while that has read the table's first partition and cannot lock its last.
# Before that, while the copy waits for the store, the last SQL runs.
sub during_copy
{
	my ($table, $last, $start, $code, $first) = @_;
	my $hangs = lake('proxy_counts')->{hang} // 0;
	my $holder = $node->session;

	lake('set_faults', [ [ "^PUT.*/tables/$table.*parquet", 'hang', 1000 ] ]);
	$node->sql($start);
	poll(sub { (lake('proxy_counts')->{hang} // 0) > $hangs }) or die 'the copy writes no file';
	$node->sql("SET lock_timeout = '10s'; $first") if defined $first;
	$holder->query_safe("BEGIN; LOCK $last NOWAIT");
	lake('set_faults', []);
	$code->($holder);
	$holder->query_safe('COMMIT');
	return $holder->quit;
}

sub is_level
{
	my ($name) = @_;

	$mirror->flush;
	return $node->same_rows($node, [ 'events', 'lake_live.events' ], $name);
}

sub captures_other
{
	$node->sql('INSERT INTO other VALUES (' . ++$serial . ')');
	return $node->eventually_returns('SELECT max(id) FROM lake_live.other', $serial, 'another table is captured meanwhile');
}

my $resync = q{SELECT repcoord.resync_mirror('lake', 'events')};
my $uuid = lake('metadata', $mirror->target('events'))->{uuid};
$node->sql(q{INSERT INTO events SELECT n, 0, md5(n::text) FROM generate_series(-35000, 89999) n});
$mirror->flush;
$mirror->consume('events');

during_copy(
	'events', 'second', $resync,
	sub {
		captures_other();
		$mirror->reports('copying', qr/events is being copied/, 'the copy goes on');
		unlike(lake('rows', $mirror->changes('events'), ['_op'], q{_op == 'reload'}), qr/reload/, 'and has no mark in the log yet');
	},
	q{CREATE TABLE third PARTITION OF events FOR VALUES FROM (200000) TO (300000); INSERT INTO events VALUES (200000, 1);
	UPDATE events SET n = n + 1 WHERE id % 500 = 0; DELETE FROM events WHERE id % 777 = 0; UPDATE events SET id = 250000 WHERE id = 91001;
	VACUUM events}
);
$mirror->follows('events', 'a copy that DDL, writes and a vacuum have interrupted');
is($mirror->copies('events'), 2, 'is one copy');
is(lake('rows', $mirror->changes('events'), ['_op'], q{_op == 'reload'}), 'reload', 'which has its mark');
is(lake('metadata', $mirror->target('events'))->{uuid}, $uuid, 'the table keeps its UUID');
is_deeply([ $mirror->consume('events') ], [ $node->rows('SELECT id, n FROM events ORDER BY id'), 2 ], 'and the consumer reads it again');

for my $statement ('ALTER TABLE events ADD added int DEFAULT 1', 'ALTER TABLE events RENAME added TO renamed', 'CLUSTER second USING second_pkey',
	'ALTER TABLE events DETACH PARTITION third', 'TRUNCATE second; INSERT INTO second VALUES (100000)')
{
	during_copy('events', 'second', $resync, sub { $_[0]->query_safe("$statement; UPDATE events SET n = n + 1 WHERE id % 500 = 0") });
	is_level("a copy starts again after $statement");
}

# An archive's old rows are rewritten from its files, and its copy is merged with them.
$node->sql(q{SELECT repcoord.publish('lake', 'events', operations => '{insert,update}'); CREATE TABLE archived (LIKE events)});
$mirror->flush;
my $archive = q{WITH gone AS (DELETE FROM events WHERE id % 1001 = 0 RETURNING *) INSERT INTO archived TABLE gone};
during_copy(
	'events', 'events',
	"$archive; ALTER TABLE events ADD billed bool NOT NULL DEFAULT false; ALTER TABLE archived ADD billed bool DEFAULT false; UPDATE events SET billed = true WHERE id = 1",
	sub { $mirror->flush->holds('other', undef, 'a new default needs no lock on the source') }
);
$mirror->follows('events', 'and reaches the rows that only the archive has', 'SELECT * FROM events UNION ALL TABLE archived');

during_copy('events', 'second', $resync, sub { $mirror->kill_worker });
is_level('a copy whose worker is killed');
$mirror->alter(snapshot_retention => 0)->has_only_needed_files('and those that were given up leave no file');

has_no_warnings($server);
done_testing();
