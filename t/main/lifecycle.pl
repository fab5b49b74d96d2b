# Dropping, cloning and shutting down around running streams: no hang, no stray
# worker, and a clear message.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server slots_and_origins new_database new_node);
use Test::More;

my $source_server = start_server('source');
my $server = start_server('target');
my $source = new_node($source_server, 'source');

# A database to stand in while the others are dropped
my $admin = new_database($server, 'admin');

$source->sql(
	q{CREATE TABLE t (id serial PRIMARY KEY);
	CREATE TABLE u (id serial PRIMARY KEY);
	SELECT repcoord.publish('main', 't');
	SELECT repcoord.publish('second', 'u')}
);

sub new_subscriber
{
	my ($name) = @_;
	return new_node($server, $name)->subscribe($source, 'main')->sync;
}

sub still_streams
{
	my ($target, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$source->sql('INSERT INTO t DEFAULT VALUES');
	$target->sync;
	return $target->same_rows($source, 't', $name);
}

sub leaves_nothing
{
	my ($what) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$admin->eventually_returns(
		q{SELECT backend_type FROM pg_stat_activity
		WHERE backend_type LIKE 'repcoord%'},
		'repcoord launcher', "$what leaves no worker"
	);
	$admin->eventually_returns('SELECT roname FROM pg_replication_origin',
		'', "$what leaves no origin");
	$source->eventually_returns('SELECT slot_name FROM pg_replication_slots',
		'', "$what leaves no slot");
	return;
}

# DROP DATABASE
my $doomed = new_subscriber('doomed');
$admin->refuses($_, [ qr/doomed/, qr/drop_node/ ], "with a subscription: $_")
  for 'DROP DATABASE doomed', 'DROP DATABASE doomed WITH (FORCE)';
still_streams($doomed, 'the refusal leaves the stream running');
$doomed->sql('SELECT repcoord.drop_node()');
$doomed->sync;
$admin->accepts('DROP DATABASE doomed', 'DROP DATABASE works after drop_node');

new_node($server, 'lonely');
$admin->wait_until(
	q{count(*) = 1 FROM pg_stat_activity
	WHERE datname = 'lonely' AND backend_type = 'repcoord coordinator'}
);
$admin->accepts('DROP DATABASE lonely',
	'and for a node with no subscription, whose coordinator is connected');
leaves_nothing('DROP DATABASE');

# DROP EXTENSION
my $dropped = new_subscriber('dropped');
$dropped->sql('BEGIN; DROP EXTENSION repcoord CASCADE; ROLLBACK');
still_streams($dropped, 'a rolled-back DROP EXTENSION changes nothing');
like($dropped->messages('DROP EXTENSION repcoord CASCADE'),
	qr/WARNING: /, 'a committed one warns');
leaves_nothing('DROP EXTENSION');
$dropped->same_rows($source, 't', 'the rows stay');

$dropped->create_node->subscribe($source, 'main');
still_streams($dropped, 'the database can become a node again');
$dropped->sql('SELECT repcoord.drop_node()');
$dropped->sync;

# CREATE DATABASE ... TEMPLATE
my $original = new_subscriber('original');
my $slots = 'SELECT slot_name FROM pg_replication_slots ORDER BY 1';
my $slot = $source->rows($slots);
my $clone = new_database($server, 'clone', 'TEMPLATE original');
my $cloned_rows = $clone->rows('SELECT count(*) FROM t');

$clone->reports('main', 'stopped', qr/\S/, "a clone's streams are stopped");
still_streams($original, "while the original's go on");
$clone->returns('SELECT count(*) FROM t', $cloned_rows, 'the clone gets nothing');
$clone->sql('SELECT repcoord.drop_node()');
$clone->sync;
$source->returns($slots, $slot, "its drop_node leaves the original's slot alone");
still_streams($original, 'and its origin');

# Shutdown.  A sender waits until its subscriber has confirmed all that it sent.
$source->sql('CREATE TABLE unpublished AS SELECT 1');
ok($source_server->stop('fast', fail_ok => 1), 'a source shuts down');
$original->reports('main', 'retrying', qr/\S/, 'and its subscriber says so');
ok($server->stop('fast', fail_ok => 1), 'a retrying subscriber shuts down');
$_->start for $server, $source_server;
still_streams($original, 'the stream goes on when both are back');

$original->close_gate(t => 'true');
$source->sql('INSERT INTO t DEFAULT VALUES');
$original->wait_at_gate;
ok($server->stop('fast', fail_ok => 1),
	'a subscriber shuts down in the middle of a transaction');
$server->start;
$original->open_gate;
still_streams($original, 'which is not lost');

# No free worker slot: the launcher and the coordinator take two of the three.
$original->subscribe($source, 'second')->sync;
$server->append_conf('postgresql.conf',
	"max_worker_processes = 3\nmax_logical_replication_workers = 0");
$server->restart;
$original->eventually_returns(
	q{SELECT bool_or(reason LIKE '%max_worker_processes%') FROM repcoord.status},
	't', 'a stream that has no worker slot names the setting');
$server->append_conf('postgresql.conf', 'max_worker_processes = 10');
$server->restart;
still_streams($original, 'and runs once it is raised');

# Workers that are terminated come back.
for my $type (qw(apply coordinator launcher))
{
	my $workers = "FROM pg_stat_activity WHERE backend_type = 'repcoord $type'";

	$admin->wait_until("count(*) > 0 $workers");
	my $old = $admin->rows("SELECT pid $workers");
	$admin->sql("SELECT pg_terminate_backend(pid) $workers AND pid IN ($old)");
	$admin->wait_until("bool_and(pid NOT IN ($old)) $workers");
	still_streams($original, "the stream outlives its $type worker");
}

# A new slot would silently miss what was committed since the old one went.
$original->sql(q{SELECT repcoord.unsubscribe('second'); SELECT repcoord.pause()});
$source->wait_until(
	'count(*) = 1 AND NOT bool_or(active) FROM pg_replication_slots');
$source->sql(
		'SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots;'
	  . 'INSERT INTO t DEFAULT VALUES');
$original->sql('SELECT repcoord.resume()');
$original->reports('main', 'stopped', qr/slot/, 'a dropped slot stops the stream');
$original->refuses(
	q{CALL repcoord.wait_for_sync('1 day')},
	[ qr/"main"/, qr/slot/ ],
	'wait_for_sync does not wait for it'
);
$source->returns($slots, '', 'no new slot is made in its place');

$original->sql(q{SELECT repcoord.unsubscribe('main')});
$original->sync;
is(slots_and_origins($server), '0|0', 'it can still be unsubscribed');

done_testing();
