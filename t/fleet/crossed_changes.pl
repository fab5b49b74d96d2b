# A worker's writes that cross the hub's changes of a table's direction, keys, columns and partitions.

use strict;
use warnings FATAL => 'all';

use RepcoordCases qw(:all);
use Test::More;

my $table = 'CREATE TABLE t (id int PRIMARY KEY, a int NOT NULL, b int)';
my $rows = 'TABLE t ORDER BY id';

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

for my $write_back (qw(true false))
{
	scenario "write_back $write_back: a collected table is shared" => sub {
		my ($hub, $w1) = fleet(2, "$table; SELECT repcoord.collect('t', write_back => $write_back)");

		$w1->sql('INSERT INTO t SELECT g, 0, 0 FROM generate_series(1, 4) g');
		settle();
		$hub->sql('DELETE FROM t WHERE id = 1; UPDATE t SET a = 100 WHERE id = 2');
		$w1->sql('UPDATE t SET b = 50 WHERE id = 2; DELETE FROM t WHERE id = 3');
		settle();
		$hub->sql(q{SELECT repcoord.share('t')});
		settle();
		all_return($rows, '2|100|50, 3|0|0, 4|0|0', 'what the hub has deleted or edited stays so');
		nothing_parked();
	};
}

# Only one of the two streams goes on at first.
my %resumptions = (
	"the worker's" => sub { $_[0]->sql('SELECT repcoord.resume()'); $_[0]->wait_until('ready_version = fleet_version FROM repcoord.worker, repcoord.local_node') },
	"the hub's" => sub { $_[1]->sql('SELECT repcoord.resume()'); $_[1]->wait_until(q{state <> 'paused' FROM repcoord.status}) }
);

for my $turn (qw(collect:distribute collect:share share:collect share:distribute))
{
	my ($from, $to) = split /:/, $turn;

	for my $first (sort keys %resumptions)
	{
		scenario "writes cross a change from $from to $to, and $first stream is first" => sub {
			my ($hub, $w1) = fleet(1, "$table; SELECT repcoord.$from('t')");

			$w1->sql('INSERT INTO t SELECT g, 0, 0 FROM generate_series(1, 6) g');
			settle();
			apart(
				[ $w1, 'UPDATE t SET b = 50 WHERE id IN (1, 3, 5); INSERT INTO t VALUES (7, 0, 50)' ],
				[ $hub, 'UPDATE t SET a = 100 WHERE id IN (2, 3, 6); DELETE FROM t WHERE id IN (4, 5)' ],
				[ $w1, 'UPDATE t SET b = 50 WHERE id = 6' ],
				[ $hub, "SELECT repcoord.$to('t')" ],
				sub { $resumptions{$first}->($hub, $w1) }
			);
			$hub->returns('SELECT id FROM t WHERE id IN (4, 5)', '', 'what the hub has deleted stays so');
			$hub->returns(q{SELECT DISTINCT key->'id' FROM repcoord.conflicts WHERE kind = 'update_missing' AND remote_row->'b' = '50'},
				'5', 'an update of that is on record');
			all_agree($rows, 'the worker has lost those rows too') if $to ne 'collect';
			is(parked($w1), '', 'the worker parks nothing');
			all_return(
				'SELECT * FROM t WHERE id NOT IN (4, 5) ORDER BY id',
				'1|0|50, 2|100|0, ' . ($from eq 'collect' ? '3|100|50, 6|100|50' : '3|100|0, 6|0|50') . ', 7|0|50',
				'the other rows end as the old direction would have had them'
			);
		};
	}
}

scenario 'a delete is on its way while a table is unmanaged and shared again' => sub {
	my ($hub, $w1) = fleet(1, "$table; INSERT INTO t VALUES (1, 1, 1), (2, 2, 2); SELECT repcoord.share('t')");

	apart([ $hub, q{DELETE FROM t WHERE id = 1; SELECT repcoord.unmanage('t'); SELECT repcoord.share('t')} ]);
	all_return($rows, '2|2|2', 'it arrives');
};

scenario 'a collected table loses its key while both holders update a row' => sub {
	my ($hub, $w1) = fleet(1, "$table; SELECT repcoord.collect('t')");

	$w1->sql('INSERT INTO t VALUES (1, 1, 1)');
	settle();
	apart([ $w1, 'UPDATE t SET b = 50' ], [ $hub, 'UPDATE t SET a = 100; ALTER TABLE t DROP CONSTRAINT t_pkey' ]);
	$hub->returns($rows, '1|100|50', "the hub's edit stands beside the worker's");
};

scenario 'a shared table gets another key while a worker writes' => sub {
	my ($hub, $w1) = fleet(2, "$table; INSERT INTO t SELECT g, g, 0 FROM generate_series(1, 4) g; SELECT repcoord.share('t')");

	apart(
		[ $w1, 'UPDATE t SET b = 50 WHERE id IN (1, 2); DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (5, 5, 50)' ],
		[ $hub, 'UPDATE t SET b = 100 WHERE id IN (2, 4); ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, a)' ],
		[ $w1, 'UPDATE t SET b = 60 WHERE id = 4' ]
	);
	all_return($rows, '1|1|50, 2|2|100, 4|4|60, 5|5|50', 'the later write of each row stands');
	nothing_parked();
};

done_testing();
