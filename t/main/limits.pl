# What docs/limits.md promises works, and what lies beyond is refused with its cause.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_database new_node literal);
use Test::More;

my $server = start_server('limits', conf => 'repcoord.max_subscriptions = 3');

# Names of 63 bytes that end in a character of two, and differ only there.
my ($hub_name, $worker_name, $table, $column) = map { 'n' x 61 . "\xc3$_" } "\xa0", "\xa1", "\xa2", "\xa3";
my $hub = new_database($server, 'hub');
my $worker = new_database($server, 'worker');
my $target = new_node($server, 'target');

$hub->sql(
	sprintf qq{CREATE EXTENSION repcoord;
	SELECT repcoord.create_node('$hub_name', %s);
	CREATE TABLE $table (id bigserial, $column name NOT NULL, PRIMARY KEY (id, $column)) PARTITION BY LIST ($column);
	SELECT repcoord.collect('$table', node_column => '$column');
	SELECT repcoord.add_worker('$worker_name', %s);
	SELECT repcoord.publish('$table', '$table')}, literal($hub->dsn), literal($worker->dsn)
);
$hub->sync;
$target->sql(sprintf "SELECT repcoord.subscribe('$table', %s, '{$table}')", literal($hub->dsn));
$worker->sql("INSERT INTO $table DEFAULT VALUES");
$_->sync for $hub, $target;
$target->returns("SELECT $column FROM $table", $worker_name, 'the longest names pass whole from a worker to a subscriber');
$hub->returns(
	'SELECT subscription FROM repcoord.status ORDER BY 1',
	"${hub_name}_to_$worker_name, ${worker_name}_to_$hub_name",
	"the names of a fleet's streams are not cut"
);

my $long = 'n' x 62 . "\xc3\xa0";
my %calls = (
	set => [ $hub, "publish('$long', '$table')" ],
	node => [ $hub, sprintf "add_worker('$long', %s)", literal($target->dsn) ],
	subscription => [ $target, sprintf "subscribe('$long', %s, '{$table}')", literal($hub->dsn) ],
	'schema or table' => [
		$target,
		sprintf qq{subscribe('s', %s, '{$table}', name_map => '{"public": "$long"}')}, literal($hub->dsn)
	]
);
$calls{$_}[0]->refuses("SELECT repcoord.$calls{$_}[1]", [ qr/invalid $_ name/, qr/63 bytes/ ], "a longer $_ name")
  for sort keys %calls;

# One subscription too many, to 300 sets and a table of the most columns.  Each of the large values is as
# long as one can be within its row, so an update of all gives about the widest frame.
my $source = new_node($server, 'source');
my $columns = join ', ', map { "c$_ int" } 2 .. 1600;
my $large = join ', ', map { "v$_ text" } 1 .. 440;
my $fill = join ', ', map { "v$_ = rpad(random()::text, 16384, 'x')" } 1 .. 440;

$source->sql(
	qq{CREATE TABLE wide (id int PRIMARY KEY, $columns);
	CREATE TABLE large ($large);
	CREATE TABLE t (id int PRIMARY KEY);
	INSERT INTO wide (id, c1600) VALUES (1, 1);
	INSERT INTO large DEFAULT VALUES;
	SELECT repcoord.publish('s1', 'wide'), repcoord.publish('s1', 'large');
	SELECT count(repcoord.publish('s' || n, 't', 'id = ' || n)) FROM generate_series(1, 300) n}
);
$target->sql(
	sprintf q{SELECT repcoord.subscribe('many', %s, ARRAY(SELECT 's' || generate_series(1, 300)), ddl => false)},
	literal($source->dsn)
);
$target->reports('many', 'retrying', qr/repcoord\.max_subscriptions/, 'a subscription too many names the setting');
$target->sql("SELECT repcoord.unsubscribe('$table')");
$target->sync;

$source->sql(
	qq{INSERT INTO t SELECT generate_series(1, 400);
	UPDATE wide SET c1600 = 2;
	UPDATE large SET $fill;
	UPDATE large SET $fill}
);
$target->sync;
$target->returns('SELECT count(*), max(id) FROM t', '300|300', 'it starts once there is room, and each of its sets counts');
$target->same_rows($source, 'wide', '1,600 columns');
$target->same_rows($source, 'large', 'an old and a new row of 7 MB each in one message');

# Filters
sub publish_filter
{
	my ($filter) = @_;
	return "SELECT repcoord.publish('s1', 't', $filter)";
}

sub nested
{
	my ($levels) = @_;
	return publish_filter("'id' || repeat(' + 0', $levels - 2) || ' = 1000'");
}

sub listed
{
	my ($count) = @_;
	return publish_filter(
		"(SELECT 'id IN (' || string_agg((n * 7919)::text, ',') || ')' FROM generate_series(1, $count) n)");
}

$source->sql(nested(200) . '; INSERT INTO t VALUES (1000), (1001)');
$target->sync->returns('SELECT id FROM t WHERE id >= 1000', 1000, 'the deepest filter streams');
$source->refuses(nested($_), [qr/more than 200 levels/], "a filter of $_ levels") for 201, 100_000;
$source->refuses(publish_filter(q{repeat('(', 100000) || 'true' || repeat(')', 100000)}),
	[qr/memory exhausted/], 'more parentheses than the grammar takes');

$source->sql(listed(500) . '; INSERT INTO t VALUES (3959500), (3959501)');
$target->sync->returns('SELECT id FROM t WHERE id >= 1000', 3959500, 'a list of 500 ids streams');
$source->refuses(listed(5000), [ qr/rule is too large/, qr/8160 bytes/ ], 'a filter that does not fit');

# The server's own limits
my $small = start_server('small', conf => "max_worker_processes = 3\nmax_replication_slots = 1");
my $crowded = new_node($small, 'crowded');

$crowded->sql(q{CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1); SELECT repcoord.publish('u', 'u')});

$crowded->sql(q{SELECT pg_create_physical_replication_slot('taken')});
$target->sql(q{SELECT repcoord.unsubscribe('many')});
$target->subscribe($crowded, 'u');
$target->reports('u', 'retrying', qr/max_replication_slots/, 'a stream with no slot names the setting');
$crowded->sql(q{SELECT pg_drop_replication_slot('taken')});
$target->sync->same_rows($crowded, 'u', 'it starts once a slot is free');

my $cramped = new_node(start_server('cramped', conf => "max_locks_per_transaction = 10\nmax_worker_processes = 4\nmax_wal_senders = 1"),
	'cramped');

$source->sql(
	q{CREATE SCHEMA many;
	SELECT format('CREATE TABLE many.t%s (k text PRIMARY KEY)', generate_series(1, 1500)) \gexec
	SELECT repcoord.publish_schema('many', 'many')}
);
$cramped->refuses(sprintf(q{SELECT repcoord.subscribe('many', %s, '{many}')}, literal($source->dsn)),
	[qr/max_locks_per_transaction/], 'more tables than the lock table holds');

SKIP:
{
	skip 'built without the mirror', 2 if $crowded->sql(q{SELECT to_regclass('repcoord.mirror_state')}) eq '';

	# More than shared memory has entries for.
	my $create =
	  sprintf q{SELECT count(repcoord.create_mirror('m' || n, 'file://%s/' || n, '{u}')) FROM generate_series(1, 40) n},
	  PostgreSQL::Test::Utils::tempdir_short();

	$crowded->refuses($create, [qr/max_replication_slots/], 'a mirror with no slot is refused');
	$target->sql(q{SELECT repcoord.unsubscribe('u')});
	$crowded->wait_until('count(*) = 0 FROM pg_replication_slots');
	$crowded->sql($create);
	$crowded->eventually_returns(
		q{SELECT count(*) FROM repcoord.mirror_state WHERE state = 'retrying' AND reason ~ 'max_worker_processes'},
		40, 'each mirror with no process names the setting');
}

done_testing();
