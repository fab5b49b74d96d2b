# A table changes its direction or its key while writes are on their way.

use strict;
use warnings FATAL => 'all';

use RepcoordCases qw(:all);
use RepcoordTest qw(start_server);
use Test::More;

my $table = 'CREATE TABLE t (id int PRIMARY KEY, a int NOT NULL, b int)';
my $rows = 'TABLE t ORDER BY id';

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

scenario 'a purge takes its answers while a collected table is being shared' => sub {
	my ($hub, $w1) = fleet(1, "$table; SELECT repcoord.collect('t', write_back => false)");

	$hub->sql(q{ALTER SYSTEM SET repcoord.purge_interval = '1h'; SELECT pg_reload_conf()});
	$w1->sql('INSERT INTO t VALUES (1, 0, 0), (2, 0, 0)');
	settle();
	$hub->sql('DELETE FROM t WHERE id = 1');
	my $answers = $hub->sql('SELECT repcoord.ask_sources()');
	settle();

	my $sharing = open_session($hub, q{BEGIN; SELECT repcoord.share('t')});
	my $purge = open_session($hub, q{SET application_name = purge});
	$purge->query_until(qr/sent/, "\\echo sent\nSELECT repcoord.take_answers('$answers');\n");
	$hub->wait_until(q{query ~ 'take_answers' AND (state = 'idle' OR wait_event_type = 'Lock') FROM pg_stat_activity WHERE application_name = 'purge'});
	$sharing->query_safe('COMMIT');
	settle();
	all_return($rows, '2|0|0', 'what the hub has deleted stays so');
};

for my $write_back (qw(true false))
{
	scenario "write_back $write_back: a worker resumes inside a migration that alters a table around its change of direction" => sub {
		my ($hub, $w1) = fleet(1, "$table; CREATE TABLE other (id int PRIMARY KEY); SELECT repcoord.distribute('t'), repcoord.distribute('other')");

		$hub->sql('INSERT INTO t VALUES (1, 1, 1)');
		settle();
		my $migration = open_session(
			$hub, qq{BEGIN; ALTER TABLE t ALTER a TYPE int USING 10 * a; UPDATE t SET b = 2;
			SELECT repcoord.collect('t', write_back => $write_back);
			ALTER TABLE t ALTER a TYPE int USING a + 1, ALTER b SET DEFAULT 5}
		);
		$hub->sql('INSERT INTO other VALUES (1)');
		$w1->wait_until('count(*) = 1 FROM other');
		$w1->sql('SELECT repcoord.pause()');
		$migration->query_safe('COMMIT');
		$hub->reports('w1_to_hub', 'retrying', qr/cannot write table public.t until/, 'the hub waits for it');
		$w1->sql('SELECT repcoord.resume()');
		settle();
		$w1->sql('INSERT INTO t VALUES (2, 20)');
		settle();
		all_return($rows, '1|11|2, 2|20|5', 'it takes the steps in their order');
		nothing_parked();
	};
}

# The worker hears of each direction in turn.
for my $turns ([q{collect('t')}], [q{collect('t', write_back => false)}], [q{share('t')}], map { [ "$_->[0]('t')", "$_->[1]('t')" ] } [qw(share collect)], [qw(unmanage collect)], [qw(unmanage share)])
{
	scenario "the hub calls @$turns while its worker has yet to get its last changes" => sub {
		my ($hub, $w1) = fleet(1, "$table; SELECT repcoord.distribute('t'); INSERT INTO t SELECT g, 0, 0 FROM generate_series(1, 3) g");

		$w1->sql('SELECT repcoord.pause()');
		$hub->sql('TRUNCATE t; INSERT INTO t VALUES (2, 0, 0), (3, 0, 0), (4, 0, 0); DELETE FROM t WHERE id = 4; UPDATE t SET a = 100 WHERE id = 2');
		for my $turn (@$turns)
		{
			$hub->sql("SELECT repcoord.$turn");
			if   ($turn =~ /unmanage/) { $w1->wait_until('count(*) = 0 FROM repcoord.fleet_table') }
			else                       { $hub->reports('w1_to_hub', 'retrying', qr/cannot write table public.t until/, 'the hub waits for it') }
		}
		$w1->refuses('UPDATE t SET b = 1', qr/read-only/, 'the worker writes nothing that those would undo') if "@$turns" !~ /unmanage/;
		$w1->sql('SELECT repcoord.resume()');
		settle();
		all_return($rows, '2|100|0, 3|0|0', 'what the hub has deleted or edited stays so');
		nothing_parked();
	};
}

scenario 'a shared table is distributed, filled anew and shared again, of which its worker hears only in the stream' => sub {
	my ($hub, $w1) = fleet(1, "$table; SELECT repcoord.share('t'); INSERT INTO t VALUES (1, 0, 0), (2, 0, 0)");

	apart([ $hub, q{SELECT repcoord.distribute('t'); TRUNCATE t; INSERT INTO t VALUES (1, 5, 5), (3, 5, 5); SELECT repcoord.share('t')} ]);
	all_return($rows, '1|5|5, 3|5|5', 'the new rows stay');
};

scenario 'the hub edits a table that it has just begun to collect' => sub {
	my ($hub, $w1) = fleet(1, "$table; SELECT repcoord.distribute('t'); INSERT INTO t VALUES (1, 0, 0), (2, 0, 0)");

	$w1->sql('SELECT repcoord.pause()');
	$hub->sql(q{SELECT repcoord.collect('t'); UPDATE t SET a = 100 WHERE id = 1});
	$w1->sql('SELECT repcoord.resume()');
	settle();
	all_return($rows, '1|100|0, 2|0|0', 'the edit stands');
	nothing_parked();
};

scenario 'a worker with old rows of its own joins after a distributed table has become collected' => sub {
	my ($hub) = fleet(1, "$table; SELECT repcoord.distribute('t')");
	my $server = start_server('older', conf => 'track_commit_timestamp = off');
	my $w2 = spare_database('w2', $server);

	$hub->sql(q{SELECT repcoord.collect('t')});
	$w2->sql("$table; INSERT INTO t VALUES (10, 1, 1)");
	$server->append_conf('postgresql.conf', 'track_commit_timestamp = on');
	$server->restart;
	$hub->sql('SELECT ' . $w2->add_worker_call);
	$hub->sync->returns($rows, '10|1|1', 'they are collected');
	$server->stop;
};

for my $way ('in a gap', 'while a worker is away')
{
	scenario "the hub deletes a row and collects its table $way" => sub {
		my ($hub, $w1) = fleet(1, "$table; SELECT repcoord.distribute('t'); INSERT INTO t SELECT g, 0, 0 FROM generate_series(1, 2) g");
		my %separations = separations();

		$separations{$way}->($w1, [ $hub, q{DELETE FROM t WHERE id = 1; SELECT repcoord.collect('t')} ]);
		$w1->sql('INSERT INTO t VALUES (3, 0, 0)');
		settle();
		$hub->returns('SELECT id FROM t ORDER BY id', '2, 3', 'the row does not come back');
		$hub->returns(q{SELECT key->'id' FROM repcoord.conflicts WHERE resolution = 'parked'}, 1, "and the worker's is on record");
	};
}

# Each migration has a commit of another transaction in its middle, at which the worker's stream stops.
my %migrations = (
	'shares a table that it has given a column' => [ 'distribute', q{ALTER TABLE t ADD c int DEFAULT 7; SELECT repcoord.share('t')}, '1|1|1|7' ],
	'fills a collected table from rows that it has changed' =>
	  [ 'collect', q{UPDATE other SET id = 5 WHERE id = 0; SELECT repcoord.run_everywhere('UPDATE t SET a = (SELECT max(id) FROM other)')}, '1|5|1' ]
);
for my $name (sort keys %migrations)
{
	scenario "a worker resumes inside a migration that $name" => sub {
		my ($direction, $statements, $expected) = @{ $migrations{$name} };
		my ($hub, $w1) = fleet(
			1, "$table; CREATE TABLE other (id int PRIMARY KEY); INSERT INTO other VALUES (0);
			SELECT repcoord.$direction('t'), repcoord.distribute('other')"
		);

		$hub->sql('SELECT repcoord.pause()');
		($direction eq 'collect' ? $w1 : $hub)->sql('INSERT INTO t VALUES (1, 1, 1)');
		my $migration = open_session($hub, "BEGIN; $statements");
		$hub->sql('INSERT INTO other VALUES (1)');
		$w1->wait_until('count(*) = 2 FROM other');
		$w1->sql('SELECT repcoord.pause()');
		$migration->query_safe('COMMIT');
		$_->sql('SELECT repcoord.resume()') for $w1, $hub;
		settle();
		all_return($rows, $expected, 'it takes the migration whole');
	};
}

# Only one of the two streams goes on at first.
my %resumptions = (
	"the worker's" => sub { $_[0]->sql('SELECT repcoord.resume()'); $_[0]->wait_until(q{ready_version = fleet_version AND state = 'streaming' FROM repcoord.worker, repcoord.local_node, repcoord.local_streams}) },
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

scenario 'a purge falls between a share and the copy that follows' => sub {
	my ($hub, $w1) = fleet(1, "$table; SELECT repcoord.collect('t')");

	$w1->sql('INSERT INTO t VALUES (1, 0, 0), (2, 0, 0)');
	settle();
	$hub->sql('DELETE FROM t WHERE id = 1');
	$hub->returns(q{BEGIN; DO 'BEGIN PERFORM repcoord.share(''t''); END'; SELECT is_abreast FROM repcoord.tracked_sources; COMMIT}, 'f', 'it does not count the worker as seen');
	settle();
	all_return($rows, '2|0|0', 'and the deleted row stays so');
};

my %key_changes = (
	rekey => 'DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, k)',
	drop_k => 'DROP k, ADD PRIMARY KEY (id)',
	other_key => 'DROP CONSTRAINT t_pkey, ADD other uuid PRIMARY KEY DEFAULT gen_random_uuid()',
	drop_other => 'DROP other, ADD PRIMARY KEY (id)',
	leave_other => 'DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id); ALTER TABLE t DROP other'
);

sub turn
{
	my (@directions) = @_;
	return join ';', map { $key_changes{$_} ? "ALTER TABLE t $key_changes{$_}" : "SELECT repcoord.$_('t')" } @directions;
}

# Each case has a fleet of two workers, the first of which has written rows 1 and 2.  It gives the statements that
# set the table up, the way of separating the nodes, the writes in turn, and the rows that every node ends with.
my $counter = q{SELECT repcoord.set_counter_column('t', 'a');};
my @crossed = (w1 => 'UPDATE t SET b = 50', hub => 'DELETE FROM t WHERE id = 1; UPDATE t SET a = 100');
my @counted = (hub => 'UPDATE t SET a = a + 100', w1 => 'UPDATE t SET a = a + 1; UPDATE t SET a = a + 2 WHERE id = 2');
my %cases = (
	'increments, from collected to shared' => [ $counter . turn('collect'), \&apart, @counted, hub => turn('share'), '1|101|0, 2|103|0' ],
	(map { ("increments, and then $_" => [ $counter . turn('share'), \&apart, @counted, hub => turn($_), '1|101|0, 2|103|0' ]) } qw(rekey collect distribute)),
	(map { ("shared again after $_" => [ turn('share'), \&apart, @crossed, hub => turn($_, 'share'), '2|100|0' ]) } qw(collect distribute unmanage)),
	'a narrower key' => [ turn('rekey', 'share'), \&apart, @crossed, hub => 'ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id)', '2|100|0' ],
	'a new key in a gap' => [ turn('share'), \&gap, w1 => 'UPDATE t SET b = 50', hub => turn('rekey'), '1|0|50, 2|0|50' ],
	'a new key in a gap, and an earlier update under it' =>
	  [ turn('share'), \&gap, hub => turn('rekey') . '; UPDATE t SET a = 100', w1 => 'UPDATE t SET b = 50 WHERE id = 1', '1|0|50, 2|100|0' ],
	'a new key in a gap, and the old one is dropped' =>
	  [ turn('other_key', 'share'), \&gap, hub => turn('drop_other') . '; UPDATE t SET a = 100', w1 => 'UPDATE t SET b = 50 WHERE id = 1', '1|0|50, 2|100|0' ],
	'a new key in a gap, by dropping a column' => [ $counter . turn('rekey', 'share'), \&gap, @counted, hub => turn('drop_k'), '1|101|0, 2|103|0' ],
	'a new key in a gap, after increments' => [ $counter . turn('share'), \&gap, @counted, hub => turn('rekey'), '1|101|0, 2|103|0' ],
	'a new key in a gap, after deletes that it cannot name' =>
	  [ turn('share'), \&gap, w1 => 'DELETE FROM t WHERE id = 1', hub => 'DELETE FROM t WHERE id = 2;' . turn('rekey'), '1|0|0, 2|0|0' ],
	'an update in a gap, from collected to shared' => [ turn('collect'), \&gap, w1 => 'UPDATE t SET b = 50', hub => turn('share'), '1|0|50, 2|0|50' ],
	map { ("a changed key, from $_->[0] to $_->[1]" => [ turn($_->[0]), \&apart, w1 => 'UPDATE t SET id = 11 WHERE id = 1', hub => turn($_->[1]), '2|0|0, 11|0|0' ]) }
	  [qw(collect share)], [qw(share collect)]
);

sub two_rows
{
	my ($workers, $setup) = @_;
	my @nodes = fleet($workers, "$table; ALTER TABLE t ADD k int NOT NULL DEFAULT 0; $setup");

	$nodes[1]->sql('INSERT INTO t VALUES (1, 0, 0), (2, 0, 0)');
	settle();
	return @nodes;
}

my $values = 'SELECT id, a, b FROM t ORDER BY id';
for my $name (sort keys %cases)
{
	scenario $name => sub {
		my ($setup, $separate, @writes) = @{ $cases{$name} };
		my $expected = pop @writes;
		my %nodes = map { $_->name => $_ } two_rows(2, $setup);

		$separate->(map { [ $nodes{ $writes[ 2 * $_ ] }, $writes[ 2 * $_ + 1 ] ] } 0 .. @writes / 2 - 1);
		all_return($values, $expected, 'every node has the same rows');
	};
}

# An update that names its row by a dropped column would be parked.
my @insert = ('INSERT INTO t VALUES (3, 1, 0)', '110, 110, 11');
for my $keys (
	[ 'share', 'rekey', 'UPDATE t SET a = a + 1', '111, 111' ],
	[ 'rekey share', 'drop_k', @insert ],
	map { [ 'other_key share', $_, @insert ] } qw(drop_other leave_other))
{
	my ($before, $change, $early, $expected) = @$keys;

	scenario "a worker adds to a counter under a new key, before the hub has its earlier increments: $change" => sub {
		my ($hub, $w1) = two_rows(1, $counter . turn(split ' ', $before));

		$hub->sql('SELECT repcoord.pause(); UPDATE t SET a = a + 100');
		$w1->sql("SELECT repcoord.pause(); $early");
		$hub->sql(turn($change) . '; UPDATE t SET b = 7');
		$w1->sql('SELECT repcoord.resume()');
		$w1->wait_until('count(*) = 2 FROM t WHERE b = 7');
		$w1->sql('UPDATE t SET a = a + 10');
		$hub->sql('SELECT repcoord.resume()');
		settle();
		all_return('SELECT a FROM t ORDER BY id', $expected, 'each counts once');
	};
}

for my $separate (qw(apart gap))
{
	scenario "a new key for a collected table that both holders have edited: $separate" => sub {
		my ($hub, $w1) = two_rows(1, turn('collect'));

		__PACKAGE__->can($separate)->([ $hub, 'UPDATE t SET a = 100' ], [ $w1, 'UPDATE t SET b = 50; UPDATE t SET a = 7 WHERE id = 2' ], [ $hub, turn('rekey') ]);
		all_return($values, '1|100|50, 2|7|50', 'the later edit of each column stands');
	};
}

scenario "a worker's increments reach the hub long after a shared table has become collected" => sub {
	my ($hub, $w1) = two_rows(1, $counter . turn('share'));

	$hub->sql(q{CREATE TABLE first (id int PRIMARY KEY); SELECT repcoord.collect('first')});
	settle();
	$hub->close_gate(first => 'true');
	apart(
		[ $w1, 'INSERT INTO first VALUES (1); UPDATE t SET a = a + id' ],
		[ $hub, turn('collect') ],
		sub {
			$_->sql('SELECT repcoord.resume()') for $hub, $w1;
			$w1->wait_until(q{edits_only AND (state = 'ready' OR failures > 0) FROM repcoord.subscribed_table WHERE target = 't'::regclass});
			$hub->open_gate;
		}
	);
	all_return($values, '1|1|0, 2|2|0', 'each counts once');
};

scenario "the hub's edit is on its way while a collected table is shared and collected again" => sub {
	my ($hub) = two_rows(1, turn('collect'));

	apart([ $hub, 'UPDATE t SET a = 100; ' . turn('share', 'collect') ]);
	all_return($values, '1|100|0, 2|100|0', 'it arrives');
};

my %separations = separations();
for my $how ('in a gap', 'while a worker is away')
{
	for my $turn ([qw(share collect)], [qw(collect share)])
	{
		scenario "from $turn->[0] to $turn->[1] $how" => sub {
			my ($hub, $w1) = two_rows(1, turn($turn->[0]));

			$hub->sql('INSERT INTO t VALUES (3, 0, 0), (4, 0, 0)');
			$w1->sql('INSERT INTO t VALUES (5, 0, 0)');
			settle();
			$separations{$how}->(
				$w1,
				[ $w1, 'UPDATE t SET b = 50 WHERE id = 5; INSERT INTO t VALUES (6, 0, 0)' ],
				[ $hub, 'DELETE FROM t WHERE id IN (1, 3, 5); ' . turn($turn->[1]) ]
			);
			$hub->returns('SELECT id FROM t ORDER BY id', '2, 4, 6', 'what the hub has deleted stays so');
			$hub->returns(q{SELECT DISTINCT kind FROM repcoord.conflicts WHERE resolution = 'parked'}, 'update_missing', 'what it cannot tell is parked');
		};
	}
}

scenario 'a collected table is distributed in a gap' => sub {
	my ($hub, $w1) = two_rows(1, turn('collect'));

	gap([ $w1, 'INSERT INTO t VALUES (3, 0, 0)' ], [ $hub, turn('distribute') ]);
	$w1->returns(q{SELECT key->'id', problem FROM repcoord.verify('t')}, '3|extra', 'the worker keeps the row that the hub has not had');
};

scenario 'late changes are settled by hand' => sub {
	my ($hub, $w1) = two_rows(1, turn('share'));

	apart([ $hub, 'DELETE FROM t WHERE id = 1' ], [ $w1, 'UPDATE t SET b = 50 WHERE id = 1' ], [ $hub, turn('rekey') ]);
	settle_parked($hub, 'keep_local');
	all_return($values, '2|0|0', 'the worker loses a row that is to stay deleted');

	apart(
		[ $w1, 'INSERT INTO t VALUES (9, 1, 1)' ],
		[ $hub, 'INSERT INTO t VALUES (9, 100, 100); ' . turn('collect') ],
		sub { $w1->sql('SELECT repcoord.resume()'); $w1->wait_until('a = 100 FROM t WHERE id = 9') }
	);
	settle_parked($hub, 'apply_remote');
	all_return($values, '2|0|0, 9|1|1', 'and gets the one that has been chosen');
};

done_testing();
