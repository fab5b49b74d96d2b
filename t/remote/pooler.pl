# A DSN that leads to a pooler which drops the request for replication is refused at the call.

use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PostgreSQL::Test::Utils;
use RepcoordTest qw(start_server new_database new_node literal);
use Test::More;

plan skip_all => 'pgbouncer is not at hand' if !$ENV{REPCOORD_PGBOUNCER};

my $server = start_server('pooled');
my ($hub, $target) = map { new_node($server, $_) } qw(hub target);
my $worker = new_database($server, 'w1');
my $folder = PostgreSQL::Test::Utils::tempdir_short();
my ($host, $port, $user) = ($server->host, $server->port, $hub->sql('SELECT current_user'));

append_to_file("$folder/users", qq{"$user" ""\n});
append_to_file(
	"$folder/pgbouncer.ini", <<~"INI");
	[databases]
	* = host=$host port=$port
	[pgbouncer]
	unix_socket_dir = $folder
	listen_port = $port
	auth_type = trust
	auth_file = $folder/users
	pool_mode = transaction
	ignore_startup_parameters = replication
	INI

my $pooler = IPC::Run::start([ $ENV{REPCOORD_PGBOUNCER}, "$folder/pgbouncer.ini" ], '<', \undef, '>&', "$folder/log");

END
{
	local $? = 0;
	$pooler->kill_kill if $pooler;
}
RepcoordTest::poll(sub { -S "$folder/.s.PGSQL.$port" }) or die slurp_file("$folder/log");

my ($to_hub, $to_worker) = map { "host=$folder port=$port dbname=$_" } qw(hub w1);
my $refusal = [ qr/leads to a pooler/, qr/direct connection/ ];

$hub->sql(q{CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1); SELECT repcoord.publish('s', 't'), repcoord.distribute('t')});
$target->refuses("SELECT repcoord.subscribe('s', '$to_hub', '{s}')", $refusal, 'subscribe');
$hub->refuses("SELECT repcoord.add_worker('w1', '$to_worker')", $refusal, 'add_worker');
$hub->refuses("SELECT repcoord.create_node('hub', '$to_hub')", $refusal, 'create_node');
is($server->safe_psql('hub', 'SHOW search_path', connstr => $to_hub), '"$user", public', "the pool's sessions keep their settings");

$hub->sql("SELECT repcoord.create_node('hub', '$to_hub', check_dsn => false)");
$hub->refuses('SELECT ' . $worker->add_worker_call, $refusal, "add_worker, if it is the hub's own DSN");

$target->subscribe($hub, 's')->sync;
$target->refuses("SELECT repcoord.set_dsn('hub', '$to_hub')", $refusal, 'set_dsn');
$target->sql("SELECT repcoord.set_dsn('hub', '$to_hub', check_dsn => false)");
$target->reports('s', 'retrying', 'leads to a pooler', 'a stream whose DSN was not checked says the same');

$hub->sql('INSERT INTO t VALUES (2)');
$target->sql("SELECT repcoord.set_dsn('hub', ${\ literal($hub->dsn) })");
$target->sync->same_rows($hub, 't', 'and goes on with a direct one');

done_testing();
