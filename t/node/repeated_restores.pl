# A hub that is restored twice from one backup, and a worker whose whole volume is rolled back.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use RepcoordServers qw(roll_back_volume set_dsn take_volume_snapshot);
use RepcoordTest qw(start_server new_node);
use Test::More;

my $original = start_server('hub');
my $hub = new_node($original, 'hub');

$hub->sql(
	q{CREATE TABLE events (id bigserial PRIMARY KEY, worker int);
	SELECT repcoord.collect('events', 'worker', '{insert,update,delete}');
	CREATE SEQUENCE tickets; SELECT repcoord.manage_sequence('tickets', range_size => 100)}
);
my $worker = $hub->new_worker(start_server('w1'), 'w1');
my $server = $worker->server;
$hub->sync;

$server->stop;
take_volume_snapshot($server, 'snapshot');
$server->start;
$worker->sql('SELECT pg_switch_wal(); INSERT INTO events (id) VALUES (-1)');
$hub->sync;
roll_back_volume($server, 'snapshot');
$hub->reports('w1_to_hub', 'stopped', qr/has been rolled back/, 'a rollback stops the stream');
$worker->sql('INSERT INTO events (id) VALUES (-2);' . 'SELECT repcoord.mark_position(), pg_switch_wal();' x 3);
$hub->sql('SELECT repcoord.rejoin()');
$hub->sync->returns('SELECT id FROM events ORDER BY 1', '-2, -1',
	'rejoin levels the data although the WAL has since grown, and the hub keeps what the worker has lost');

$original->backup('backup');
$original->stop;
my $highest = 0;
for my $name (qw(first second))
{
	my $restored = PostgreSQL::Test::Cluster->new($name);

	$restored->init_from_backup($original, 'backup');
	$restored->append_conf('postgresql.conf', 'max_worker_processes = 0') if $name eq 'first';
	$restored->start;
	$hub = $hub->on($restored);
	set_dsn($hub, 'hub', $hub->dsn);
	if ($name eq 'first')
	{
		$hub->refuses(q{CALL repcoord.wait_for_sync('50ms')}, [qr/timed out.*taking up its work/], 'wait_for_sync waits for a takeover');
		$restored->append_conf('postgresql.conf', 'max_worker_processes = 20');
		$restored->restart;
	}
	$hub->sql('SELECT repcoord.rejoin()');
	cmp_ok($hub->sql(q{SELECT nextval('tickets')}), '>', $highest, "the $name restore issues new ids");
	$highest = $hub->sql(q{SELECT upper(repcoord.allocate_range('tickets', 1000000)) - 1});
	$hub->sql('SELECT repcoord.rejoin()');
	$hub->sync;
	$restored->stop;
}

done_testing();
