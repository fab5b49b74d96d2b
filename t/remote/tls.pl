# Copies, streams and a fleet over TLS, with the server's name verified.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RepcoordRoles qw(start_guarded_server set_hba admin_database login);
use RepcoordTest qw(data_file literal);
use Test::More;

my $dir = PostgreSQL::Test::Utils::tempdir();

# Each is its own authority.
sub make_certificate
{
	my ($name, $subject, @more) = @_;

	system_or_bail(qw(openssl req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1),
		'-subj', "/CN=$subject", '-keyout', "$dir/$name.key", '-out', "$dir/$name.crt", @more);
	chmod 0600, "$dir/$name.key" or die "could not protect $name.key: $!";
	return;
}
make_certificate($_, '127.0.0.1', '-addext', 'subjectAltName=IP:127.0.0.1') for qw(server stranger);
make_certificate('client', 'courier');

# The server has a client certificate of its own, as one in a fleet that uses them would.
my $server = do {
	local @ENV{qw(PGSSLCERT PGSSLKEY)} = ("$dir/client.crt", "$dir/client.key");
	start_guarded_server(
		'tls', conf => "listen_addresses = '127.0.0.1'
		ssl = on
		ssl_cert_file = '$dir/server.crt'
		ssl_key_file = '$dir/server.key'
		ssl_ca_file = '$dir/client.crt'"
	);
};
set_hba(
	$server,
	'hostssl all courier 127.0.0.1/32 scram-sha-256 clientcert=verify-full',
	'hostssl all all 127.0.0.1/32 scram-sha-256'
);

my $tls = "host=127.0.0.1 sslmode=verify-full sslrootcert=$dir/server.crt channel_binding=require";
my %root = map { $_ => admin_database($server, $_) } qw(hub w1 reports);
my ($hub, $w1, $reports) = map { login($root{$_}, 'ops', $tls) } qw(hub w1 reports);

$_->create_node for $hub, $reports;
$hub->sql(data_file('metering.sql') . q{SELECT repcoord.publish('plans', 'plans'), } . $w1->add_worker_call);
$hub->sync;
$w1->same_rows($hub, 'prices', 'a worker is set up and copied');
$w1->sql('INSERT INTO usage_events (customer_id, quantity) VALUES (1, 5)');
$hub->sql('UPDATE prices SET cents = cents + 1');
$hub->sync;
$w1->same_rows($hub, 'prices', 'the hub streams to it');
$hub->same_rows($w1, 'usage_events', 'and it to the hub');
$root{hub}->eventually_returns(q{SELECT count(*), bool_and(ssl) FROM pg_stat_activity JOIN pg_stat_ssl USING (pid) WHERE application_name ~ '_to_'},
	'2|t', 'both over TLS');

my %faults = (
	'another authority' => [ "sslrootcert=$dir/stranger.crt", qr/certificate verify failed/ ],
	'another name' => [ 'host=elsewhere.invalid hostaddr=127.0.0.1', qr/does not match host name/ ],
	'no TLS' => [ 'sslmode=disable channel_binding=disable', qr/no pg_hba.conf entry/ ],
	'a wrong password' => [ 'password=wrong', qr/password authentication failed/ ]
);
$reports->refuses('SELECT ' . login($hub, 'ops', "$tls $faults{$_}[0]")->subscribe_call('plans'), [ $faults{$_}[1] ], "$_ is refused")
  for sort keys %faults;

$hub->sql(sprintf q{SELECT repcoord.set_dsn('w1', %s, check_dsn => false)}, literal($w1->dsn . " sslrootcert=$dir/stranger.crt"));
$hub->reports('w1_to_hub', 'retrying', qr/certificate verify failed/, 'a stream verifies at each connection');

$root{hub}->sql(q{CREATE ROLE courier LOGIN REPLICATION PASSWORD 'courier-secret'; GRANT SELECT ON plans TO courier});
my $courier = login($hub, 'courier', $tls);
$reports->refuses('SELECT ' . $courier->subscribe_call('plans'),
	[qr/requires a valid client certificate/], 'the server\'s own certificate is not lent to an administrator');
$root{reports}->subscribe($courier, 'plans')->sync->same_rows($hub, 'plans', 'though it serves a superuser');

done_testing();
