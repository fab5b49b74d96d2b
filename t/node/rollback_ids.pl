# A node that is rolled back to a snapshot of its volume is told so, and issues no id again.

use strict;
use warnings FATAL => 'all';

use RepcoordServers qw(take_volume_snapshot roll_back_volume);
use RepcoordTest qw(start_server new_node);
use Test::More;

my $hub = new_node(start_server('hub'), 'hub');

$hub->sql(
	q{CREATE TABLE events (id bigserial PRIMARY KEY); CREATE TABLE plans (id bigserial PRIMARY KEY);
	SELECT repcoord.collect('events'), repcoord.manage_sequence('plans_id_seq'), repcoord.distribute('plans')}
);
my $worker = $hub->new_worker(start_server('w1'), 'w1');

$hub->sync;

my $snapshots = 0;

# Returns the highest id that the node issued before it lost them.
sub lose_ids
{
	my ($node, $table, $before_rollback) = @_;
	my $name = 'snapshot' . ++$snapshots;

	$node->server->stop;
	take_volume_snapshot($node->server, $name);
	$node->server->start;
	my $highest = $node->sql("INSERT INTO $table SELECT FROM generate_series(1, 100); SELECT max(id) FROM $table");

	$hub->sync;
	$before_rollback->() if $before_rollback;
	roll_back_volume($node->server, $name);
	return $highest;
}

sub goes_on_above
{
	my ($node, $table, $highest, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$node->wait_until(q{repcoord.standing() = 'sound'});
	return cmp_ok($node->sql("INSERT INTO $table DEFAULT VALUES RETURNING id"), '>', $highest, $name);
}

# A worker
my $highest = lose_ids($worker, 'events');

$hub->reports('w1_to_hub', 'stopped', qr/rolled back/, 'the hub notices');
goes_on_above($worker, 'events', $highest, 'and the worker takes new ids by itself');

my $incarnation = 'SELECT xmin FROM repcoord.incarnation';
my $before = $worker->sql($incarnation);

$hub->sql('SELECT repcoord.rejoin()');
$hub->sync->returns('SELECT count(*), (SELECT count(*) FROM repcoord.conflicts) FROM events', '101|0', 'no row collides');
$worker->sql(
	q{SELECT repcoord.report_rollback(run, NULL) FROM repcoord.known_rollback;
	SELECT repcoord.report_rollback(gen_random_uuid(), NULL)}
);
$worker->returns($incarnation, $before, q{being told again, or of another server's run, changes nothing});
$worker->refuses('CREATE ROLE stranger; SET ROLE stranger; SELECT repcoord.report_rollback(NULL, NULL)',
	[qr/may not replicate/], 'only a peer may tell it');

# The first attempt to tell it fails.
$highest = lose_ids($worker, 'events', sub { $hub->sql(q{SELECT repcoord.pause('w1_to_hub')}) });
my $blocker = $worker->session;

$blocker->query_safe('BEGIN; LOCK repcoord.known_rollback IN SHARE MODE');
$hub->sql(q{SELECT repcoord.resume('w1_to_hub')});
$hub->reports('w1_to_hub', 'stopped', qr/rolled back.*could not be told/, 'a source that cannot be told is reported');
$hub->sql('SELECT repcoord.rejoin()');
$hub->reports('w1_to_hub', 'retrying', qr/could not be told/, 'rejoin() waits for that');
$blocker->quit;
$hub->sync;
goes_on_above($worker, 'events', $highest, 'until it has worked');

# A hub
$highest = lose_ids($hub, 'plans');
$worker->reports('hub_to_w1', 'stopped', qr/rolled back/, 'a worker notices');
goes_on_above($hub, 'plans', $highest, 'and the hub takes new ids by itself');
$hub->sql('SELECT repcoord.rejoin()');
$hub->sync;
$worker->same_rows($hub, 'plans', 'rejoin() levels the fleet');

done_testing();
