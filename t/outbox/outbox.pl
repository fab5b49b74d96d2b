# The hub's one slot, and what its outbox keeps for workers that are away.
use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_database new_node crash_and_restart);
use Test::More;

my $server = start_server('hub', conf => "logical_decoding_work_mem = 64kB\nmax_prepared_transactions = 1");
my $workers = start_server('workers');
my $hub = new_node($server, 'hub');

$hub->sql(
	q{CREATE TABLE everyones (id int PRIMARY KEY, v text);
	CREATE TABLE routed (id int PRIMARY KEY, worker int, v text);
	CREATE TABLE events (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), v text);
	CREATE FUNCTION noise(int) RETURNS text LANGUAGE sql RETURN (SELECT string_agg(md5(random()::text), '') FROM generate_series(1, $1));
	SELECT repcoord.distribute('everyones'), repcoord.distribute('routed', route_by => 'worker'), repcoord.collect('events')}
);

# Each of these holds up a step in the making of the dispatcher's slot.  The last step sees DDL commit.
my @holders = map { $hub->session } 1 .. 2;
my ($w1, $w2) = map { new_database($workers, $_) } qw(w1 w2);
my $xid = $holders[0]->query_safe('BEGIN; SELECT pg_current_xact_id()');
$hub->sql('SELECT ' . $_->add_worker_call) for $w1, $w2;
for my $step (0 .. $#holders)
{
	$hub->wait_until(
		qq{count(*) = 1 FROM pg_locks JOIN pg_stat_activity USING (pid)
		WHERE backend_type = 'repcoord dispatcher' AND transactionid = '$xid'}
	);
	if ($step < $#holders) { $xid = $holders[ $step + 1 ]->query_safe('BEGIN; SELECT pg_current_xact_id()') }
	else                   { $hub->sql('CREATE TABLE meanwhile ()') }
	$holders[$step]->query_safe('COMMIT');
	$holders[$step]->quit;
}
$hub->sync;

my $share = q{SELECT bytes FROM repcoord.outbox_shares WHERE node_id = };
my $findings = q{SELECT object, problem FROM repcoord.health() WHERE check_name = 'outbox_retention'};

sub are_level
{
	my ($name) = @_;

	$hub->sync;
	for my $id (1, 2)
	{
		my $query = 'SELECT id, 0, v FROM everyones UNION ALL SELECT * FROM routed';

		($w1, $w2)[ $id - 1 ]->same_rows($hub, [ "$query WHERE worker = $id", $query ], "$name: w$id");
	}
	return;
}

sub copied_at
{
	my ($worker) = @_;
	return $worker->sql(q{SELECT synced_at FROM repcoord.subscribed_table WHERE target = 'routed'::regclass});
}

sub configure
{
	my ($setting) = @_;
	return $hub->sql("ALTER SYSTEM $setting; SELECT pg_reload_conf()");
}

$hub->eventually_returns('SELECT (SELECT count(*) FROM pg_replication_slots), (SELECT count(*) FROM pg_stat_replication)',
	'1|0', 'the hub has one slot, and no sender');

# These are decoded before they end, and mix rows for all with rows for one.
$hub->sql(
	q{INSERT INTO everyones SELECT n, noise(2) FROM generate_series(1, 20000) n;
	BEGIN;
	INSERT INTO routed SELECT n, 1 + n % 3, noise(2) FROM generate_series(1, 20000) n;
	SAVEPOINT undone; UPDATE routed SET v = 'undone'; DELETE FROM everyones; ROLLBACK TO undone;
	ALTER TABLE everyones ADD extra int; TRUNCATE routed;
	INSERT INTO routed SELECT n, 1 + n % 2, noise(2) FROM generate_series(1, 5000) n;
	UPDATE routed SET worker = 3 - worker WHERE id % 7 = 0;
	PREPARE TRANSACTION 'large'; COMMIT PREPARED 'large';
	BEGIN; DELETE FROM everyones; ROLLBACK}
);
are_level('large transactions');
$hub->eventually_returns('SELECT count(*) FROM repcoord.outbox', 0, 'what all have acknowledged leaves the outbox');

# Away.
my $copied = copied_at($w1);
$w1->sql('SELECT repcoord.pause()');
$w2->sql('INSERT INTO events (v) SELECT md5(n::text) FROM generate_series(1, 20000) n');
$hub->sql(q{UPDATE routed SET v = noise(2) WHERE worker = 2});
$hub->wait_until('count(*) = 20000 FROM events');
my $end = $hub->sql('SELECT pg_current_wal_lsn()');
ok(RepcoordTest::poll(sub { $hub->sql("CHECKPOINT; SELECT repcoord.mark_position() > '0/0' AND restart_lsn >= '$end' FROM pg_replication_slots") eq 't' }),
	'a worker that is away holds no WAL');
cmp_ok($hub->sql("$share 1"), '<', 5000, "nor any of the others' rows");

$hub->sql(q{UPDATE routed SET v = noise(2) WHERE worker = 1});
$hub->wait_until("($share 1) > 50000");
like($hub->sql('SELECT repcoord.metrics()'), qr/^repcoord_outbox_bytes\{node="w1"\} \d{5,}$/m, 'its own are kept, and counted');
$hub->sql(q{UPDATE everyones SET v = 'before the crash' WHERE id < 10});
crash_and_restart($server);
$hub->sql(q{UPDATE everyones SET v = v || ', and after' WHERE id < 10});
$w1->sql('SELECT repcoord.resume()');
are_level('after a crash of the hub');
is(copied_at($w1), $copied, 'with no new copy');

# Past the bound.
$hub->sql(q{CREATE TABLE gone (id int PRIMARY KEY); SELECT repcoord.distribute('gone')});
$hub->sync;
configure(q{SET repcoord.max_outbox_size = '1MB'});
$w1->sql('SELECT repcoord.pause()');
$hub->sql(q{UPDATE routed SET v = noise(16) WHERE worker = 1});
ok(RepcoordTest::poll(sub { $hub->sql($findings) =~ /^w1\|the outbox keeps \d+ kB/ }), 'half of the bound is reported');
$hub->sql(q{UPDATE routed SET v = noise(32) WHERE worker = 1; DELETE FROM everyones WHERE id % 2 = 0});
ok(RepcoordTest::poll(sub { $hub->sql($findings) =~ /^w1\|the hub no longer keeps/ }), 'and then that the worker is given up');
$hub->eventually_returns('SELECT count(*) FROM repcoord.outbox', 0, 'which frees its share');
$w1->sql(q{INSERT INTO events (v) VALUES ('meanwhile')});
$hub->sql(q{DELETE FROM routed WHERE id % 5 = 0; ALTER TABLE routed ADD later int DEFAULT 7; ALTER TABLE routed DROP later; DROP TABLE gone});
$copied = copied_at($w2);
$w1->sql('SELECT repcoord.resume()');
are_level('back from past the bound, with no call');
is(copied_at($w2), $copied, 'the other worker is not copied');
$hub->returns(q{SELECT count(*), count(*) FILTER (WHERE v = 'meanwhile') FROM events}, '20001|1', 'its own rows have all come');
$hub->returns('SELECT check_name, object FROM repcoord.health()', 'values_kept|public.gone on w1', 'a table that was dropped meanwhile is reported');
$w1->sql('DROP TABLE gone');

$hub->sql(q{UPDATE routed SET v = noise(64) WHERE worker = 2});
are_level('one transaction past the bound');
is(copied_at($w2), $copied, 'does not cost a connected worker its place');
configure('RESET repcoord.max_outbox_size');

my $feeds = q{FROM pg_stat_activity WHERE query LIKE 'CALL repcoord.feed%'};
$hub->sync->sql('SELECT pg_reload_conf()');
$hub->sync->eventually_returns("SELECT count(*), count(backend_xmin) $feeds", '2|0', 'no feed holds back vacuum, even after a reload');

# The dispatcher.
$hub->start_load(qq{\\set id random(1, 5000)\nUPDATE routed SET v = md5(v), worker = 3 - worker WHERE id = :id;\n});
for (1 .. 4)
{
	$hub->wait_until(q{count(pg_terminate_backend(pid)) = 1 FROM pg_stat_activity WHERE backend_type = 'repcoord dispatcher' AND query = 'dispatching'});
	$hub->sql('SELECT pg_sleep(0.4)');
}
$hub->stop_load;
are_level('a dispatcher that is ended under load');
$hub->eventually_returns('SELECT * FROM repcoord.health()', '', 'leaves nothing to report');

$_->sql('SELECT repcoord.pause()') for $w1, $w2;
$hub->sql(q{UPDATE everyones SET v = 'missed' WHERE id = 1});
$hub->sql(RepcoordTest::drop_slots_statement());
$_->sql('SELECT repcoord.resume()') for $w1, $w2;
$hub->reports("hub_to_$_", 'stopped', qr/slot "repcoord_outbox_\d+" on node "hub" is missing/, "a dropped slot stops $_") for qw(w1 w2);
$hub->sql('SELECT repcoord.rejoin()');
are_level('until rejoin()');

# Rights.
$hub->sql('CREATE ROLE reads_all LOGIN IN ROLE pg_read_all_data, repcoord_admin');
$w1->sql('SELECT repcoord.pause()');
$hub->sql(q{UPDATE everyones SET v = 'secret' WHERE id = 1});
$hub->wait_until('count(*) > 0 FROM repcoord.outbox');
$hub->returns('SET SESSION AUTHORIZATION reads_all; SELECT count(*) FROM repcoord.outbox', 0, 'the table shows no rows to a role that may read all');
$hub->refuses(
	q{SET SESSION AUTHORIZATION reads_all; CALL repcoord.feed('any', gen_random_uuid(), '0/1', '0/2', false)},
	[ qr/may not read the outbox/, qr/REPLICATION/ ],
	'nor does a feed'
);
$w1->sql('SELECT repcoord.resume()');

$hub->sql("SELECT repcoord.remove_worker('$_')") for qw(w1 w2);
$hub->eventually_returns(
	q{SELECT (SELECT count(*) FROM pg_replication_slots), (SELECT count(*) FROM repcoord.outbox),
		(SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'repcoord dispatcher')},
	'0|0|0', 'a hub with no worker keeps nothing'
);

done_testing();
