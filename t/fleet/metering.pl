# The metering fleet, from the first worker added to the last one removed.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server slots_and_origins new_database new_metering_hub);
use Test::More;

my $hub_server = start_server('hub');
my $worker_server = start_server('workers');
my $hub = new_metering_hub($hub_server, 'hub');
my $w1 = new_database($worker_server, 'w1');
my $w2 = new_database($worker_server, 'w2');

sub has_own_customers
{
	my ($worker, $node_id, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return $worker->same_rows(
		$hub,
		[   "SELECT id, name, plan_id, worker_id FROM customers WHERE worker_id = $node_id",
			'customers'
		],
		$name
	);
}

sub record_events
{
	my ($worker, $customer, $count) = @_;
	return $worker->sql(
		qq{INSERT INTO usage_events (customer_id, quantity)
		SELECT $customer, n FROM generate_series(1, $count) n}
	);
}

$hub->returns('SELECT ' . $w1->add_worker_call, '1', 'node ids count from 1');
$hub->returns('SELECT ' . $w2->add_worker_call, '2', 'and go up');
$hub->sync;

# What an operator sees
$hub->returns(
	'SELECT name, node_id, role FROM repcoord.nodes ORDER BY node_id',
	'hub|0|hub, w1|1|worker, w2|2|worker',
	'nodes lists the fleet'
);
$hub->eventually_returns(
	'SELECT subscription, source, target, state FROM repcoord.status ORDER BY 1',
	'hub_to_w1|hub|w1|streaming, hub_to_w2|hub|w2|streaming, '
	  . 'w1_to_hub|w1|hub|streaming, w2_to_hub|w2|hub|streaming',
	"the hub's status has both streams of each worker"
);
$w1->returns(
	q{SELECT table_name, state, rows_copied FROM repcoord.tables
	WHERE subscription = 'hub_to_w1' ORDER BY 1},
	'public.customers|ready|2, public.plans|ready|2, public.prices|ready|3, public.usage_events|ready|0',
	"tables shows a worker's finished copies"
);
$hub->eventually_returns(
	q{SELECT backend_type, count(*) FROM pg_stat_activity
	WHERE backend_type LIKE 'repcoord%' GROUP BY 1 ORDER BY 1},
	'repcoord coordinator|1, repcoord dispatcher|1, repcoord launcher|1, repcoord pool|2',
	'the hub runs its dispatcher and its pool'
);

# Hub to workers
for my $worker ($w1, $w2)
{
	$worker->same_rows($hub, $_, "$_ is copied to " . $worker->name)
	  for qw(plans prices);
}
has_own_customers($w1, 1, 'w1 has its customers, less the hidden column');
has_own_customers($w2, 2, 'w2 has its customers, less the hidden column');

$hub->sql(
	q{UPDATE prices SET cents = cents * 2;
	DELETE FROM prices WHERE meter = 'storage';
	INSERT INTO customers VALUES (7, 'new', 1, 1, 'x'), (8, 'unplaced', 1, NULL, 'x');
	UPDATE customers SET worker_id = 2 WHERE id = 4;
	UPDATE customers SET worker_id = 1 WHERE id = 3;
	DELETE FROM customers WHERE id = 5}
);
$hub->sync;
$_->same_rows($hub, 'prices', 'prices are streamed to ' . $_->name) for $w1, $w2;
has_own_customers($w1, 1, 'customers leave and join w1');
has_own_customers($w2, 2, 'customers leave and join w2');

# Workers to hub
record_events($w1, 1, 100);
record_events($w2, 2, 50);
$w1->sql('UPDATE usage_events SET quantity = 0 WHERE quantity <= 10');
$hub->sync;
$hub->same_rows(
	$w1,
	[ 'usage_events', 'SELECT * FROM usage_events WHERE worker_id = 1' ],
	"a worker's inserts and updates are collected, under its node id"
);
$hub->returns(
	q{SELECT pg_get_expr(relpartbound, c.oid), count(*)
	FROM usage_events e JOIN pg_class c ON c.oid = e.tableoid GROUP BY 1 ORDER BY 1},
	'FOR VALUES IN (1)|100, FOR VALUES IN (2)|50',
	'each worker has a partition on the hub'
);
$w2->returns(
	'SELECT count(*) FROM usage_events',
	'50',
	'collected rows do not spread to other workers'
);
$w1->refuses(
	'INSERT INTO usage_events (worker_id, customer_id, quantity) VALUES (2, 1, 1)',
	[qr/usage_events|worker_id/],
	"a worker cannot insert under another's id"
);
$w1->refuses(
	'UPDATE usage_events SET worker_id = 2',
	[qr/usage_events|worker_id/],
	'nor hand its rows to another'
);

# ID ranges
my $ranges = q{(SELECT * FROM repcoord.id_ranges
	WHERE sequence_name = 'public.usage_events_id_seq')};
$hub->returns('SELECT count(DISTINCT id) FROM usage_events',
	'150', 'collected ids are distinct');
$hub->returns("SELECT node FROM $ranges r WHERE state = 'current' ORDER BY 1",
	'hub, w1, w2', 'each node has a current range');
$hub->returns(
	qq{SELECT worker_id, node, count(*)
	FROM usage_events JOIN $ranges r ON id BETWEEN low AND high
	GROUP BY 1, 2 ORDER BY 1},
	'1|w1|100, 2|w2|50',
	"each id is in its worker's range"
);
$hub->returns(
	qq{SELECT count(*) FROM $ranges a JOIN $ranges b
	ON a.node < b.node AND a.low <= b.high AND b.low <= a.high},
	'0', 'ranges do not overlap'
);
$hub->returns(
	qq{SELECT node FROM $ranges r, nextval('usage_events_id_seq') id
	WHERE id BETWEEN low AND high},
	'hub', 'the hub draws from its own range'
);

# A worker may prune what it has sent.
$w1->sql('DELETE FROM usage_events WHERE quantity = 0');
$w2->sql('TRUNCATE usage_events');
record_events($w2, 2, 1);
$hub->sync;
$hub->returns(
	'SELECT count(*) FROM usage_events',
	'151',
	"a worker's DELETE and TRUNCATE cost the hub nothing"
);
$hub->returns(
	'SELECT count(*) FROM repcoord.conflict_stats()',
	'0',
	'a healthy fleet counts no conflict'
);

# A worker's outage
$worker_server->stop;
$hub->reports('w1_to_hub', 'retrying', qr/\S/,
	'the hub reports a worker that is down');
$hub->sql(q{INSERT INTO plans VALUES (3, 'team')});
$worker_server->start;
$hub->sync;
$w1->same_rows($hub, 'plans', 'a worker catches up when it is back');

# The gate keeps the last events in flight until remove_worker has begun.
$hub->close_gate(usage_events => 'NEW.quantity = 500');
record_events($w2, 2, 500);
record_events($w2, 2, 10);
$hub->wait_at_gate;
my $remover = $hub->session;
$remover->query_until(qr/begun/,
	"\\echo begun\nSELECT repcoord.remove_worker('w2');\n");
$hub->wait_until(
	q{count(*) = 1 FROM pg_stat_activity
	WHERE query LIKE 'SELECT repcoord.remove_worker%'}
);
$hub->open_gate;
$remover->query_safe('SELECT 1');
$remover->quit;
$hub->sync;
$hub->returns(
	'SELECT count(*) FROM usage_events WHERE worker_id = 2',
	'561',
	'remove_worker drains the worker, and its rows stay'
);
is(slots_and_origins($_), '1|1',
	"only w1's slot and origin are left on " . $_->name)
  for $hub_server, $worker_server;
$hub->returns(
	'SELECT subscription FROM repcoord.status ORDER BY 1',
	'hub_to_w1, w1_to_hub',
	'its streams leave status'
);

$hub->sql(q{INSERT INTO plans VALUES (4, 'trial')});
$hub->sync;
$w1->same_rows($hub, 'plans', 'the other worker carries on');
$w2->returns('SELECT max(id) FROM plans', '3', 'the removed one gets no more');

$worker_server->stop('immediate');
$hub->sql(q{SELECT repcoord.remove_worker('w1', drain => false)});
$hub->sync;
is(slots_and_origins($hub_server),
	'0|0', 'a worker that is gone can be removed without draining');
$hub->returns('SELECT name FROM repcoord.nodes', 'hub', 'the hub is alone');

done_testing();
