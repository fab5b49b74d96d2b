# A DSN's password is in no view, message, log line or dump.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RepcoordTest qw(start_server new_database literal);
use Test::More;

my $password = 'Sw0rdf1sh';

my @servers = map { start_server($_, conf => 'log_statement = none') } qw(near far);
my ($near, $far) = @servers;
for my $server (@servers)
{
	my $hba = $server->data_dir . '/pg_hba.conf';

	$server->safe_psql('postgres',
		"CREATE ROLE courier SUPERUSER LOGIN PASSWORD '$password'; CREATE ROLE visitor"
	);
	unlink $hba or die "could not remove $hba: $!";
	append_to_file($hba, "local all courier scram-sha-256\nlocal all all trust\n");
	$server->reload;
}

# The server logs the text of a statement that fails, which is no fault of ours,
# so the DSN is passed through a setting.
sub call_with
{
	my ($dsn, $call) = @_;
	return sprintf 'SET test.dsn = %s; SELECT repcoord.%s', literal($dsn),
	  $call =~ s/DSN/current_setting('test.dsn')/r;
}

sub secret_dsn
{
	my ($database) = @_;
	return $database->dsn . " user=courier password=$password";
}

my $hub = new_database($near, 'hub');
my $worker = new_database($far, 'worker');
my $peer = new_database($far, 'peer');
my $said = '';

$said .=
  $_->messages('CREATE EXTENSION repcoord; '
	  . call_with(secret_dsn($_), sprintf "create_node('%s', DSN)", $_->name))
  for $hub, $peer;

# Calls that fail.  libpq's own complaints quote the text that it cannot parse.
my $host = $far->host;
my $closed_port = PostgreSQL::Test::Cluster::get_free_port();
my %bad_dsns = (
	'a closed port' => "host=$host port=$closed_port password=$password",
	'a closed port in a URI' =>
	  "postgresql://courier:$password\@/peer?host=$host&port=$closed_port",
	'a wrong password' => secret_dsn($peer) . 'x',
	'an unquoted space' => "host=$host password=open $password",
	'a bad escape in a URI' =>
	  "postgresql://courier:$password%zz\@/peer?host=$host",
	'a broken URI' => "postgresql://courier:$password\@[/peer?host=$host"
);
for my $what (sort keys %bad_dsns)
{
	for my $call (q{subscribe('s', DSN, '{main}')}, q{add_worker('w', DSN)})
	{
		my (undef, undef, $messages) = $hub->attempt(
			"\\set SHOW_CONTEXT always\n" . call_with($bad_dsns{$what}, $call));

		like($messages, qr/ERROR: .*(?:connect|DSN)/is, "$what fails $call");
		unlike($messages, qr/$password/, 'without the password');
	}
}

# Calls that work, and streams that fail later
$peer->sql(
	q{CREATE TABLE theirs AS SELECT 1 AS id; SELECT repcoord.publish('main', 'theirs')}
);
$hub->sql(
	q{CREATE TABLE ours AS SELECT 1 AS id; SELECT repcoord.distribute('ours')});
$said .= $hub->messages(
	join ';',
	call_with(secret_dsn($peer), q{subscribe('main', DSN, '{main}')}),
	call_with(secret_dsn($worker), q{add_worker('worker', DSN)}),
	'CALL repcoord.wait_for_sync()'
);
$hub->same_rows($peer, 'theirs', 'a subscription logs in by password');
$worker->same_rows($hub, 'ours', 'and so does a worker');

sub all_views
{
	my ($node) = @_;
	return $node->sql(
		q{SELECT 'TABLE ' || oid::regclass FROM pg_class
		WHERE relnamespace = 'repcoord'::regnamespace AND relkind = 'v' \gexec
		SELECT application_name, query FROM pg_stat_activity}
	);
}

for my $node ($hub, $worker)
{
	my $name = $node->name;
	my ($dump) = run_command([ 'pg_dump', $node->dsn ]);

	unlike(all_views($node), qr/$password/, "$name: not in a view");
	like($dump, qr/CREATE TABLE public\.ours/, "$name: can be dumped");
	unlike($dump, qr/$password/, "$name: not in the dump");
	unlike(
		$node->sql(
			q{SELECT 'TABLE ' || oid::regclass FROM pg_class
			WHERE relnamespace = 'repcoord'::regnamespace AND relkind = 'r'
				AND has_any_column_privilege('visitor', oid, 'SELECT') \gexec}
		),
		qr/$password/,
		"$name: not in a table that others may read"
	);
}

$far->stop;
$hub->reports($_, 'retrying', qr/\S/, "$_ meets a closed port")
  for qw(main worker_to_hub);
unlike(all_views($hub), qr/$password/, 'status then has no password');

$said .= ($hub->attempt(q{CALL repcoord.wait_for_sync('200 ms')}))[2];
unlike($said, qr/$password/, 'nor has any notice, or a timeout');
unlike(slurp_file($_->logfile), qr/$password/, 'nor the log of ' . $_->name)
  for @servers;

done_testing();
