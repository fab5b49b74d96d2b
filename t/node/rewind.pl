# A worker that pg_rewind has taken back issues no id again, and the hub keeps what it had sent.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils qw(slurp_file append_to_file system_or_bail);
use RepcoordServers qw(new_standby await_standby);
use RepcoordTest qw(start_server new_metering_hub);
use Test::More;

my $hub = new_metering_hub(start_server('hub'), 'hub');
my $server = start_server('w1', conf => "wal_log_hints = on\nwal_keep_size = '128MB'");
my $worker = $hub->new_worker($server, 'w1');
my $event = 'INSERT INTO usage_events (customer_id, quantity) VALUES (1, %d)';

$hub->sync;
$worker->sql(sprintf $event, 1);
$hub->sync;

# The promoted standby does no work of its own, and serves only as the state to go back to.
my $standby = new_standby($server, 'standby');
await_standby($server, $standby);
$standby->promote;
$standby->safe_psql('postgres', 'CHECKPOINT');

$worker->sql(sprintf $event, 2) for 1 .. 40;
$hub->sql(q{UPDATE plans SET name = 'missed'});
$hub->sync;

# pg_rewind brings the other server's settings along.
my $conf = $server->data_dir . '/postgresql.conf';
my $settings = slurp_file($conf);
$_->stop for $server, $standby;
system_or_bail($server->installed_command('pg_rewind'), '--no-sync',
	'--source-pgdata', $standby->data_dir, '--target-pgdata', $server->data_dir);
unlink $conf or die "could not remove $conf: $!";
append_to_file($conf, $settings);
$server->start;

$worker->returns('SELECT count(*) FROM usage_events', '1', 'the worker has lost rows');
$hub->reports('w1_to_hub', 'stopped', qr/rejoin/, 'which stops its stream');
$hub->sql('SELECT repcoord.rejoin()');
$worker->sql('SELECT repcoord.rejoin()');
$worker->sql(sprintf $event, 3) for 1 .. 40;
$hub->sync->returns(
	'SELECT count(*), count(DISTINCT id), (SELECT count(*) FROM repcoord.conflicts) FROM usage_events',
	'81|81|0', 'after rejoin, the hub has every event, each with an id of its own');
$worker->same_rows($hub, 'plans', 'and the worker has what it had missed');

done_testing();
