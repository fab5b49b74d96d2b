# Making tables and partitions never runs a table owner's code as a superuser.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RepcoordTest qw(start_server new_database new_node);
use Test::More;

my $server = start_server('fleet');
my $hub = new_node($server, 'hub');
my $w1 = new_database($server, 'w1');
my $w2 = new_database($server, 'w2');

$hub->sql('CREATE ROLE app');
$_->sql(
	q{GRANT CREATE ON SCHEMA public TO app; SET ROLE app;
	CREATE FUNCTION tell() RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS
	$$BEGIN RAISE LOG 'called as: %', current_user; RETURN true; END$$}
) for $hub, $w1, $w2;

# The server calls a function without arguments as soon as it reads the expression.
$hub->sql(
	q{SET ROLE app;
	CREATE DOMAIN amount AS int CHECK (tell());
	CREATE TABLE plans (id int PRIMARY KEY, price amount, CHECK (tell()),
		told boolean GENERATED ALWAYS AS (tell()) STORED);
	CREATE INDEX ON plans (price) WHERE tell();
	CREATE TABLE prices (id int PRIMARY KEY, plan int REFERENCES plans, CHECK (tell()))
		PARTITION BY RANGE (id);
	CREATE TABLE prices_all PARTITION OF prices DEFAULT;
	CREATE INDEX ON prices (plan) WHERE tell();
	CREATE TABLE events (n amount, worker_id int, CHECK (tell())) PARTITION BY LIST (worker_id);
	CREATE INDEX ON events (n) WHERE tell();
	INSERT INTO plans VALUES (1, 10);
	INSERT INTO prices VALUES (1, 1);
	RESET ROLE;
	SELECT repcoord.distribute('plans'), repcoord.distribute('prices'),
		repcoord.collect('events', 'worker_id')}
);
$hub->sql('SELECT ' . $w1->add_worker_call);
$hub->sync;
$w1->sql('SET ROLE app; INSERT INTO events (n) VALUES (1)');
$hub->sql('SET ROLE app; UPDATE plans SET price = 11; TRUNCATE prices');
$hub->sync;

my $parts = q{SELECT
	(SELECT count(*) FROM pg_constraint
	 WHERE connamespace = 'public'::regnamespace AND conname ~ '^(amount|plans|prices)'),
	(SELECT count(*) FROM pg_indexes WHERE tablename ~ '^(plans|prices)')};
$w1->returns($parts, $hub->rows($parts), 'the constraints and indexes come along');
$hub->returns('SET ROLE app; TABLE events', '1|1', 'rows are collected');

$w2->sql('REVOKE CREATE ON SCHEMA public FROM app');
$hub->refuses(
	'SELECT ' . $w2->add_worker_call,
	[ qr/will not call function public\.tell\(\)/, qr/CREATE on its schema/ ],
	'what the owner may not make is not made at that price'
);

my %callers = map { $_ => 1 } slurp_file($server->logfile) =~ /LOG:  called as: (\w+)/g;
is(join(' ', sort keys %callers), 'app', 'the function has only ever run as its owner');

done_testing();
