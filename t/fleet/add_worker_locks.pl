# Adding a worker must not make streams or applications queue behind its locks.
#
# Each obstacle is held until the checks are over, so whatever queued behind it
# would never finish.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_database new_node new_metering_hub);
use Test::More;

my $server = start_server('fleet');
my $hub = new_metering_hub($server, 'hub');
my $w1 = $hub->new_worker($server, 'w1');
$hub->sync->sql(q{SELECT repcoord.publish('events', 'usage_events')});
my $archive = new_node($server, 'archive')->subscribe($hub, 'events')->sync;

sub record_event
{
	my ($worker, $customer) = @_;
	return $worker->sql(
		"INSERT INTO usage_events (customer_id, quantity) VALUES ($customer, 1)");
}

my $events = 'SELECT worker_id, count(*) FROM usage_events GROUP BY 1 ORDER BY 1';

# A report reads the partitioned table and the one that it refers to.
my $obstacle = $hub->session;
$obstacle->query_safe(
	q{BEGIN ISOLATION LEVEL REPEATABLE READ;
	SELECT count(*) FROM usage_events e JOIN customers c ON c.id = e.customer_id}
);

my $senders_of_w1 = q{SELECT pid FROM pg_stat_activity
	WHERE application_name IN ('hub_to_w1', 'w1_to_hub') AND query ~ '^(START_REPLICATION|CALL repcoord.feed)' ORDER BY 1};
$hub->wait_until(q{count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'repcoord apply' AND datname = 'hub'});
$hub->sync;
my $senders = $hub->rows($senders_of_w1);
like($senders, qr/^\d+, \d+$/, 'the first worker has a stream each way');

my $w2 = $hub->new_worker($server, 'w2');
$hub->sync;
record_event($w1, 1);
record_event($w2, 2);
$hub->sync;
$hub->returns($events, '1|1, 2|1', 'a worker joins while a report runs');
$hub->returns($senders_of_w1, $senders, 'and restarts no stream of another');
$archive->sync->returns($events, '1|1, 2|1', 'a subscriber of the hub gets the new partition');
$obstacle->query_safe('COMMIT');

# Attaching a partition with a foreign key has to wait for writers of the table
# referred to.  LOCK stands in for a write, whose xid would hold up the new
# worker's slots before it came to the partition.
$obstacle->query_safe('BEGIN; LOCK customers IN ROW EXCLUSIVE MODE');

my $w3 = new_database($server, 'w3');
my $adder = $hub->session;
$adder->query_until(qr/begun/,
	"\\echo begun\nSELECT " . $w3->add_worker_call . ";\n");

# The attach comes at no known moment, so keep trying while it could.
for my $round (1 .. 10)
{
	$hub->sql("UPDATE customers SET name = 'round $round' WHERE id = 1");
	record_event($w1, 1);
	$w1->eventually_returns(
		'SELECT name FROM customers WHERE id = 1',
		"round $round",
		"round $round: the hub is written, and w1 follows"
	);
	$hub->eventually_returns(
		'SELECT count(*) FROM usage_events WHERE worker_id = 1',
		1 + $round, "round $round: events are collected");
}

$obstacle->query_safe('COMMIT');
$obstacle->quit;
$adder->query_safe('SELECT 1');
$adder->quit;
$hub->sync;
record_event($w3, 3);
$hub->sync;
$hub->returns($events, '1|11, 2|1, 3|1',
	'the worker joins once the writer is done');

done_testing();
