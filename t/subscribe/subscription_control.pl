# Starting, pausing and ending subscriptions: the calls are transactional, may
# be repeated, and leave nothing behind.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server slots_and_origins new_node literal);
use Test::More;

my $server = start_server('control');
my $source = new_node($server, 'source');
my $target = new_node($server, 'target');

my $states = 'SELECT subscription, state FROM repcoord.status ORDER BY 1';
my $counts = 'SELECT (SELECT count(*) FROM a), (SELECT count(*) FROM b)';
my $next_id = 0;

sub add_rows
{
	my @tables = @_;
	$next_id++;
	return $source->sql(join '',
		map { "INSERT INTO $_ VALUES ($next_id);" } @tables);
}

$source->sql(
	q{CREATE TABLE a (id int PRIMARY KEY);
	CREATE TABLE b (id int PRIMARY KEY);
	CREATE TABLE c (id int PRIMARY KEY);
	SELECT repcoord.publish('one', 'a');
	SELECT repcoord.publish('two', 'b');
	BEGIN; SELECT repcoord.publish('one', 'c'); ROLLBACK}
);
add_rows(qw(a b c));

# Rolled back
$target->sql('BEGIN; SELECT ' . $source->subscribe_call('one') . '; ROLLBACK');
$target->sync;
$target->returns($states, '', 'a rolled-back subscribe starts no stream');
$target->returns(q{SELECT to_regclass('a')}, '', 'makes no table');
is(slots_and_origins($server), '0|0', 'and leaves no slot or origin');

$target->subscribe($source, $_) for qw(one two);
$target->sync;
$target->returns(q{SELECT to_regclass('c')},
	'', 'a rolled-back publish publishes nothing');

for my $call (q{unsubscribe('one')}, 'pause()', 'drop_node()')
{
	$target->sql("BEGIN; SELECT repcoord.$call; ROLLBACK");
	add_rows('a');
	$target->sync;
	$target->same_rows($source, 'a', "a rolled-back $call changes nothing");
}

# Repeated
$source->sql(q{SELECT repcoord.publish('one', 'a')});
$target->sql(sprintf q{SELECT repcoord.create_node('target', %s)},
	literal($target->dsn));
$target->subscribe($source, 'one');
add_rows(qw(a b));
$target->sync;
$target->returns($counts, '5|2',
	'create_node, publish and subscribe can be repeated');
$target->returns('SELECT count(*) FROM repcoord.conflict_stats()',
	'0', 'with nothing sent again');

# What an operator sees
$target->returns(
	'SELECT name, role FROM repcoord.nodes ORDER BY 1',
	'source|peer, target|peer',
	'nodes lists the source under its own name'
);
$target->eventually_returns(
	q{SELECT starts_with(slot_name, 'repcoord_'), plugin FROM pg_replication_slots},
	't|repcoord, t|repcoord',
	'each subscription has one slot'
);
$target->returns(
	q{SELECT starts_with(roname, 'repcoord_') FROM pg_replication_origin},
	't, t', 'and one origin');

my $before = $source->sql('SELECT pg_current_wal_lsn()');
add_rows('a');
$target->sync;
$target->eventually_returns(
	qq{SELECT source, target, state, applied_lsn > '$before', lag_bytes >= 0,
		pg_typeof(lag), parked
	FROM repcoord.status WHERE subscription = 'one'},
	'source|target|streaming|t|t|interval|0',
	'status follows the stream'
);

# Paused
$target->sql(q{SELECT repcoord.pause('one')});
add_rows(qw(a b));
$target->eventually_returns('SELECT count(*) FROM b',
	'3', 'pausing one subscription leaves the other running');
$target->eventually_returns(
	$states,
	'one|paused, two|streaming',
	'status says which is which'
);
$target->eventually_returns('SELECT active FROM pg_replication_slots ORDER BY 1',
	'f, t', 'pause releases the slot');
$target->refuses(
	q{CALL repcoord.wait_for_sync('1 day')},
	[ qr/"one"/, qr/paused/ ],
	'wait_for_sync does not wait for a paused stream'
);

$target->sql('SELECT repcoord.pause(); SELECT repcoord.pause()');
add_rows(qw(a b));
$server->restart;
$target->eventually_returns(
	$states,
	'one|paused, two|paused',
	'pause() pauses all, and outlasts a restart'
);
$target->returns($counts, '6|3', 'nothing committed after a pause is applied');

$target->sql(q{SELECT repcoord.resume('two')});
$target->eventually_returns($counts, '6|4', 'one subscription is resumed');
$target->sql('SELECT repcoord.resume(); SELECT repcoord.resume()');
$target->sync;
$target->returns($counts, '8|4', 'resume() resumes all, with nothing lost');

# Ended
$source->sql(q{SELECT repcoord.publish('one', 'c')});
$target->sync;
$source->sql(q{SELECT repcoord.unpublish('one', 'a')}) for 1 .. 2;
add_rows(qw(a c));
$target->sync;
$target->same_rows($source, 'c', 'the rest of a set outlives an unpublish');
$target->returns($counts, '8|4',
	'the unpublished table keeps its rows, and gets no more');

$target->sql(q{SELECT repcoord.unsubscribe('two')}) for 1 .. 2;
add_rows('b');
$target->sync;
is(slots_and_origins($server), '1|1', 'unsubscribe removes a slot and an origin');
$target->returns($counts, '8|4', 'and keeps the rows');
$target->returns(
	'SELECT subscription, table_name FROM repcoord.tables',
	'one|public.c',
	'tables lists what is still subscribed'
);

# With one stream left, a timeout has no other to name.
$target->close_gate(c => 'true');
add_rows('c');
$target->refuses(q{CALL repcoord.wait_for_sync('200 ms')},
	[qr/"one"/], 'a timeout names the stream that is behind');
$target->open_gate;
$target->refuses('BEGIN; CALL repcoord.wait_for_sync()',
	[qr/transaction/], 'wait_for_sync refuses a transaction block');

$target->subscribe($source, 'two')->sync;
$target->same_rows($source, 'b', 'the name can be used again');

$target->sql('SELECT repcoord.drop_node()') for 1 .. 2;
$target->sync;
is(slots_and_origins($server), '0|0', 'drop_node removes all slots and origins');
$target->returns('SELECT count(*) FROM repcoord.nodes', '0', 'and the node');
$target->eventually_returns(
	q{SELECT count(*) FROM pg_stat_activity
	WHERE datname = 'target' AND backend_type LIKE 'repcoord%'},
	'0', 'whose workers exit'
);

done_testing();
