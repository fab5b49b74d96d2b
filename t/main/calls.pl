# What holds for every configuring call, and what the calls tell while they work.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server slots_and_origins new_database new_node new_metering_hub literal);
use Test::More;

my $server = start_server('server');
my $hub = new_metering_hub($server, 'hub');
my ($w1, $w2) = map { $hub->new_worker($server, $_) } qw(w1 w2);
my $peer = new_node($server, 'peer');
my $spare = new_database($server, 'spare');

$peer->sql(
	q{CREATE TABLE theirs (id int PRIMARY KEY); INSERT INTO theirs VALUES (1);
	CREATE TABLE later (LIKE theirs INCLUDING ALL); SELECT repcoord.publish('main', 'theirs')}
);
$hub->sql(
	q{CREATE SCHEMA app; CREATE SEQUENCE tickets;
	CREATE TABLE app.t (id serial PRIMARY KEY, n int NOT NULL); CREATE TABLE u (LIKE app.t INCLUDING INDEXES)}
);
$hub->sync;

# What the calls declare.  The counters that only wake the workers are left out.
sub declared
{
	return $hub->sql(
		join ';',
		(   map { "SELECT '$_', to_jsonb(t) - '{resumes,fleet_version}'::text[] FROM repcoord.$_ t ORDER BY 2" }
			  qw(nodes connection rule published_schema fleet_table conflict_policy)),
		'SELECT name, enabled FROM repcoord.subscription ORDER BY 1',
		'SELECT seq, method, range_size FROM repcoord.managed_sequence ORDER BY 1'
	);
}

for my $call (
	q{repcoord.publish('s', 'u', 'n > 0')},
	q{repcoord.unpublish('s', 'u')},
	q{repcoord.publish_schema('s', 'app')},
	q{repcoord.distribute('u', 'n')},
	q{repcoord.unmanage('u')},
	q{repcoord.collect('u', 'n')},
	q{repcoord.share('app.t')},
	q{repcoord.manage_sequence('tickets', range_size => 100)},
	q{repcoord.set_counter_column('app.t', 'n')},
	q{repcoord.set_conflict_policy('app.t', 'park', 'insert_exists')},
	sprintf(q{repcoord.set_dsn('w1', %s)}, literal($w1->dsn . ' connect_timeout=20')),
	$spare->add_worker_call,
	q{repcoord.remove_worker('spare')},
	$peer->subscribe_call('main'))
{
	my ($name) = $call =~ /(\w+)\(/;
	my $before = declared();

	$hub->sql("BEGIN; SELECT $call; ROLLBACK");
	is(declared(), $before, "$name is undone by a rollback");
	$hub->sql("SELECT $call");
	$hub->sync;

	my $after = declared();
	isnt($after, $before, 'takes effect with a commit');
	$hub->sql("SELECT $call");
	is(declared(), $after, 'and changes nothing the second time');
}

# The figures of a stream that falls behind
$hub->sql(q{SELECT repcoord.pause('main')});
$peer->wait_until(q{NOT active FROM pg_replication_slots WHERE database = 'peer'});
$peer->sql(
	q{INSERT INTO theirs SELECT generate_series(2, 20000); SELECT repcoord.publish('main', 'theirs', 'id > 0');
	SELECT repcoord.publish('later', 'later')}
);
$hub->returns(
	q{SELECT lag_bytes > 1e6, retained_wal >= lag_bytes, lag > '0', last_error IS NULL
	FROM repcoord.status WHERE subscription = 'main'},
	't|t|t|t', 'status gives the lag, and the WAL that is kept for it'
);

# A new slot waits for a transaction that has written, and so does a copy.
my $writer = $peer->session;
$writer->query_safe('BEGIN; SELECT pg_current_xact_id()');
$hub->subscribe($peer, 'later')->sql('SELECT repcoord.resume()');
$hub->eventually_returns(
	q{SELECT table_name, state FROM repcoord.tables WHERE subscription IN ('main', 'later') ORDER BY 1},
	'public.later|waiting, public.theirs|reconciling',
	'tables tells a first copy from a second'
);
like(
	($hub->attempt(q{CALL repcoord.wait_for_sync('3 s')}))[2],
	qr/NOTICE: +waiting: stream "later" is \w+.*ERROR: +timed out/s,
	'wait_for_sync says what it waits for'
);
$writer->quit;
$hub->sync->sql(q{SELECT repcoord.unsubscribe('later')});
$hub->sync;

# The source is out of reach while its subscription ends.
$server->safe_psql('postgres',
	q{ALTER DATABASE peer ALLOW_CONNECTIONS false;
	SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE database = 'peer'});
$hub->eventually_returns(
	q{SELECT last_error ~ 'not currently accepting' FROM repcoord.status WHERE subscription = 'main'},
	't', 'status has the last error');
$hub->sql(q{SELECT repcoord.unsubscribe('main')});
$hub->eventually_returns(
	q{SELECT problem ~ 'still on node "peer"' FROM repcoord.health()
	WHERE check_name = 'orphan_slot' AND object IN (SELECT slot_name FROM repcoord.leftovers)},
	't', 'health shows the slot that is left on the other side'
);
$server->safe_psql('postgres', 'ALTER DATABASE peer ALLOW_CONNECTIONS true');
$hub->eventually_returns('TABLE repcoord.leftovers', '', 'until it has been dropped');

# A hub's end
$w1->sql('INSERT INTO usage_events (customer_id, quantity) VALUES (1, 7)');
$hub->sql('SELECT repcoord.drop_node()');
$hub->sync->returns('SELECT quantity FROM usage_events', '7', "a hub's drop_node drains its workers");
is(slots_and_origins($server), '0|0', 'leaves no slot or origin');
$w2->accepts(q{UPDATE plans SET name = 'mine'}, 'and frees their tables');

done_testing();
