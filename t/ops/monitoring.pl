# metrics(), topology(), pg_stat_activity, and what pg_monitor sees.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PostgreSQL::Test::Utils;
use RepcoordTest qw(start_server new_metering_hub literal);
use Test::More;

my $server = start_server('server');
my $hub = new_metering_hub($server, 'hub');
my $w1 = $hub->new_worker($server, 'w1');
my $odd = $hub->new_worker($server, 'w2');
my $promtool = $ENV{REPCOORD_PROMTOOL};
my $monitor = 'SET SESSION AUTHORIZATION watcher; ';

$hub->sql(q{SELECT repcoord.remove_worker('w2')});
$hub->sync->sql(sprintf 'SELECT repcoord.add_worker(%s, %s)', literal(q{a "b" \ #2}), literal($odd->dsn));
$hub->sql('CREATE ROLE watcher IN ROLE pg_monitor; CREATE ROLE plain');
$hub->sync;

$w1->sql('SET session_replication_role = replica; DELETE FROM prices');
$hub->sql('DELETE FROM prices');
$hub->sync;

my $metrics = $hub->sql('SELECT repcoord.metrics()');
like($metrics, qr/^repcoord_stream_state\{source="w1",state="streaming",subscription="w1_to_hub",target="hub"\} 1$/m,
	'metrics has the state of each stream');
like($metrics, qr/^repcoord_stream_lag_seconds\{source="a \\"b\\" \\\\ #2",.*\} \d/m, 'with labels escaped');
like($metrics, qr/^repcoord_health_problems\{check="drift_conflicts",severity="warning"\} 1$/m, 'and the problems');
like($w1->sql('SELECT repcoord.metrics()'), qr/^repcoord_conflicts_total\{kind="delete_missing",.*\} 3$/m, 'and the conflicts');

SKIP:
{
	skip 'promtool is not installed', 4 unless $promtool;
	my $rules = "$ENV{TESTDIR}/monitoring/alerts.yml";
	my @unknown = grep { $metrics !~ /^# TYPE $_ /m } slurp_file($rules) =~ /expr: (\w+)/g;

	is("@unknown", '', 'the alert rules use metrics that exist');
	for my $node ($hub, $w1)
	{
		my $text = $node->sql('SELECT repcoord.metrics()') . "\n";
		ok(IPC::Run::run([ $promtool, 'check', 'metrics' ], '<', \$text), 'promtool accepts the metrics of ' . $node->name);
	}
	command_ok([ $promtool, 'check', 'rules', $rules ], 'and the alert rules');
}

$odd->sql('SELECT repcoord.pause()');
my $expected = <<'MERMAID';
graph LR
    n1["hub (hub)"]
    n2["a #34;b#34; \ #35;2 (worker)"]
    n3["w1 (worker)"]
    n2 -->|"lag 0 s"| n1
    n1 -.->|"paused, lag 0 s"| n2
    n1 -->|"lag 0 s"| n3
    n3 -->|"lag 0 s"| n1
MERMAID
is($hub->sql('SELECT repcoord.topology()') =~ s/lag \d+\.\d/lag 0/gr =~ s/\n*$/\n/r, $expected, 'topology draws the fleet');

my $named = $server->pg_version->major >= 17;
$hub->eventually_returns(
	q{SELECT backend_type, application_name, wait_event FROM pg_stat_activity
	WHERE backend_type LIKE 'repcoord%' AND (datname = 'w1' OR datname IS NULL) ORDER BY 1},
	$named
	? 'repcoord apply|hub_to_w1|RepcoordReceive, repcoord coordinator||RepcoordIdle, repcoord launcher||RepcoordIdle'
	: 'repcoord apply|hub_to_w1|Extension, repcoord coordinator||Extension, repcoord launcher||Extension',
	'workers have names and wait events'
);

# One stream is held by a row, and one cannot connect.
$hub->sql(q{SELECT repcoord.set_conflict_policy('usage_events', 'error', 'apply_error');
	ALTER TABLE usage_events_w1 ADD CHECK (id <> 424242)});
$hub->sql(sprintf q{SELECT repcoord.set_dsn(%s, %s, false)}, literal(q{a "b" \ #2}),
	literal($server->connstr('secret_place') . ' password=hunter2'));
$w1->sql('INSERT INTO usage_events OVERRIDING SYSTEM VALUE VALUES (424242, 1, 1, 1)');
$hub->reports('w1_to_hub', 'retrying', qr/424242/, 'a superuser sees the key that holds a stream');
$hub->wait_until(q{bool_or(reason ~ 'secret_place') FROM repcoord.status});

my $seen = $hub->sql(
	$monitor . q{TABLE repcoord.status; TABLE repcoord.tables; TABLE repcoord.nodes; TABLE repcoord.leftovers;
	TABLE repcoord.id_ranges; SELECT * FROM repcoord.health(); SELECT * FROM repcoord.conflict_stats();
	SELECT repcoord.metrics(), repcoord.topology()}
);
like($seen, qr/^error\|stream_retrying\|w1_to_hub\|.*a superuser can see/m, 'pg_monitor sees that it is held');
unlike($seen, qr/424242|secret_place|hunter2/, 'but no row data and no DSN');
$hub->refuses($monitor . $_, [qr/permission denied/], "pg_monitor may not: $_")
  for 'TABLE repcoord.conflicts', 'TABLE repcoord.connection', 'SELECT repcoord.streams()', 'SELECT repcoord.rejoin()';
$hub->refuses("SET SESSION AUTHORIZATION plain; $_", [qr/permission denied/], "other roles may not: $_")
  for 'TABLE repcoord.status', 'SELECT repcoord.health()';

done_testing();
