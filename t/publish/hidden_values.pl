# A row or column that a rule excludes is in no byte that leaves the hub.
#
# The nodes reach each other through a proxy that records all traffic.

use strict;
use warnings FATAL => 'all';

use IO::Select;
use IO::Socket::UNIX;
use POSIX ();
use PostgreSQL::Test::Utils;
use RepcoordTest qw(start_server new_database literal);
use Test::More;

my $server = start_server('fleet', conf => 'repcoord.compression = off');
my $socket_dir = PostgreSQL::Test::Utils::tempdir_short();
my $recordings = PostgreSQL::Test::Utils::tempdir();

# Runs the code in a child, which must skip the END blocks that stop servers.
sub spawn
{
	my ($code) = @_;
	my $pid = fork // die "could not fork: $!";

	return $pid if $pid;
	eval { $code->(); 1 } or print STDERR $@;
	return POSIX::_exit(0);
}

# Each direction has a file of its own, so that no value is split.
sub relay
{
	my ($client) = @_;
	my $backend =
	  IO::Socket::UNIX->new(Peer => $server->host . '/.s.PGSQL.' . $server->port)
	  or die "could not reach the server: $!";
	my $select = IO::Select->new($client, $backend);

	while (my ($from) = $select->can_read)
	{
		my $to = $from == $client ? $backend : $client;

		sysread($from, my $bytes, 65536) or last;
		append_to_file("$recordings/$$." . fileno($from), $bytes);
		print {$to} $bytes or last;
	}
	return;
}

my $listener = IO::Socket::UNIX->new(
	Local => "$socket_dir/.s.PGSQL." . $server->port,
	Listen => 20
) or die "could not listen: $!";
my $proxy = spawn(
	sub {
		while (my $client = $listener->accept)
		{
			spawn(sub { relay($client) });
			close $client;
		}
	}
);

END { kill 'KILL', $proxy if $proxy; }

sub proxied_dsn
{
	my ($database) = @_;
	return sprintf 'host=%s port=%d dbname=%s', $socket_dir, $server->port,
	  $database->name;
}

# Which of the marked values have crossed the wire so far.
sub values_sent
{
	my %seen = map { $_ => 1 }
	  map { slurp_file($_) =~ /<((?:public|secret) [a-z ]+)>/g }
	  glob "$recordings/*";
	return [ sort keys %seen ];
}

my $hub = new_database($server, 'hub');
my ($w1, $w2) = map { new_database($server, $_) } qw(w1 w2);

$hub->create_node(proxied_dsn($hub));
$hub->sql(
	q{CREATE TABLE customers (id int PRIMARY KEY, worker_id int, name text,
		contract text, notes text DEFAULT '<secret default>', dossier text,
		CHECK (notes <> '<secret constraint>'));
	ALTER TABLE customers ALTER contract SET STORAGE EXTERNAL,
		ALTER dossier SET STORAGE EXTERNAL;
	INSERT INTO customers VALUES
		(1, 1, '<public copied>', repeat('<public contract>', 1000),
			'<secret copied>', repeat('<secret dossier>', 1000)),
		(2, 9, '<secret row copied>', NULL, NULL, NULL);
	SELECT repcoord.distribute('customers', route_by => 'worker_id',
		exclude_columns => '{notes,dossier}')}
);
$hub->sql(sprintf 'SELECT repcoord.add_worker(%s, %s)',
	literal($_->name), literal(proxied_dsn($_)))
  for $w1, $w2;
$hub->sync;
is_deeply(
	values_sent(),
	[ 'public contract', 'public copied' ],
	'the set-up and the copy carry only published values'
);

# The identity is FULL here, so the WAL has the hidden values of old rows too.
$hub->sql(
	q{UPDATE customers SET worker_id = 2 WHERE id = 1;
	INSERT INTO customers VALUES
		(3, 1, '<public streamed>', NULL, '<secret inserted>', NULL),
		(4, 9, '<secret row inserted>', NULL, NULL, NULL),
		(5, 9, '<secret row before entering>', NULL, NULL, NULL),
		(6, 1, 'leaves', NULL, NULL, NULL);
	UPDATE customers SET notes = '<secret updated>' WHERE id = 3;
	UPDATE customers SET worker_id = 2, name = 'enters' WHERE id = 5;
	UPDATE customers SET worker_id = 9, name = '<secret row after leaving>'
		WHERE id = 6;
	DELETE FROM customers WHERE id IN (2, 3)}
);
$hub->sync;
$w1->returns('SELECT count(*) FROM customers',
	'0', 'a moved customer is gone from the first worker');
$w2->same_rows(
	$hub,
	[   'SELECT id, worker_id, name, contract FROM customers WHERE worker_id = 2',
		'customers'
	],
	'and whole on the second, with its unchanged large value'
);
is_deeply(
	values_sent(),
	[ 'public contract', 'public copied', 'public streamed' ],
	'the stream carries only published values'
);

done_testing();
