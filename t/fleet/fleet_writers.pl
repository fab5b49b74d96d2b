# Shared and collected tables while a fleet changes, or is partly paused.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server);
use RepcoordWriters qw(new_mesh new_star);
use Test::More;

my $server = start_server('writers');
my $fleet = new_star(
	$server,
	nodes => [qw(hub w1 w2)],
	tables => [qw(stock)],
	schema => q{CREATE TABLE stock (id int PRIMARY KEY, n int NOT NULL);
		INSERT INTO stock SELECT id, 0 FROM generate_series(1, 20) id;
		SELECT repcoord.set_counter_column('stock', 'n');
		CREATE TABLE events (id int PRIMARY KEY, worker int, v text);
		SELECT repcoord.collect('events', node_column => 'worker');
		SELECT repcoord.set_conflict_policy('events', 'last_update_wins')}
);
my ($hub, $w1, $w2) = $fleet->nodes;

# Joining under load
$hub->sql(
	q{CREATE TABLE split (id int PRIMARY KEY, v float8) PARTITION BY HASH (id);
	CREATE TABLE split_0 PARTITION OF split FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	CREATE TABLE split_1 PARTITION OF split FOR VALUES WITH (MODULUS 2, REMAINDER 1)}
);
my $count = "\\set id random(1, 20)\nUPDATE stock SET n = n + 1 WHERE id = :id;\n";
$w1->start_load($count);
$hub->start_load(
	$count . q{INSERT INTO split VALUES (:id, random()) ON CONFLICT (id) DO UPDATE SET v = random();
	DELETE FROM split WHERE id = 21 - :id;}
);
$hub->sql(q{SELECT repcoord.share('split')});
my $w3 = $hub->new_worker($server, 'w3');
$hub->sync;
$_->stop_load for $hub, $w1;
$hub->sync;
for my $worker ($w1, $w2, $w3)
{
	$worker->same_rows($hub, $_, "$_ is level on " . $worker->name) for qw(stock split);
}

# A write that the hub has yet to hear of is no difference.
$hub->sql(q{SELECT repcoord.pause('w1_to_hub')});
$w1->sql('UPDATE stock SET n = n + 1000000 WHERE id = 1');
$w1->refuses(q{SELECT repcoord.repair('stock')},
	[qr/on their way/], 'repair does not undo a write that waits to be sent');
$hub->sql('SELECT repcoord.resume()');
$fleet->settle->all_return('SELECT id FROM stock WHERE n >= 1000000',
	'1', 'which then arrives everywhere');

# Time cannot settle between the rows of two workers.
$w1->sql(q{INSERT INTO events (id, v) VALUES (1, 'first')});
$hub->sync;
$w2->sql(q{INSERT INTO events (id, v) VALUES (1, 'second')});
$hub->sync;
$hub->returns(
	q{SELECT v FROM events UNION ALL
	SELECT remote_row->>'v' FROM repcoord.conflicts WHERE resolution = 'parked'},
	'first, second', "an insert that meets another worker's row is parked"
);

# In a mesh, a third node's write can have reached only one of two.
my $mesh = new_mesh(
	$server,
	nodes => [qw(a b c)],
	tables => ['t'],
	schema => 'CREATE TABLE t (id int PRIMARY KEY, v text)'
);
my ($node_a, $node_b, $node_c) = $mesh->nodes;

$node_c->sql(q{INSERT INTO t VALUES (1, 'old')});
$mesh->settle;
$node_b->sql(q{SELECT repcoord.pause('from_c')});
$node_c->sql(q{UPDATE t SET v = 'new'});
$node_a->sync->refuses(q{SELECT repcoord.repair('t')},
	[ qr/on their way/, qr/from_c/ ], 'repair takes no row from a peer that is behind');

done_testing();
