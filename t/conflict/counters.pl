# Every increment of a counter counts once, on every node.  An insert adds its value, an
# update its difference, and a delete removes the increments that its node had seen.

use strict;
use warnings FATAL => 'all';

use RepcoordCases qw(:all);
use Test::More;

my $table = q{CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL, v text);
	SELECT repcoord.set_counter_column('t', 'n')};
my $shared = "$table; INSERT INTO t VALUES (1, 10); SELECT repcoord.share('t')";
my $rows = 'SELECT id, n FROM t ORDER BY id';

sub add
{
	my ($node, $amount, $id) = @_;
	return [ $node, sprintf 'INSERT INTO t VALUES (%d, %d) ON CONFLICT (id) DO UPDATE SET n = t.n + excluded.n', $id // 1, $amount ];
}

scenario 'a new worker adds before the hub has read its table' => sub {
	my ($hub) = fleet(1, "$shared; UPDATE t SET n = 0");
	my $worker = spare_database('w2');

	# The lock holds the hub's copy, and lets the worker's read the table.
	my $lock = open_session($hub, 'BEGIN; LOCK t IN SHARE MODE');
	$hub->sql('SELECT ' . $worker->add_worker_call);
	$worker->wait_until(q{to_regclass('t') IS NOT NULL});
	$hub->sql(q{SELECT repcoord.pause('w2_to_hub')});
	$hub->wait_until(q{count(*) = 0 FROM pg_locks WHERE relation = 't'::regclass AND NOT granted});
	$worker->wait_until('count(*) = 1 FROM t');
	$lock->query_safe('COMMIT');
	$worker->sql('UPDATE t SET n = n + 7');
	$hub->sql('UPDATE t SET n = n + 5; SELECT repcoord.resume()');
	settle();
	all_return($rows, '1|12', 'both increments count');
};

my %separations = separations();
for my $how (sort keys %separations)
{
	my $separate = $separations{$how};

	scenario "$how: increments, and upserts of a new row" => sub {
		my ($hub, $w1, $w2) = fleet(2, $shared);

		$separate->($w1, add($w1, 1), add($hub, 2), add($w2, 4), add($w1, -8), add($w1, 5, 2), add($w2, 7, 2));
		all_return($rows, '1|9, 2|12', 'each counts once');
		$separate->($w1, add($w1, 100), add($w2, 100, 2));
		all_return($rows, '1|109, 2|112', 'and none again the next time');
		nothing_parked();
	};

	scenario "$how: deletes cross increments" => sub {
		my ($hub, $w1) = fleet(2, "$shared; INSERT INTO t VALUES (2, 10), (3, 10)");

		$separate->(
			$w1,
			add($w1, 5, 2), add($w1, 5, 3),
			[ $hub, 'DELETE FROM t' ],
			add($w1, 5, 1), add($hub, 100, 3)
		);
		all_return('SELECT n FROM t WHERE id = 1', '5', 'a later increment is all that is left of the row');
		all_return('SELECT n FROM t WHERE id = 2', '', 'a later delete removes the row');
		all_return('SELECT n FROM t WHERE id = 3', '105', 'an increment that it had not seen adds to a new row');
		apart(add($hub, 100, 2));
		all_return('SELECT n FROM t WHERE id = 2', '100', 'but not if the inserting node has had it');
		nothing_parked();
	};
}

scenario 'increments cross a truncate and a key change' => sub {
	my ($hub, $w1) = fleet(2, $shared);

	apart([ $hub, 'UPDATE t SET id = 2' ], add($w1, 5));
	all_return($rows, '1|5, 2|10', 'a key change takes along what its node had seen');
	apart([ $hub, 'TRUNCATE t' ], add($w1, 7, 2));
	all_return($rows, '2|7', 'and a truncate removes that');
};

scenario 'an increment loses its other columns' => sub {
	my ($hub, $w1, $w2) = fleet(2, $shared);

	gap_in([$w1], [ $w1, q{UPDATE t SET n = n + 1, v = 'earlier'} ], [ $w2, q{UPDATE t SET v = 'later'} ]);
	settle();
	all_return('SELECT n, v FROM t', '11|later', 'it counts all the same, also where it is relayed from a copy');
};

scenario 'the table is copied again while increments are on their way' => sub {
	my ($hub, $w1, $w2) = fleet(2, $shared);

	gap_in([$hub], add($w1, 1), add($hub, 2), add($w2, 4));
	settle();
	all_return($rows, '1|17', 'none is lost');
	$_->sql(q{SELECT repcoord.repair('t')}) for $hub, $w1;
	settle();
	all_return($rows, '1|17', 'and repair adds none');
};

scenario 'a mesh with the default origin' => sub {
	my @nodes = mesh(3, $table);

	settle();
	apart(add($nodes[0], 10));
	apart(add($nodes[0], 1), add($nodes[1], 2), add($nodes[2], 4), add($nodes[1], 5, 2), add($nodes[2], 7, 2));
	all_return($rows, '1|17, 2|12', 'an increment that comes by two paths counts once');
	gap(add($nodes[0], 100), add($nodes[1], 200));
	all_return($rows, '1|317, 2|12', 'in a gap too');
};

scenario 'two counters of other types' => sub {
	my (undef, $w1, $w2) = fleet(
		2, q{CREATE TABLE t (id int PRIMARY KEY, n bigint NOT NULL, amount numeric NOT NULL);
		SELECT repcoord.set_counter_column('t', 'n'), repcoord.set_counter_column('t', 'amount'), repcoord.share('t')}
	);

	apart([ $w1, 'INSERT INTO t VALUES (1, 5000000000, 0.25)' ], [ $w2, 'INSERT INTO t VALUES (1, -1, 1.50)' ]);
	all_return('TABLE t', '1|4999999999|1.75', 'each adds up');
};

done_testing();
