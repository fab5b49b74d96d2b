# A fleet under load, through a failover of its hub and of a worker.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PostgreSQL::Test::Utils;
use RepcoordServers qw(keeps_slots new_standby await_failover_ready both_hosts set_dsn);
use RepcoordTest qw(start_server new_node data_file);
use Test::More;

my $hub = new_node(start_server('hub'), 'hub');
my $keeps_slots = keeps_slots($hub->server);

# Small ranges, so that grants and rollovers are under way when a node fails.
$hub->sql(data_file('metering.sql') =~ s/^(?=SELECT repcoord.collect)/SELECT repcoord.manage_sequence('usage_events_id_seq', range_size => 300);\n/mr);
my @workers = map { $hub->new_worker(start_server("w$_"), "w$_") } 1, 2;
$hub->sync;

my $hub_standby = new_standby($hub->server, 'hub_standby', held => 1, synchronous => 1);
my $w1_standby = new_standby($workers[0]->server, 'w1_standby', held => 1, synchronous => 1);
my @dsns = (both_hosts($workers[0], $w1_standby), $workers[1]->dsn);
set_dsn($hub, 'hub', both_hosts($hub, $hub_standby));
set_dsn($hub, 'w1', $dsns[0]);
$hub->sync;
await_failover_ready(@$_, $hub, "source = '" . $_->[0]->name . q{'}) for $keeps_slots ? ([ $hub, $hub_standby ], [ $workers[0], $w1_standby ]) : ();

# Each client writes down the events whose commit it was told of, and reconnects when it must.
my $folder = PostgreSQL::Test::Utils::tempdir();
my $client = <<'SH';
while kill -0 $PPID 2>/dev/null && [ ! -e "$4/stop" ]; do
	seq -f "INSERT INTO usage_events (customer_id, quantity) SELECT $3, %g FROM pg_sleep(0.002) RETURNING id;" 100 |
		"$1" -XqAt -v ON_ERROR_STOP=1 "$2 target_session_attrs=primary" >>"$4/$3" 2>/dev/null || sleep 0.05
done
SH
my @clients = map {
	IPC::Run::start([ 'sh', '-c', $client, 'client', $hub->server->installed_command('psql'), $dsns[ $_ - 1 ], $_, $folder ], '<', \undef)
} 1, 2;

sub acknowledged
{
	my ($worker) = @_;
	return -e "$folder/$worker" ? slurp_file("$folder/$worker") =~ /^(\d+)\n/mg : ();
}

sub let_clients_write
{
	for my $worker (1, 2)
	{
		my $goal = 400 + (() = acknowledged($worker));
		RepcoordTest::poll(sub { (() = acknowledged($worker)) >= $goal }) or die "the client of w$worker is stuck";
	}
	return;
}

sub fail_over
{
	my ($node, $standby) = @_;

	await_failover_ready($node, $standby, $hub, "source = '" . $node->name . q{'}) if $keeps_slots;
	let_clients_write();
	$node->server->stop('immediate');
	$standby->promote;
	$node = $node->on($standby);
	$node->wait_until('is_active FROM repcoord.local_node');
	return $node;
}

sub recover
{
	my ($stream) = @_;

	if (!$keeps_slots)
	{
		$hub->reports($stream, 'stopped', qr/slot .* is missing/, "the loss of the slot of $stream is detected");
		$hub->sql('SELECT repcoord.rejoin()');
	}
	let_clients_write();
	return;
}

$hub = fail_over($hub, $hub_standby);
recover('hub_to_w2');
$workers[0] = fail_over($workers[0], $w1_standby);
recover('w1_to_hub');
append_to_file("$folder/stop", '');
$_->finish for @clients;

$hub->sql('UPDATE customers SET worker_id = 1 WHERE id = 5');
$hub->sync;

my @ids = map { acknowledged($_) } 1, 2;
my %seen;
note scalar(@ids) . ' events were acknowledged';
is(join(',', grep { $seen{$_}++ } @ids), '', 'no client was given an id twice');
$hub->returns("SELECT unnest('{" . join(',', @ids) . "}'::bigint[]) EXCEPT SELECT id FROM usage_events",
	'', 'every acknowledged event is on the hub');
$hub->returns('SELECT count(*) - count(DISTINCT id) FROM usage_events', 0, 'once');
for my $n (1, 2)
{
	$hub->same_rows($workers[ $n - 1 ], "SELECT * FROM usage_events WHERE worker_id = $n", "the hub has the events of w$n");
	$workers[ $n - 1 ]->same_rows($hub, [ "SELECT id FROM customers WHERE worker_id = $n", 'SELECT id FROM customers' ],
		"w$n has its customers");
}
$hub->returns('SELECT count(*) FROM repcoord.conflicts', 0, 'with no conflict');

done_testing();
