# What shares a server or a pool stays apart: two hubs, and the streams of two owners.
use strict;
use warnings FATAL => 'all';

use RepcoordRoles qw(start_guarded_server admin_database login);
use RepcoordTest qw(start_server new_metering_hub);
use Test::More;

my $pools = q{SELECT datname, backend_type FROM pg_stat_activity WHERE backend_type IN ('repcoord apply', 'repcoord pool') AND datname ~ 'hub' ORDER BY 1};

subtest 'two hubs' => sub {
	my ($server, $servers) = map { start_server($_, conf => 'repcoord.apply_pool_size = 1') } qw(hubs workers);
	my @hubs = map { new_metering_hub($server, "hub$_") } 0, 1;

	# Both fleets have the same node ids, and so the same lanes.
	my @workers = map { [ $hubs[$_]->new_worker($servers, "first$_"), $hubs[$_]->new_worker($servers, "second$_") ] } 0, 1;
	my $written = 0;
	my $exchange = sub {
		my ($when, @fleets) = @_;

		$written++;
		for my $n (@fleets)
		{
			$hubs[$n]->sql("UPDATE customers SET name = 'of hub$n, $written'; INSERT INTO plans VALUES (10 + $written, 'of hub$n')");
			$_->sql("INSERT INTO usage_events (customer_id, quantity) SELECT min(id), 100 * $written + $n FROM customers") for @{ $workers[$n] };
		}
		for my $n (@fleets)
		{
			$hubs[$n]->sync->returns("SELECT worker_id, quantity % 100 FROM usage_events WHERE quantity / 100 = $written ORDER BY 1",
				"1|$n, 2|$n", "$when: hub$n has its own workers' rows");
			$workers[$n][ $_ - 1 ]->same_rows($hubs[$n],
				[ map { "SELECT id, name FROM plans UNION ALL SELECT id, name FROM customers $_" } "WHERE worker_id = $_", '' ],
				"$when: its worker $_ has its rows")
			  for 1, 2;
		}
	};

	$_->sync->sql('DELETE FROM customers WHERE worker_id = 3') for @hubs;
	$hubs[0]->eventually_returns($pools, 'hub0|repcoord pool, hub1|repcoord pool', 'each has a pool');
	$hubs[0]->returns('SELECT database FROM pg_replication_slots ORDER BY 1', 'hub0, hub1', 'and a slot');
	$exchange->('side by side', 0, 1);

	my $dispatcher = q{SELECT pid FROM pg_stat_activity WHERE backend_type = 'repcoord dispatcher' AND datname = current_database()};
	my $bystander = $hubs[1]->sql($dispatcher);
	$hubs[0]->sql("SELECT pg_terminate_backend(($dispatcher))");
	$exchange->('after one has lost its dispatcher', 0, 1);

	$workers[0][0]->sql('SELECT repcoord.pause()');
	$hubs[0]->sql(q{INSERT INTO plans VALUES (9, 'waits in the outbox')});
	$exchange->("beside the other's backlog", 1);
	$hubs[1]->returns($dispatcher, $bystander, 'the second has kept its dispatcher');

	$server->stop('immediate');
	$server->start;
	$workers[0][0]->sql('SELECT repcoord.resume()');
	$exchange->('after a crash', 0, 1);

	$hubs[0]->sql("SELECT repcoord.remove_worker('${_}0')") for qw(first second);
	$hubs[0]->sync->sql('SELECT repcoord.drop_node()');
	$exchange->('after one has gone', 1);
	$hubs[1]->eventually_returns('SELECT database FROM pg_replication_slots', 'hub1', 'which has taken its slot along');
	$hubs[1]->eventually_returns('SELECT * FROM repcoord.health()', '', 'the other has nothing to report');
	$_->stop for $servers, $server;
};

subtest 'two owners' => sub {
	my $server = start_guarded_server('owners', conf => 'repcoord.apply_pool_size = 1');
	my ($hub, $trusted, $lesser) = map { admin_database($server, $_) } qw(hub trusted lesser);
	my $ops = login($hub, 'ops');

	$ops->create_node;
	$ops->sql(
		q{SET ROLE app; CREATE TABLE events (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), what text);
		RESET ROLE; SELECT repcoord.collect('events')}
	);
	$ops->sql('SELECT ' . login($lesser, 'ops')->add_worker_call);
	$hub->sql('SELECT ' . $trusted->add_worker_call);
	$hub->sync;
	$_->sql('INSERT INTO events (what) VALUES (current_database())') for $trusted, $lesser;
	$hub->sync->eventually_returns($pools, 'hub|repcoord pool', 'one process applies the streams of both');

	$hub->sql('SET repcoord.replicate_ddl = off; CREATE ROLE vault; ALTER TABLE events OWNER TO vault');
	$hub->sync->eventually_returns($pools, 'hub|repcoord pool', 'also once the table is out of the reach of one');
	$trusted->sql(q{INSERT INTO events (what) VALUES ('before')});
	$hub->wait_until(q{count(*) = 3 FROM events});
	$lesser->sql(q{INSERT INTO events (what) VALUES ('out of reach')});
	$hub->reports('lesser_to_hub', 'retrying', qr/ops cannot act as vault/, "that stream does not borrow the rights of the other's turn");
	$trusted->sql(q{INSERT INTO events (what) VALUES ('after')});
	$hub->eventually_returns('SELECT what FROM events ORDER BY 1', 'after, before, lesser, trusted', 'and the other keeps its own');

	$hub->sql('GRANT vault TO ops');
	$hub->eventually_returns(q{SELECT count(*) FROM events WHERE what = 'out of reach'}, 1, 'the row comes with the right to write it');
};

done_testing();
