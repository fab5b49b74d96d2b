# A large fleet's status and health(), which come from reports.
use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_metering_hub);
use Test::More;

my $server = start_server('hub', conf => "repcoord.report_interval = '1h'");
my $servers = start_server('workers');
my $apart = start_server('apart');
my $hub = new_metering_hub($server, 'hub');
my @workers = ((map { $hub->new_worker($servers, "w$_") } 1 .. 8), $hub->new_worker($apart, 'w9'));
my $w1 = $workers[0];

my $states = 'SELECT state, count(*) FROM repcoord.status GROUP BY 1 ORDER BY 1';
my $health = 'SELECT check_name, object FROM repcoord.health()';

$hub->sync;
$hub->returns($health, '', 'after a sync, a sound fleet has no problem');
$hub->returns($states, 'streaming|18', 'and every stream is shown');
$hub->sql(q{CREATE TABLE busy AS SELECT generate_series(1, 10000); INSERT INTO plans VALUES (3, 'new')});
$hub->eventually_returns(q{SELECT bool_and(lag = '0') FROM repcoord.status}, 't', 'with no lag, though the reports are older');

# With nine new sessions, this would take as long as the silence.
kill 'STOP', $servers->{_pid};
my (undef, $rows) = $hub->attempt("SET statement_timeout = '1900ms'; $states; $health; SELECT repcoord.metrics() ~ 'stream_state'");
kill 'CONT', $servers->{_pid};
is($rows, "streaming|18\nt", 'no worker is asked during a call');

$w1->close_gate(plans => 'true');
my $before = $hub->sql(q{SELECT clock_timestamp(); INSERT INTO plans VALUES (4, 'late')});
$w1->wait_at_gate;
$hub->eventually_returns("SET repcoord.max_lag = '500ms'; $health", 'stream_lagging|hub_to_w1', 'the hub sees for itself that a worker lags');
$hub->returns("SELECT lag < clock_timestamp() - '$before' FROM repcoord.status WHERE target = 'w1'", 't', 'by no more than the age of the commit');
$w1->open_gate;

$apart->stop;
$hub->eventually_returns($health, 'stream_retrying|hub_to_w9, stream_retrying|w9_to_hub, worker_unreachable|w9', 'or is down');
$hub->sql(q{INSERT INTO customers VALUES (7, 'elsewhere', 1, 1)});
$hub->eventually_returns(q{SELECT lag FROM repcoord.status WHERE target = 'w9'}, '00:00:00', 'it has no lag while nothing waits for it');
$hub->sql(q{INSERT INTO customers VALUES (8, 'waiting', 1, 9); ALTER SYSTEM SET repcoord.report_interval = '1s'; SELECT pg_reload_conf()});
$hub->wait_until(q{last_error IS NOT NULL FROM repcoord.status WHERE target = 'w9'});
$hub->eventually_returns(q{SELECT lag > '0' FROM repcoord.status WHERE target = 'w9'}, 't', 'and has one once something does, though it cannot report');
$hub->sql(q{ALTER SYSTEM SET repcoord.report_interval = '1h'; SELECT pg_reload_conf()});
$apart->start;
$hub->eventually_returns($states, 'streaming|18', 'or is back');

$hub->sync;
$w1->sql('SELECT repcoord.pause()');
$hub->eventually_returns($health, 'report_pending|w1', 'a report that no longer fits is not passed off as current');
$hub->sql(q{ALTER SYSTEM SET repcoord.report_interval = '10s'; SELECT pg_reload_conf()});
$hub->eventually_returns($health, 'stream_paused|hub_to_w1', 'and is soon renewed');
$w1->sql('SELECT repcoord.resume()');

$hub->sql(q{ALTER SYSTEM SET repcoord.report_interval = '1h'; SELECT pg_reload_conf()});
$w1->sql('SET repcoord.replicate_ddl = off; ALTER TABLE prices RENAME cents TO price');
like($hub->sync->sql($health), qr/^schema_drift\|public.prices on w1$/m, 'what only a worker knows shows after a sync');
$w1->sql('SET repcoord.replicate_ddl = off; ALTER TABLE prices RENAME price TO cents');
$hub->sql(q{ALTER SYSTEM SET repcoord.report_interval = '4s'; SELECT pg_reload_conf()});
$hub->eventually_returns($health, '', 'and without one, in time');

$hub->sql('CREATE ROLE watcher IN ROLE pg_monitor, pg_read_all_data');
$hub->returns("SET SESSION AUTHORIZATION watcher; BEGIN READ ONLY; $states; SELECT count(*) FROM repcoord.worker_report",
	'streaming|18, 0', 'a monitor reads the status, and not the reports themselves');

done_testing();
