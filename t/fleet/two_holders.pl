# A collected row has two holders: the worker that wrote it, and the hub.

use strict;
use warnings FATAL => 'all';

use RepcoordCases qw(:all);
use Test::More;

# A case runs on a table of each shape at once.  In its SQL, "e" stands for each in turn.
my $columns = q{(id int, month int DEFAULT 1, worker int DEFAULT 1, units int DEFAULT 0, billed bool DEFAULT false,
	PRIMARY KEY (id, month, worker))};
my %shapes = (
	plain => { node_column => 'NULL' },
	marked => { node_column => q{'worker'} },
	by_month => { node_column => 'NULL', partitions => 1 },
	marked_by_month => { node_column => q{'worker'}, partitions => 1 },
	by_worker => { node_column => q{'worker'}, clause => 'PARTITION BY LIST (worker)' }
);
my @tables = sort keys %shapes;
my @by_month = grep { $shapes{$_}{partitions} } @tables;
my $rows = 'SELECT id, units, billed FROM e ORDER BY id';

sub for_tables
{
	my ($sql, @chosen) = @_;
	return join ";\n", map { $sql =~ s/\be(?=\b|_\d)/$_/gr } @chosen ? @chosen : @tables;
}

sub each_returns
{
	my ($node, $query, $expected, $name, @chosen) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	@chosen = @tables if !@chosen;
	my @got = split /^--\n?/m, $node->sql(for_tables("SELECT '--'; $query", @chosen)), -1;
	return is(join('; ', map { "$chosen[$_]: " . join ', ', split /\n/, $got[ $_ + 1 ] } 0 .. $#chosen),
		join('; ', map { "$_: $expected" } @chosen), $name);
}

sub collect_calls
{
	my ($arguments) = @_;
	return join ';', map { "SELECT repcoord.collect('$_', $shapes{$_}{node_column}$arguments)" } @tables;
}

# The first worker has written rows 1 to 3.
sub events
{
	my ($workers, $arguments) = @_;
	my @schema = map {
		$shapes{$_}{partitions}
		  ? "CREATE TABLE $_ $columns PARTITION BY LIST (month);
			CREATE TABLE ${_}_1 PARTITION OF $_ FOR VALUES IN (1);
			CREATE TABLE ${_}_2 PARTITION OF $_ FOR VALUES IN (2)"
		  : "CREATE TABLE $_ $columns " . ($shapes{$_}{clause} // '')
	} @tables;
	my @nodes = fleet($workers, join ';', @schema, collect_calls($arguments // ''));

	$nodes[1]->sql(for_tables('INSERT INTO e (id) VALUES (1), (2), (3)'));
	settle();
	return @nodes;
}

# Each has the hub compare its rows with the worker's.
my %levellings = (
	repair => sub { $_[0]->sql(for_tables(q{SELECT repcoord.repair('e')})); settle() },
	'a gap' => sub { gap() },
	'a changed rule' => sub {
		my ($hub, undef, $arguments) = @_;
		for my $operations ('{insert}', '{insert,update}')
		{
			$hub->sql(collect_calls("$arguments, operations => '$operations'"));
			settle();
		}
	},
	'an attached partition' => sub {
		$_[0]->sql(
			for_tables('CREATE TABLE e_3 (LIKE e INCLUDING ALL); ALTER TABLE e ATTACH PARTITION e_3 FOR VALUES IN (3)', @by_month));
		settle();
	},
	"the worker's return" => sub { away($_[1]) }
);

for my $write_back (qw(true false))
{
	my $arguments = $write_back eq 'true' ? '' : ', write_back => false';
	my $billed = $write_back eq 'true' ? 't' : 'f';

	scenario "write_back $write_back: the two sides update different columns" => sub {
		my ($hub, $w1, $w2) = events(2, $arguments);

		$hub->sql(for_tables('UPDATE e SET billed = true WHERE id = 1'));
		settle();
		$w1->sql(for_tables('UPDATE e SET units = 1 WHERE id = 1'));
		apart(
			[ $w1, for_tables('UPDATE e SET units = 2 WHERE id = 2') ],
			[ $hub, for_tables('UPDATE e SET billed = true WHERE id > 1') ],
			[ $w1, for_tables('UPDATE e SET units = 3 WHERE id = 3') ]
		);
		each_returns($hub, $rows, '1|1|t, 2|2|t, 3|3|t', 'both values stand on the hub, in any order');
		each_returns($w1, $rows, "1|1|$billed, 2|2|$billed, 3|3|$billed", 'the worker has what it is to have');
		each_returns($w2, $rows, '', 'another worker gets nothing');
		all_return('SELECT kind FROM repcoord.conflicts', '', 'that is no conflict');

		$w1->sql(for_tables('DELETE FROM e WHERE id = 1'));
		$hub->sql(for_tables('UPDATE e SET units = 9 WHERE id = 1'));
		settle();
		each_returns($w1, 'SELECT id FROM e WHERE id = 1', '', 'a row that the worker has purged does not come back');
		nothing_parked();
	};

	scenario "write_back $write_back: the two sides update one column" => sub {
		my ($hub, $worker) = events(1, $arguments);

		apart(
			[ $worker, for_tables('UPDATE e SET units = 1 WHERE id = 1') ],
			[ $hub, for_tables('UPDATE e SET units = 2, billed = true WHERE id < 3') ],
			[ $worker, for_tables('UPDATE e SET units = 3 WHERE id = 2') ]
		);
		each_returns($hub, $rows, '1|2|t, 2|3|t, 3|0|f', 'the later wins that column on the hub');
		each_returns($worker, $rows, $billed eq 't' ? '1|2|t, 2|3|t, 3|0|f' : '1|1|f, 2|3|f, 3|0|f',
			'and on the worker, if it hears of it');
		$hub->returns(q{SELECT count(DISTINCT table_name) FROM repcoord.conflicts WHERE kind = 'update_origin_differs'},
			scalar @tables, 'on record');
		nothing_parked();
	};

	scenario "write_back $write_back: the two sides write during a gap" => sub {
		my ($hub, $worker) = events(1, $arguments);

		gap(
			[ $hub, for_tables('UPDATE e SET billed = true WHERE id < 3; DELETE FROM e WHERE id = 3') ],
			[ $worker, for_tables('UPDATE e SET units = 2 WHERE id = 2; INSERT INTO e (id) VALUES (4)') ]
		);
		each_returns($hub, $rows, '1|0|t, 2|2|t, 4|0|f', 'all of it stands on the hub');
		each_returns($worker, $rows, "1|0|$billed, 2|2|$billed, 3|0|f, 4|0|f", 'the worker has what it is to have');
		nothing_parked();
	};

	for my $levelling (sort keys %levellings)
	{
		scenario "write_back $write_back: what the hub has deleted or edited, after $levelling" => sub {
			my ($hub, $worker) = events(1, $arguments);

			$hub->sql(for_tables('DELETE FROM e WHERE id = 1; UPDATE e SET billed = true WHERE id = 2'));
			settle();
			each_returns($hub, q{SELECT key, problem FROM repcoord.verify('e')}, '', 'verify reports neither')
			  if $levelling eq 'repair';
			$levellings{$levelling}->($hub, $worker, $arguments);
			each_returns($hub, $rows, '2|0|t, 3|0|f', 'stays so');
			each_returns($worker, $rows, "1|0|f, 2|0|$billed, 3|0|f", 'the worker keeps its rows');
			nothing_parked();

			$worker->sql(for_tables('UPDATE e SET units = 5'));
			settle();
			each_returns($hub, $rows, '2|5|t, 3|5|f', "the worker's updates undo neither");
			is(parked($hub), join(', ', map { "$_|update_missing" } @tables), 'that of the deleted row is parked');
		};
	}
}

scenario 'the hub truncates or drops what it has billed' => sub {
	my ($hub, $worker) = events(1);

	# A purge would spare the copy those rows.
	$hub->sql(q{ALTER SYSTEM SET repcoord.purge_interval = '1h'; SELECT pg_reload_conf()});
	$worker->sql(for_tables('INSERT INTO e (id, month) VALUES (4, 2), (6, 1)', @by_month));
	settle();
	$hub->sql('TRUNCATE plain, marked, by_worker, by_month_1; DROP TABLE marked_by_month_1');
	settle();
	gap([ $worker, for_tables('INSERT INTO e (id, month) VALUES (5, 2)') ]);
	each_returns($hub, 'SELECT id FROM e WHERE id <> 4', '5', 'a gap brings only what is new');
	each_returns($hub, 'SELECT id FROM e WHERE id = 4', '4', 'another partition stays', @by_month);
	nothing_parked();
};

scenario 'a gap brings rows that the hub refuses' => sub {
	my ($hub, $worker) = events(1);

	$hub->sql('SET repcoord.replicate_ddl = off; DROP TABLE by_month_2, marked_by_month_2;' . for_tables('ALTER TABLE e ADD CHECK (units >= 0)'));
	gap(
		[ $worker, for_tables('INSERT INTO e (id, units) VALUES (4, -1), (5, 1); UPDATE e SET units = 2 WHERE id = 1') ],
		[ $worker, for_tables('INSERT INTO e (id, month) VALUES (6, 2)', @by_month) ]
	);
	each_returns($hub, $rows, '1|2|f, 2|0|f, 3|0|f, 5|1|f', 'the others arrive');
	$hub->returns(q{SELECT key->'id', count(*) FROM repcoord.conflicts WHERE resolution = 'parked' GROUP BY 1 ORDER BY 1},
		'4|' . @tables . ', 6|' . @by_month, 'and those are parked');
};

scenario 'the hub edits a row whose partition the worker has dropped' => sub {
	my ($hub, $worker) = events(1);

	$worker->sql('SET repcoord.replicate_ddl = off; DROP TABLE by_month_1');
	$hub->sql('UPDATE by_month SET billed = true');
	settle();
	nothing_parked();
};

scenario "a trigger's name sorts after ours" => sub {
	my ($hub, $worker) = events(1);
	my $trigger = 'CREATE TRIGGER %s BEFORE UPDATE ON e FOR EACH ROW EXECUTE FUNCTION bill()';

	$worker->sql('CREATE FUNCTION bill() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN NEW.billed := NOT OLD.billed; RETURN NEW; END$$');
	$worker->sql(for_tables(sprintf("$trigger; UPDATE e SET units = 1 WHERE id = 1", "\xc3\xa4ndern")));
	$worker->sql(for_tables("ALTER TRIGGER \xc3\xa4ndern ON e RENAME TO \xc3\xbcber; UPDATE e SET units = 2 WHERE id = 2"));
	settle();
	each_returns($hub, $rows, '1|1|t, 2|2|t, 3|0|f', 'what it changes arrives');
	$worker->refuses(for_tables(sprintf($trigger, "\xc3\xbf" x 30), 'plain'), [ qr/would fire after/, qr/shorter name/ ], 'unless no name can follow it');
};

scenario 'the hub deletes a row while its worker is away' => sub {
	my ($hub, $worker) = events(1);

	away(
		$worker,
		[ $hub, for_tables('DELETE FROM e WHERE id = 1; UPDATE e SET billed = true WHERE id = 2') ],
		[ $worker, for_tables('UPDATE e SET units = 2 WHERE id = 2; DELETE FROM e WHERE id = 3; INSERT INTO e (id) VALUES (4)') ]
	);
	each_returns($hub, $rows, '2|2|t, 3|0|f, 4|0|f', "both sides' writes count on the hub");
	each_returns($worker, $rows, '1|0|f, 2|2|t, 4|0|f', 'and on the worker');
};

scenario "a worker's update moves an event to another partition" => sub {
	my ($hub, $worker) = events(1);
	my $query = 'SELECT id, month, billed FROM e ORDER BY id, month';

	$worker->sql(for_tables('UPDATE e SET month = 2 WHERE id = 1'));
	apart(
		[ $hub, for_tables('UPDATE e SET billed = true WHERE id = 2') ],
		[ $worker, for_tables('UPDATE e SET month = 2 WHERE id = 2') ]
	);
	each_returns($hub, $query, '1|2|f, 2|2|t, 3|1|f', 'it is on the hub once, and stays billed');

	$worker->sql(for_tables('BEGIN; DELETE FROM e WHERE id = 3; INSERT INTO e (id, month) VALUES (4, 2); COMMIT'));
	settle();
	each_returns($hub, "SELECT id FROM e WHERE id > 2 ORDER BY id", '3, 4', 'a purge beside an insert is no move');
};

scenario 'two workers upsert one key with equal values, and go on adding' => sub {
	my ($hub, $w1, $w2) = fleet(2, q{CREATE TABLE e (id int PRIMARY KEY, units int); SELECT repcoord.collect('e')});

	for my $write ([ $w1, 1 ], [ $w2, 1 ], [ $w1, 106 ], [ $w2, 5 ])
	{
		$write->[0]->sql("INSERT INTO e VALUES (1, $write->[1]) ON CONFLICT (id) DO UPDATE SET units = e.units + excluded.units");
		settle();
	}
	$hub->returns('SELECT units FROM e', '107', "the first worker's row stands");
	like(parked($hub), qr/^e\|insert_exists, e\|\w+$/, "the second's is parked, with its update");
	$w2->returns('SELECT units FROM e', '6', 'and the second keeps its own');
};

scenario 'a worker uses the key of a purged row again, with equal values' => sub {
	my ($hub, $worker) = events(1);

	$worker->sql(for_tables('DELETE FROM e WHERE id = 1; INSERT INTO e (id) VALUES (1)'));
	settle();
	is(parked($hub), join(', ', map { "$_|insert_exists" } @tables), 'the insert is parked');
};

scenario 'a new worker has rows that the hub has too' => sub {
	my $table = q{CREATE TABLE e (id int PRIMARY KEY, units int); INSERT INTO e VALUES (1, 1)};
	my ($hub) = fleet(0, "$table; SELECT repcoord.collect('e')");
	my $worker = spare_database('w1');

	$worker->sql("$table, (2, 2)");
	$hub->sql('SELECT ' . $worker->add_worker_call);
	settle();
	$hub->returns('TABLE e ORDER BY id', '1|1, 2|2', 'the first copy skips those that are identical');
	nothing_parked();
};

scenario 'a row moves by hand to another worker, and is updated there' => sub {
	my ($hub, $w1, $w2) = fleet(2, q{CREATE TABLE e (id int PRIMARY KEY, units int); SELECT repcoord.collect('e')});

	$w1->sql('INSERT INTO e VALUES (1, 1), (2, 1)');
	settle();
	$w2->sql('INSERT INTO e VALUES (1, 1), (2, 1); UPDATE e SET units = 2');
	$w1->sql('DELETE FROM e WHERE id = 2');
	settle();
	settle_parked($hub, 'apply_remote') for 1, 2;
	$hub->sql(q{SELECT repcoord.repair('e')});
	$hub->returns('TABLE e ORDER BY id', '1|2, 2|2', 'repair keeps the newer version, whether or not the old one is purged');
	gap();
	$hub->returns('TABLE e ORDER BY id', '1|2, 2|2', 'and so does a gap');
};

scenario 'a worker writes before it hears that it has been removed' => sub {
	my ($hub, $w1) = fleet(1, q{CREATE TABLE t (id int PRIMARY KEY, n int); SELECT repcoord.collect('t', write_back => false)});

	$w1->sql('INSERT INTO t VALUES (1, 0)');
	settle();
	$hub->sql('UPDATE t SET n = 1');
	$hub->wait_until('count(*) = 0 FROM repcoord.row_version');

	my $delay = open_session($w1, 'BEGIN; LOCK repcoord.configuration_lock');
	$hub->sql(q{SELECT repcoord.remove_worker('w1')});
	$w1->sql('INSERT INTO t VALUES (2, 0); UPDATE t SET n = 2 WHERE id = 2');
	$w1->wait_until(q{state <> 'streaming' FROM repcoord.local_streams});
	$delay->query_safe('COMMIT');
	$w1->wait_until('count(*) = 0 FROM repcoord.status');
	$hub->sql('SELECT ' . $w1->add_worker_call(1));
	settle();
	$hub->returns('TABLE t ORDER BY id', '1|1, 2|2', "the hub's edit stands when it returns");
};

scenario 'the hub purges while both edit a column, and the worker is away' => sub {
	my ($hub, $w1) = fleet(2, q{CREATE TABLE t (id int PRIMARY KEY, n int); SELECT repcoord.collect('t')});

	$w1->sql('INSERT INTO t VALUES (1, 0)');
	settle();
	away(
		$w1,
		[ $w1, 'UPDATE t SET n = 1' ],
		[ $hub, 'UPDATE t SET n = 2' ],
		sub {
			my $now = $hub->sql('SELECT now()');
			$hub->wait_until("max(acknowledged) > '$now' FROM repcoord.table_peer");
			$now = $hub->sql('SELECT now()');
			$hub->wait_until("max(heard_at) > '$now' OR NOT EXISTS (SELECT FROM repcoord.row_version) FROM repcoord.table_peer");
		}
	);
	$_->returns('TABLE t', '1|2', 'the later stands on ' . $_->name) for $hub, $w1;
};

done_testing();
