# A migration runs on the hub alone, while the workers go on writing.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node new_metering_hub);
use RepcoordSchema qw(scenario new_pair same_definitions);
use Test::More;

my $server = start_server('fleet');

# A hub and two workers, with a table of each kind.
sub new_fleet
{
	my ($name) = @_;
	my $hub = new_node($server, "${name}_hub");

	$hub->sql(
		q{CREATE TABLE plans (id int PRIMARY KEY, v int, spare text);
		CREATE TABLE events (id int PRIMARY KEY, v int, spare text);
		CREATE TABLE notes (id int PRIMARY KEY, v int, spare text);
		INSERT INTO plans VALUES (1, 1, 'a'); INSERT INTO notes VALUES (0, 0, 'a');
		SELECT repcoord.distribute('plans'), repcoord.collect('events'), repcoord.share('notes')}
	);
	my @workers = map { $hub->new_worker($server, "${name}_w$_") } 1, 2;
	return ($hub->sync, @workers);
}

sub all_return
{
	my ($nodes, $query, $expected, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$_->returns($query, $expected, "$name, on " . $_->name) for @$nodes;
	return;
}

scenario 'rows in flight' => sub {
	my ($hub, $w1, $w2) = my @nodes = new_fleet('flight');

	$hub->sql('SELECT repcoord.pause()');
	$w1->sql(q{INSERT INTO events VALUES (1, 1, 'old'); INSERT INTO notes VALUES (1, 1, 'old')});
	$hub->sql(
		qq{ALTER TABLE $_ DROP spare; ALTER TABLE $_ RENAME v TO amount;
		ALTER TABLE $_ ADD v int NOT NULL DEFAULT 7; ALTER TABLE $_ ALTER v SET DEFAULT 8;
		CREATE INDEX ON $_ (amount)}
	) for qw(plans events notes);
	$hub->sql('ALTER TABLE events ALTER amount TYPE bigint USING amount * 100');

	# A collected table's changes can overtake those of the others.
	$w1->wait_until(
		q{count(*) = 2 FROM pg_attribute WHERE attname = 'amount'
		AND (attrelid = 'notes'::regclass OR attrelid = 'events'::regclass AND atttypid = 'bigint'::regtype)}
	);
	$w1->sql('INSERT INTO events VALUES (2, 2); INSERT INTO notes VALUES (2, 2)');
	$hub->sql('SELECT repcoord.resume()');
	$hub->sync;

	same_definitions($_, $hub, $_->name . " has the hub's definitions") for $w1, $w2;
	all_return(\@nodes, 'TABLE plans', '1|1|7', 'the distributed table');
	all_return([ $hub, $w1 ], 'TABLE events ORDER BY id', '1|100|7, 2|2|8',
		'collected rows of both shapes');
	all_return(\@nodes, 'TABLE notes ORDER BY id', '0|0|7, 1|1|7, 2|2|8',
		'shared rows of both shapes');
	$hub->returns(q{SELECT table_name, remote_row->>'spare' FROM repcoord.conflicts ORDER BY 1},
		'public.events|old, public.notes|old', "the dropped column's late values are on record");
	all_return([ $w1, $w2 ], 'SELECT count(*) FROM repcoord.conflicts', '0', 'no conflict');
};

scenario 'a worker that misses several migrations' => sub {
	my ($hub, $w1, $w2) = my @nodes = new_fleet('late');
	my $id = 0;

	$w2->sql('SELECT repcoord.pause()');
	for my $change (
		'RENAME v TO amount', 'ADD unit int DEFAULT 5', 'DROP spare',
		'RENAME amount TO total', 'ADD spare int'
	  )
	{
		$id++;
		$hub->sql(join ';', map { "ALTER TABLE $_ $change" } qw(plans events notes));
		$hub->sql("INSERT INTO plans VALUES (10 + $id, $id)");
		$w2->sql("INSERT INTO $_ (id, v, spare) VALUES ($id, $id, 'old')") for qw(events notes);
	}
	$hub->sql(
		q{ALTER TABLE events ALTER total TYPE bigint USING total * 10;
		ALTER TABLE events RENAME TO usage}
	);
	$w2->sql(q{INSERT INTO events VALUES (6, 6, 'old')});
	$hub->eventually_returns('SELECT count(*) FROM usage', '6', 'the hub takes its rows meanwhile');
	$w2->sql('SELECT repcoord.resume()');
	$hub->sync;

	for my $worker ($w1, $w2)
	{
		same_definitions($worker, $hub, $worker->name . " has the hub's definitions");
		$worker->same_rows($hub, $_, $worker->name . " has the hub's $_") for qw(plans notes);
	}
	all_return([ $hub, $w2 ], 'SELECT sum(total), sum(unit), count(spare) FROM usage',
		'210|30|0', 'its rows went through every migration');
};

scenario 'a migration while a worker is being added' => sub {
	my $hub = new_node($server, 'joining_hub');
	my $blocker = $hub->session;

	# The worker gets its tables, but the streams get no slots until this has ended.
	$blocker->query_safe('BEGIN; SELECT pg_current_xact_id()');
	$hub->sql(q{CREATE TABLE events (id int PRIMARY KEY, v int, spare text); SELECT repcoord.collect('events')});
	my $worker = $hub->new_worker($server, 'joining_w1');
	$worker->wait_until(q{to_regclass('events') IS NOT NULL});
	$worker->sql(q{SELECT repcoord.pause(); INSERT INTO events VALUES (1, 1, 'old')});
	$hub->sql('ALTER TABLE events DROP spare, ALTER v TYPE bigint USING v * 100');
	$blocker->quit;

	$hub->eventually_returns('TABLE events', '1|100', 'the hub copies rows of the old shape');
	$worker->sql('SELECT repcoord.resume()');
	all_return([ $hub->sync, $worker ], 'TABLE events', '1|100', 'they are converted once');
};

scenario 'migrations around a change of direction' => sub {
	my $hub = new_node($server, 'turning_hub');
	my %turns = (a => [qw(distribute collect)], b => [qw(share collect)], c => [qw(distribute share)]);
	my @tables = sort keys %turns;

	$hub->sql("CREATE TABLE $_ (id int PRIMARY KEY, v int); SELECT repcoord.$turns{$_}[0]('$_')") for @tables;
	my $worker = $hub->new_worker($server, 'turning_w1');
	my $pause = sub {
		$hub->sync;
		$worker->sql('SELECT repcoord.pause()');
		$worker->wait_until(q{state = 'paused' FROM repcoord.status WHERE target = 'turning_w1'});
	};

	# The worker hears of the new direction while the stream still has the old one's rows.
	$pause->();
	$hub->sql("INSERT INTO $_ VALUES (1, 1)") for @tables;
	$hub->sql(q{ALTER TABLE a ALTER v TYPE int USING v * 10});
	$hub->sql("SELECT repcoord.$turns{$_}[1]('$_')") for @tables;
	$hub->sql(q{ALTER TABLE a ALTER v TYPE int USING v * 3});
	$hub->wait_until(q{reason ~ 'cannot write table' FROM repcoord.status WHERE source = 'turning_w1'});
	$worker->sql('SELECT repcoord.resume()');

	$pause->();
	$hub->sql("ALTER TABLE $_ RENAME v TO amount") for @tables;
	$hub->sql(q{ALTER TABLE a ALTER amount TYPE bigint USING amount * 7});
	$worker->sql("INSERT INTO $_ (id, v) VALUES (2, 0)") for @tables;
	$hub->eventually_returns('SELECT amount FROM c WHERE id = 2', '0', 'the hub takes rows of the old shape');
	$worker->sql('SELECT repcoord.resume()');
	$hub->sync;

	same_definitions($worker, $hub, 'the worker follows');
	all_return([ $hub, $worker ], 'SELECT * FROM a JOIN b USING (id) JOIN c USING (id) ORDER BY id',
		'1|210|1|1, 2|0|0|0', 'each conversion is made once');
};

scenario 'refusals' => sub {
	my ($hub, $w1) = new_fleet('strict');

	for my $table (qw(events notes))
	{
		$hub->refuses("ALTER TABLE $table $_", [qr/HINT/], "the hub refuses $table $_")
		  for 'ALTER v TYPE float8 USING random()', 'ALTER v TYPE bigint USING v + id';
	}
	$hub->sync;

	for my $table (qw(plans events notes))
	{
		$w1->refuses($_, [ qr/HINT/, qr/hub/ ], "a worker refuses $_")
		  for "ALTER TABLE $table ADD mine int", "ALTER TABLE $table DROP spare",
		  "ALTER TABLE $table RENAME v TO w", "ALTER TABLE $table RENAME TO mine",
		  "DROP TABLE $table";
	}
	$w1->accepts('CREATE TABLE scratch (id int); ALTER TABLE scratch ADD v int; DROP TABLE scratch',
		'its own tables are its own');

	$w1->accepts('CREATE INDEX mine ON plans (v)', 'and it may add an index');
	$hub->sql('ALTER TABLE plans ADD n int; CREATE INDEX theirs ON plans (n)');
	$hub->sync;
	$w1->returns(q{SELECT indexname FROM pg_indexes WHERE tablename = 'plans' ORDER BY 1},
		'mine, plans_pkey, theirs', 'which outlives a migration');
	$w1->accepts('DROP INDEX mine', 'and which it may drop');
	same_definitions($w1, $hub, 'nothing else has changed');
};

scenario 'routed and partitioned tables' => sub {
	my $hub = new_metering_hub($server, 'metering');
	my $worker = $hub->new_worker($server, 'w1');

	$hub->sync->sql(
		q{ALTER TABLE customers RENAME worker_id TO home;
		UPDATE customers SET home = 1 WHERE id = 2;
		UPDATE customers SET home = 2 WHERE id = 4;
		ALTER TABLE usage_events ADD unit text DEFAULT 'calls';
		ALTER TABLE usage_events RENAME worker_id TO node}
	);
	$hub->sync;
	$worker->returns('SELECT id, home FROM customers ORDER BY id', '1|1, 2|1',
		'routing follows a rename');
	$worker->sql('INSERT INTO usage_events (customer_id, quantity) VALUES (2, 9)');
	$hub->sync->returns('SELECT node, quantity, unit FROM usage_events',
		'1|9|calls', 'so does the node column');
};

scenario 'a long copy' => sub {
	my $late = 'CREATE TABLE late (id int PRIMARY KEY, v int)';
	my ($source, $target) = new_pair(
		$server, qq{CREATE TABLE busy (id int PRIMARY KEY); $late;
		INSERT INTO late SELECT n, n FROM generate_series(1, 100) n;
		SELECT repcoord.publish('main', 'busy')}
	);

	$target->sql($late);
	$target->close_gate(late => 'NEW.id = 50');
	$source->sql(q{SELECT repcoord.publish('main', 'late')});
	$target->wait_at_gate;
	$source->sql(
		q{UPDATE late SET v = -v WHERE id IN (1, 99); DELETE FROM late WHERE id IN (2, 98);
		INSERT INTO late VALUES (101, 0); INSERT INTO busy VALUES (1)}
	);
	$target->eventually_returns('TABLE busy', '1', "another table's rows pass a copy");
	$target->returns(
		q{SELECT state <> 'ready' FROM repcoord.tables WHERE table_name = 'public.late'},
		't', 'which is not finished');
	$target->open_gate;
	$target->sync->same_rows($source, 'late', 'the changes made during the copy arrive');
};

done_testing();
