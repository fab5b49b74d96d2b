# A copy stands in only for what it contains: it passes over no change that its
# snapshot cannot show, and levels tables whose rows are in each other's way.

use strict;
use warnings FATAL => 'all';

use RepcoordCases qw(:all);
use Test::More;

my $table = 'CREATE TABLE t (id int PRIMARY KEY, v text)';
my $no_deletes = q{operations => '{insert,update}'};
my $rows = 'SELECT id, v FROM t ORDER BY id';
my $copy_waits = q{count(*) > 0 FROM pg_locks WHERE locktype = 'transactionid' AND NOT granted};

# Row 2 is purged, and so is row 3 after an update.
my $write_and_purge = q{INSERT INTO t VALUES (2, 'purged'), (3, 'first'), (4, 'kept');
	UPDATE t SET v = 'second' WHERE id = 3;
	DELETE FROM t WHERE id IN (2, 3)};
my $written = '2|purged, 3|second, 4|kept';

scenario 'rows are purged while the first copy of a collected table waits' => sub {
	my ($hub, $worker) = fleet(1, $table . q{; CREATE TABLE other (id int); SELECT repcoord.distribute('other')});

	# The worker may get the table by a copy too, so it has it already.
	$worker->sql($table);
	hold_copies(
		$worker,
		[ $hub, q{SELECT repcoord.collect('t')} ],
		sub { $hub->wait_until(q{count(*) > 0 FROM repcoord.tables WHERE table_name::text ~ '\mt$'}) },
		[ $worker, $write_and_purge ]
	);
	$hub->returns($rows, $written, 'the hub has them, as they last were');
	nothing_parked();
};

scenario 'rows are purged while the copy for a changed fleet rule waits' => sub {
	my ($hub, $worker) = fleet(1, qq{$table; SELECT repcoord.collect('t', operations => '{insert}')});

	hold_copies(
		$worker,
		[ $hub, q{SELECT repcoord.collect('t')} ],
		sub { $hub->wait_until($copy_waits) },
		[ $worker, $write_and_purge ]
	);
	$hub->returns($rows, $written, 'the hub has them');
	nothing_parked();
};

scenario 'rows are purged while the copy for a changed filter waits' => sub {
	my ($source, $target) = pair(
		qq{$table; INSERT INTO t VALUES (1, 'old'), (20, 'new to the filter');
		SELECT repcoord.publish('main', 't', 'id < 10', $no_deletes)}
	);

	hold_copies($source, [ $source, "SELECT repcoord.publish('main', 't', 'id < 30', $no_deletes); $write_and_purge" ]);
	$target->returns($rows, "1|old, $written, 20|new to the filter", 'the subscriber has them');
	nothing_parked();
};

scenario 'rows are purged while the copy for an attached partition waits' => sub {
	my ($source, $target) = pair(
		qq{$table PARTITION BY RANGE (id);
		CREATE TABLE t_low PARTITION OF t FOR VALUES FROM (0) TO (10);
		CREATE TABLE t_high (LIKE t INCLUDING ALL);
		INSERT INTO t_high VALUES (10, 'attached');
		SELECT repcoord.publish('main', 't', $no_deletes)}
	);

	hold_copies(
		$source,
		[ $source, "ALTER TABLE t ATTACH PARTITION t_high FOR VALUES FROM (10) TO (20); $write_and_purge" ],
		[ $source, q{INSERT INTO t VALUES (11, 'purged too'); DELETE FROM t WHERE id = 11} ]
	);
	$target->returns($rows, "$written, 10|attached, 11|purged too", 'the subscriber has those of either partition');
	nothing_parked();
};

scenario 'rows are purged while the copy of a newly published table waits' => sub {
	my ($source, $target) = pair(qq{$table; CREATE TABLE other (id int); SELECT repcoord.publish('main', 'other')});

	hold_copies($source, [ $source, "SELECT repcoord.publish('main', 't', $no_deletes); $write_and_purge" ]);
	$target->returns($rows, $written, 'the subscriber has them');
	nothing_parked();
};

scenario 'rows with no key are written and purged while a copy waits' => sub {
	my ($source, $target) = pair(
		q{CREATE TABLE t (v text); INSERT INTO t VALUES ('old');
		CREATE TABLE other (id int); SELECT repcoord.publish('main', 'other')}
	);

	hold_copies(
		$source,
		[
			$source, q{SELECT repcoord.publish('main', 't', operations => '{insert}');
			INSERT INTO t VALUES ('purged'), ('twice'), ('twice'); DELETE FROM t WHERE v = 'purged'}
		]
	);
	$target->returns('TABLE t ORDER BY v', 'old, purged, twice, twice', 'each arrives once');
};

scenario 'the filter changes, and then a key, under a rule without deletes' => sub {
	my ($source, $target) =
	  pair(qq{$table; INSERT INTO t VALUES (1, 'moves'); SELECT repcoord.publish('main', 't', 'id < 10', $no_deletes)});

	apart([ $source, qq{SELECT repcoord.publish('main', 't', 'id < 20', $no_deletes); UPDATE t SET id = 2} ]);
	$target->returns($rows, '2|moves', 'there is one row, under the new key');
	nothing_parked();
};

scenario 'a distributed row is deleted, and the table is then shared' => sub {
	my ($hub) = fleet(2, qq{$table; INSERT INTO t VALUES (1, 'goes'), (2, 'moves'), (3, 'stays'); SELECT repcoord.distribute('t')});

	apart([ $hub, q{DELETE FROM t WHERE id = 1; UPDATE t SET id = 4 WHERE id = 2; SELECT repcoord.share('t')} ]);
	all_return($rows, '3|stays, 4|moves', 'it stays deleted, and so does an old key');
};

# Two rows swap their values, three pass theirs round, and a new row takes that of an old one.
my $unique = q{CREATE TABLE t (id int PRIMARY KEY, v text UNIQUE)};
my $fill = q{INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd'), (5, 'e'), (7, 'f')};
my $swap = q{UPDATE t SET v = upper(v);
	UPDATE t SET v = translate(v, 'ABCDEF', 'badecg');
	INSERT INTO t VALUES (6, 'f')};
my $swapped = '1|b, 2|a, 3|d, 4|e, 5|c, 6|f, 7|g';

scenario 'rows swap unique values during a gap' => sub {
	my ($source) = pair(qq{$unique; $fill; SELECT repcoord.publish('main', 't')});

	gap([ $source, $swap ]);
	all_return($rows, $swapped, 'the tables are equal');
	nothing_parked();
};

my %reconciles = (
	'a changed rule' => q{SELECT repcoord.publish('main', 't', 'id > 0')},
	'a volatile default' => 'ALTER TABLE t ADD r float8 DEFAULT random()'
);
for my $cause (sort keys %reconciles)
{
	scenario "rows swap unique values in the transaction of $cause" => sub {
		my ($source) = pair(qq{$unique; $fill; SELECT repcoord.publish('main', 't')});

		apart([ $source, "BEGIN; $reconciles{$cause}; $swap; COMMIT" ]);
		all_return($rows, $swapped, 'the tables are equal');
		all_agree('TABLE t ORDER BY id', 'in every column');
		nothing_parked();
	};
}

for my $rule (qw(collect share))
{
	scenario "a worker's rows swap unique values during a gap, after $rule()" => sub {
		my (undef, $worker) = fleet(1, "$unique; SELECT repcoord.$rule('t')");

		$worker->sql($fill);
		settle();
		gap([ $worker, $swap ]);
		all_return($rows, $swapped, 'the tables are equal');
		nothing_parked();
	};
}

for my $node_column (q{'worker'}, 'NULL')
{
	scenario "an event with no key equals a purged one, in a gap, with node_column $node_column" => sub {
		my ($hub, $worker) = fleet(2, qq{CREATE TABLE e (worker int, v text); SELECT repcoord.collect('e', $node_column)});
		my $event = q{INSERT INTO e VALUES (1, 'click')};
		my $stream = q{FROM repcoord.status WHERE source = 'w1'};

		$worker->sql($event);
		settle();
		$worker->sql('DELETE FROM e');
		gap_in([$worker], [ $worker, $event ]);
		$hub->eventually_returns(
			qq{SELECT (SELECT count(*) = 2 FROM e) OR EXISTS (SELECT FROM repcoord.conflicts)
				OR EXISTS (SELECT $stream AND state = 'stopped' AND reason ~ 'primary key|node_column')},
			't', 'it arrives, or the doubt is on record, or the stream stops and gives the remedy'
		);
		$hub->eventually_returns("SELECT state IN ('streaming', 'stopped') $stream", 't', 'nothing is retried for ever');
	};
}

scenario 'both sides of a first copy hold the same rows with no key' => sub {
	my ($source, $target) = pair(
		q{CREATE TABLE t (v text); INSERT INTO t VALUES ('both'), ('more there'), ('more there'), ('theirs'), (NULL);
		SELECT repcoord.publish('main', 't')},
		q{CREATE TABLE t (v text); INSERT INTO t VALUES ('both'), ('more there'), ('ours'), (NULL)}
	);

	$target->subscribe($source, 'main')->sync;
	$target->returns(
		'SELECT v, count(*) FROM t GROUP BY v ORDER BY v',
		'both|1, more there|2, ours|1, theirs|1, |1',
		'they are paired, and the others are kept'
	);
};

done_testing();
