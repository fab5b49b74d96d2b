# Our background workers, and those of others, among a database's own settings.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_database new_node literal);
use Test::More;

my $server = start_server('workers', conf => "repcoord.purge_interval = '100ms'\nautovacuum = off");

# A default role for the application's sessions, on both ends of both streams
my $hub = new_node($server, 'hub');
my $worker = new_database($server, 'w1');
my $as_self = 'SET ROLE NONE;';

$hub->sql(
	q{CREATE TABLE plans (id int PRIMARY KEY); INSERT INTO plans VALUES (1);
	CREATE TABLE e (id bigserial PRIMARY KEY);
	SELECT repcoord.manage_sequence('e_id_seq', range_size => 100), repcoord.distribute('plans'), repcoord.collect('e');
	CREATE ROLE app; ALTER DATABASE hub SET role = app; ALTER DATABASE w1 SET role = app}
);
$server->restart;
$hub->returns('SELECT current_user', 'app', 'sessions start as that role');
$hub->sql("$as_self SELECT " . $worker->add_worker_call . q{; CALL repcoord.wait_for_sync('60 s')});
$worker->sql("$as_self INSERT INTO e DEFAULT VALUES");
$hub->eventually_returns("$as_self SELECT count(*) FROM e", 1, 'rows are collected all the same');
$worker->returns("$as_self TABLE plans", 1, 'and distributed');
$hub->returns("$as_self SELECT * FROM repcoord.health()", '', 'and all is well');
$hub->sql("$as_self ALTER ROLE app REPLICATION; ALTER TABLE e ADD note text");
$hub->accepts("$as_self SELECT repcoord.collect('e'); CALL repcoord.wait_for_sync('60 s')", 'also if that role may replicate');
$hub->sql("$as_self ALTER DATABASE hub RESET role; ALTER DATABASE w1 RESET role");

# The coordinator's own writes.  Nothing else on a worker changes a range from spare to current.
my $updates = q{SELECT n_tup_upd FROM pg_stat_user_tables WHERE relid = 'repcoord.id_range'::regclass};

$worker->wait_until(q{count(*) = 0 FROM pg_stat_activity WHERE datname = 'w1' AND application_name = 'repcoord'});
$worker->sql(q{SELECT pg_stat_reset(); SELECT count(nextval('e_id_seq')) FROM generate_series(1, 90)});
$worker->eventually_returns("SELECT ($updates) > 0", 't', "the statistics count the coordinator's rollover");

# A coordinator that cannot get to work
$worker->sql('ALTER VIEW repcoord.cleanup_plan RENAME TO aside');
$server->restart;
$worker->reports('hub_to_w1', 'retrying', 'coordinator keeps failing.*cleanup_plan', 'a stream says why it does not start');
$worker->returns(q{SELECT severity FROM repcoord.health() WHERE check_name = 'coordinator_failing'}, 'error', 'as does health()');
$worker->sql('ALTER VIEW repcoord.aside RENAME TO cleanup_plan');
$hub->sync->eventually_returns('SELECT * FROM repcoord.health()', '', 'until the cause is gone');

# Another's background worker: core's apply worker runs the statements that arrive in "job".
my $scheduler = new_database($server, 'scheduler');

$scheduler->sql(
	q{CREATE TABLE job (statement text); CREATE PUBLICATION jobs FOR TABLE job;
	SELECT pg_create_logical_replication_slot('hub', 'pgoutput'), pg_create_logical_replication_slot('w1', 'pgoutput')}
);
$hub->sql(q{CREATE SCHEMA logs; SELECT repcoord.publish_schema('logs', 'logs')});
$scheduler->sql(
	q{INSERT INTO job VALUES ('ALTER TABLE plans ADD price int'), ('ALTER TABLE plans REPLICA IDENTITY NOTHING'),
		('CREATE TABLE logs.keyless (line text)')}
);

# The worker goes first: once the hub's column has arrived, its statement would fail for that.
for my $node ($worker, $hub)
{
	$node->sql(
		q{CREATE TABLE job (statement text, error text, runner text);
		CREATE FUNCTION run_job() RETURNS trigger LANGUAGE plpgsql SET search_path = public AS $$
		BEGIN
			NEW.runner := (SELECT backend_type FROM pg_stat_activity WHERE pid = pg_backend_pid());
			EXECUTE NEW.statement;
			RETURN NEW;
		EXCEPTION WHEN OTHERS THEN
			NEW.error := SQLERRM;
			RETURN NEW;
		END $$;
		CREATE TRIGGER run BEFORE INSERT ON job FOR EACH ROW EXECUTE FUNCTION run_job();
		ALTER TABLE job ENABLE REPLICA TRIGGER run;}
		  . sprintf(
			'CREATE SUBSCRIPTION %s CONNECTION %s PUBLICATION jobs WITH (create_slot = false, copy_data = false)',
			$node->name, literal($scheduler->dsn)
		  )
	);
	$node->wait_until(q{count(*) = 3 FROM job WHERE runner LIKE 'logical replication%worker'});
}

like($worker->sql(q{SELECT error FROM job WHERE statement ~ 'price'}), qr/on a worker/, "its DDL on a worker is refused, as a session's is");
$hub->returns(q{SELECT relreplident FROM pg_class WHERE relname = 'plans'}, 'd', 'an identity that it weakens is raised again');
$hub->returns(q{SELECT relid FROM repcoord.rule WHERE set_name = 'logs'}, 'logs.keyless', 'a table that it makes joins its schema\'s set');
$hub->sync;
$worker->same_rows($hub, 'plans', 'and its DDL on the hub travels');

done_testing();
