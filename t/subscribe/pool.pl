# A hub's pool: no worker's trouble is another's, and a server's usual limits are enough.
use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node);
use Test::More;

my $server = start_server('hub', conf => "max_worker_processes = 8\nmax_wal_senders = 4\nwal_receiver_timeout = 0");
my $servers = start_server('workers');
my $apart = start_server('apart');
my $hub = new_node($server, 'hub');

$hub->sql(
	q{CREATE TABLE events (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), kind text NOT NULL, v text);
	CREATE TABLE notes (id uuid PRIMARY KEY DEFAULT gen_random_uuid());
	SELECT repcoord.collect('events'), repcoord.collect('notes')}
);
my @workers = ((map { $hub->new_worker($servers, "w$_") } 1 .. 6), $hub->new_worker($apart, 'w7'));
my ($w1, $w2) = @workers;
$hub->sync;

my $processes = q{SELECT backend_type, count(*) FROM pg_stat_activity WHERE backend_type IN ('repcoord apply', 'repcoord pool') GROUP BY 1};

sub count_is
{
	my ($kind, $count, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return $hub->eventually_returns("SELECT count(*) FROM events WHERE kind = '$kind'", $count, $name);
}

sub write_events
{
	my ($kind, $count, @writers) = @_;
	$_->sql("INSERT INTO events (kind, v) SELECT '$kind', md5(n::text) FROM generate_series(1, $count) n") for @writers;
	return;
}

sub are_pooled
{
	my ($name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$hub->sync;
	return $hub->eventually_returns($processes, 'repcoord pool|1', $name);
}

are_pooled('one process applies seven streams');
write_events('plain', 10, @workers);
count_is('plain', 70, 'and gets the rows of each');

# More streams wait for a lock than the server has processes for.
my $holder = $hub->session;
$holder->query_safe('BEGIN; LOCK notes');
$_->sql('INSERT INTO notes DEFAULT VALUES') for @workers[ 1 .. 6 ];
$hub->wait_until(q{count(*) > 1 FROM pg_locks WHERE NOT granted});
write_events('beside a lock', 10, $w1);
count_is('beside a lock', 10, 'streams that wait for a lock hold up no other');
$holder->quit;
$hub->eventually_returns('SELECT count(*) FROM notes', 6, 'and go on once it is free');
are_pooled('back in the pool');

$hub->sql(
	q{SET repcoord.replicate_ddl = off;
	CREATE SEQUENCE permit;
	CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
		WHILE NOT (SELECT is_called FROM public.permit) LOOP
			IF NEW.kind = 'failing' THEN RAISE insufficient_resources; END IF;
			PERFORM pg_sleep(0.05);
		END LOOP;
		RETURN NEW;
	END$$;
	CREATE TRIGGER dawdle BEFORE INSERT ON events FOR EACH ROW WHEN (NEW.kind IN ('slow', 'failing')) EXECUTE FUNCTION dawdle();
	ALTER TABLE events ENABLE ALWAYS TRIGGER dawdle}
);
write_events('slow', 1, $w2);
write_events('failing', 1, $workers[2]);
$hub->wait_until(q{count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND backend_type LIKE 'repcoord%'});
write_events('beside a trigger', 10, $w1);
count_is('beside a trigger', 10, 'nor does a transaction that is slow, or one that fails');
$hub->reports('w3_to_hub', 'retrying', qr/53000/, 'which is reported for its own stream');
$hub->returns(q{SELECT count(*) FROM repcoord.status WHERE state <> 'streaming' AND source <> 'w2'}, 1, 'alone');
$hub->sql(q{SELECT nextval('permit')});
count_is($_, 1, "the $_ one comes once") for qw(slow failing);
are_pooled('and both are back in the pool');

$hub->sql(
	q{SET repcoord.replicate_ddl = off;
	CREATE TABLE total AS SELECT 0 AS notes;
	CREATE FUNCTION add_up() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
		UPDATE public.total SET notes = notes + 1; RETURN NULL;
	EXCEPTION WHEN OTHERS THEN RAISE WARNING 'not added up'; RETURN NULL; END$$;
	CREATE TRIGGER add_up AFTER INSERT ON notes FOR EACH ROW EXECUTE FUNCTION add_up();
	ALTER TABLE notes ENABLE REPLICA TRIGGER add_up}
);
are_pooled('with a trigger that catches every error');
$holder = $hub->session;
$holder->query_safe('BEGIN; SELECT FROM total FOR UPDATE');
$w1->sql('INSERT INTO notes DEFAULT VALUES');
$hub->wait_until(q{EXISTS (SELECT FROM pg_locks WHERE waitstart < now() - interval '0.5 s') OR (SELECT count(*) FROM notes) = 7});
$holder->quit;
$hub->eventually_returns('SELECT notes, (SELECT count(*) FROM notes) FROM total', '1|7', "the pool's short wait does not cost that its write");

write_events('large', 100_000, $w2);
count_is('large', 100_000, 'a transaction that is too large for the pool');
are_pooled('has a process only for a while');

$hub->sql('SELECT repcoord.pause()');
$w2->sql(
	q{DO $$BEGIN SET synchronous_commit = off; FOR t IN 1..2000 LOOP
		INSERT INTO events (kind) SELECT 'backlog' FROM generate_series(1, 100); COMMIT; END LOOP; END$$; CHECKPOINT}
);
write_events('beside a backlog', 1, $w1);
$hub->sql('SELECT repcoord.resume()');
count_is('backlog', 200_000, "a busy worker's backlog is applied");
$hub->returns(q{SELECT (SELECT xmin::text::int FROM events WHERE kind = 'beside a backlog') < max(xmin::text::int) FROM events WHERE kind = 'backlog'},
	't', "and another's row does not wait for its end");

# A server that is frozen accepts a connection, and says nothing.
kill 'STOP', $apart->{_pid};
$hub->wait_until(q{count(pg_terminate_backend(pid)) = 1 FROM pg_stat_activity WHERE backend_type = 'repcoord pool'});
write_events('beside silence', 10, $w1);
count_is('beside silence', 10, 'a new member takes up the streams, while one worker is silent');
kill 'CONT', $apart->{_pid};

$apart->stop('immediate');
$hub->reports('w7_to_hub', 'retrying', qr/connect/, 'a worker that is down is reported');
$hub->eventually_returns($processes, 'repcoord pool|1', 'and takes no process');
$apart->start;
write_events('after a crash', 10, $workers[-1]);
count_is('after a crash', 10, 'it is taken up when it is back');

$hub->sync->returns('SELECT count(*), count(DISTINCT id) FROM events', join('|', (300_113) x 2), 'every row has come once');
$hub->eventually_returns('SELECT * FROM repcoord.health()', '', 'and nothing is left to report');

done_testing();
