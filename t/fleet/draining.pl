# A write that is open on a worker while it is removed reaches the hub, or fails.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node);
use Test::More;

my $server = start_server('server');
my $hub = new_node($server, 'hub');

$hub->sql(
	q{CREATE TABLE events (id int PRIMARY KEY) PARTITION BY RANGE (id);
	CREATE TABLE events_all PARTITION OF events DEFAULT;
	CREATE TABLE stock (id int PRIMARY KEY);
	SELECT repcoord.collect('events'), repcoord.share('stock')}
);
my ($w1, $w2) = map { $hub->new_worker($server, $_) } qw(w1 w2);
my $admin = $hub->sync->session;

# Sends a statement, and returns once it, or a connection that it opens, waits for that lock on the worker.
sub start_waiting
{
	my ($session, $sql, $worker, $mode) = @_;

	$session->query_until(qr/started/, "\\echo started\n$sql;\n");
	$worker->wait_until("count(*) > 0 FROM pg_locks WHERE mode = '$mode' AND NOT granted AND locktype = 'relation'");
	return;
}

my $writer = $server->background_psql('w1', on_error_stop => 0);
my $pid = $writer->query_safe('SELECT pg_backend_pid()');

$writer->set_query_timer_restart;
$writer->query_safe('BEGIN; INSERT INTO stock VALUES (1)');
$hub->refuses(q{SELECT repcoord.remove_worker('w1')},
	[qr/node "w1".*process $pid is still writing to table public.stock/], 'a write that stays open is named');
$writer->query_safe('COMMIT');

# Calls that are rolled back
for my $rollback ('ROLLBACK', 'ROLLBACK TO before')
{
	$admin->query_safe(q{BEGIN; SAVEPOINT before; SELECT repcoord.remove_worker('w1')});
	start_waiting($writer, 'INSERT INTO events SELECT count(*) FROM events', $w1, 'RowExclusiveLock');
	$admin->query_safe($rollback);
	is($writer->query_safe('\echo :SQLSTATE'), '00000', "a write that has waited goes on after $rollback");
}
$admin->query_safe('COMMIT');
$hub->sync->returns('TABLE events ORDER BY 1', '0, 1', 'and is sent');

$hub->refuses(
	q{BEGIN; SELECT repcoord.remove_worker('w1');
	SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = 'w1' AND query ~ 'hold_writes'; COMMIT},
	[qr/node "w1"/], 'a call whose locks were lost does not commit'
);
$hub->accepts(q{BEGIN; SELECT repcoord.remove_worker('w1'); SELECT } . $w1->add_worker_call . '; ROLLBACK',
	'the same transaction can add the worker again');

# A call that commits
$writer->query_safe('BEGIN; INSERT INTO events_all VALUES (2)');
start_waiting($admin, q{BEGIN; SELECT repcoord.remove_worker('w1')}, $w1, 'ShareLock');
$writer->query_safe('COMMIT');
$admin->query_safe('SELECT');
$hub->returns('SELECT max(id) FROM events', 2, 'an open write reaches the hub');

start_waiting($writer, 'INSERT INTO events VALUES (3)', $w1, 'RowExclusiveLock');
$admin->query_safe('COMMIT');
like(scalar $writer->query('\echo :SQLSTATE'), qr/57014/, 'a later one fails');
$writer->quit;
$hub->sync;
$w1->same_rows($hub, 'events', 'so the worker has no row that the hub lacks');

# drop_node()
$writer = $server->background_psql('w2', on_error_stop => 0);
$writer->query_safe('BEGIN; INSERT INTO stock VALUES (2)');
start_waiting($admin, 'BEGIN; SELECT repcoord.drop_node()', $w2, 'ShareLock');
$writer->query_safe('COMMIT');
$admin->query_safe('SELECT');

# The commit waits for a standby.
$hub->sql(q{ALTER SYSTEM SET synchronous_standby_names = 'absent'; SELECT pg_reload_conf(); CHECKPOINT});
$admin->query_until(qr/started/, "\\echo started\nCOMMIT;\n");
$hub->wait_until(q{count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query = 'COMMIT;'});
start_waiting($writer, 'INSERT INTO stock VALUES (3)', $w2, 'RowExclusiveLock');
$hub->sql('ALTER SYSTEM RESET synchronous_standby_names; SELECT pg_reload_conf()');
like(scalar $writer->query('\echo :SQLSTATE'), qr/57014/, 'a write that starts during the commit fails too');
$hub->returns('TABLE stock ORDER BY 1', '1, 2', 'drop_node() waits likewise');
$_->quit for $writer, $admin;

done_testing();
