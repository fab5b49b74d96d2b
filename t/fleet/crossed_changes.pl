# A worker's writes that cross the hub's changes of a table's keys, columns and partitions.

use strict;
use warnings FATAL => 'all';

use RepcoordCases qw(:all);
use Test::More;

my $table = 'CREATE TABLE t (id int PRIMARY KEY, a int NOT NULL, b int)';

for my $how ([ apart => \&apart ], [ 'in a gap' => \&gap ])
{
	my ($name, $separate) = @$how;

	scenario "$name: a worker changes the key of a collected row that the hub has edited" => sub {
		my ($hub, $w1) = fleet(1, "$table; SELECT repcoord.collect('t')");

		$w1->sql('INSERT INTO t VALUES (1, 1, 1)');
		settle();
		$separate->([ $hub, 'UPDATE t SET a = 100' ], [ $w1, 'UPDATE t SET id = 11' ]);
		all_return('TABLE t', '11|100|1', 'both changes stand on both');
		nothing_parked();
	};

	scenario "$name: a worker updates a shared row whose new column the hub has filled" => sub {
		my ($hub, $w1) = fleet(2, "$table; INSERT INTO t VALUES (1, 1, 1); SELECT repcoord.share('t')");

		$separate->([ $hub, 'ALTER TABLE t ADD c int DEFAULT 0; UPDATE t SET c = 100' ], [ $w1, 'UPDATE t SET a = 50; UPDATE t SET b = 60' ]);
		all_return('SELECT a, b FROM t', '50|60', 'its update stands');
		all_agree('TABLE t', 'and the new column is the same everywhere');
	};
}

scenario 'a shared key is widened and a counter is renamed, in a gap' => sub {
	my ($hub, $w1) = fleet(1, "$table; INSERT INTO t VALUES (1, 1, 1); SELECT repcoord.set_counter_column('t', 'a'), repcoord.share('t')");

	gap([ $hub, 'ALTER TABLE t ALTER id TYPE bigint; ALTER TABLE t RENAME a TO n; UPDATE t SET n = n + 5' ], [ $w1, 'UPDATE t SET a = a + 7' ]);
	all_return('SELECT pg_typeof(id), n FROM t', 'bigint|13', 'the worker follows, and each increment counts');
};

scenario 'a gap follows the drop of a shared partition with counters' => sub {
	my ($hub) = fleet(
		1, qq{$table PARTITION BY LIST (id);
		CREATE TABLE t_1 PARTITION OF t FOR VALUES IN (1); CREATE TABLE t_2 PARTITION OF t FOR VALUES IN (2);
		SELECT repcoord.set_counter_column('t', 'a'), repcoord.share('t'); INSERT INTO t VALUES (1, 1, 1), (2, 2, 2)}
	);

	$hub->sql('UPDATE t SET a = a + 1; DROP TABLE t_1');
	settle();
	gap([ $hub, 'UPDATE t SET b = 0' ]);
	all_return('TABLE t', '2|3|0', 'the copies pass over its deletes');
};

scenario 'a table is collected again after unmanage' => sub {
	my ($hub, $w1) = fleet(1, "$table; SELECT repcoord.collect('t')");

	$w1->sql('INSERT INTO t VALUES (1, 1, 1), (2, 2, 2)');
	settle();
	$hub->sql(q{DELETE FROM t WHERE id = 2; SELECT repcoord.unmanage('t')});
	settle();
	$w1->sql('INSERT INTO t VALUES (3, 3, 3)');
	$hub->sql(q{SELECT repcoord.collect('t')});
	settle();
	$hub->returns('SELECT id FROM t ORDER BY id', '1, 3', 'what the hub has deleted stays so');
	nothing_parked();
};

done_testing();
