# Tables and partitions that come to a running fleet do not hold up its streams.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node);
use Test::More;

my $server = start_server('fleet');
my $hub = new_node($server, 'hub');

$hub->sql(
	q{CREATE TABLE events (id serial PRIMARY KEY);
	CREATE TABLE invoices (id int PRIMARY KEY, event int REFERENCES events ON DELETE CASCADE);
	SELECT repcoord.collect('events'), repcoord.distribute('invoices');

	CREATE TABLE house (name text);
	CREATE TABLE names (id int PRIMARY KEY, v house);
	CREATE TABLE clicks (id int PRIMARY KEY, node varchar(2))}
);
my $worker = $hub->new_worker($server, 'east');
$hub->sync;

$worker->accepts(
	'INSERT INTO events DEFAULT VALUES; DELETE FROM events; TRUNCATE events',
	"a foreign key of the hub's table is no obstacle to the worker's own"
);

$hub->refuses(
	q{SELECT repcoord.distribute('names')},
	[ qr/node "east"/, qr/house/ ],
	'a table that the worker cannot create'
);
$hub->refuses(
	q{SELECT repcoord.collect('clicks', 'node')},
	[ qr/"node"/, qr/too short/, qr/east/ ],
	"a node column that cannot hold the worker's name"
);
$hub->sync;
$hub->returns('SELECT count(*) FROM events', '1', 'the streams go on');

$worker->sql('CREATE TABLE house (name text)');
$server->safe_psql('postgres', 'ALTER DATABASE east ALLOW_CONNECTIONS false');
$hub->accepts(
	q{INSERT INTO names VALUES (1, ROW('one')); SELECT repcoord.distribute('names')},
	'a worker that is away does not stand in the way');
$server->safe_psql('postgres', 'ALTER DATABASE east ALLOW_CONNECTIONS true');
$hub->sync;
$worker->same_rows($hub, 'names', 'and gets the table when it is back');

# A sequence outlasts the rollback of a trial.
$worker->sql(
	q{CREATE SEQUENCE creations;
	CREATE FUNCTION count_creation() RETURNS event_trigger LANGUAGE plpgsql AS $$BEGIN PERFORM nextval('public.creations'); END$$;
	CREATE EVENT TRIGGER count_creation ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION count_creation()}
);
$hub->sql(join ';', 'BEGIN', (map { "CREATE TABLE t_$_ (id int PRIMARY KEY); SELECT repcoord.$_('t_$_')" } qw(distribute collect share)),
	'ROLLBACK');
$worker->returns('SELECT last_value FROM creations', '3', 'each call tries its own table, and not the whole fleet');

# Tools that roll partitions make each as a table, and attach it while it is empty.
$hub->sql(
	q{CREATE TABLE readings (day int) PARTITION BY RANGE (day);
	CREATE TABLE readings_1 PARTITION OF readings FOR VALUES FROM (0) TO (10);
	SELECT repcoord.collect('readings')}
);
$hub->sync;
$worker->sql('INSERT INTO readings VALUES (1)');
$hub->sync;
$hub->sql(
	q{CREATE TABLE readings_2 (LIKE readings);
	ALTER TABLE readings ATTACH PARTITION readings_2 FOR VALUES FROM (10) TO (20)}
);
$hub->sync;
$worker->sql('INSERT INTO readings VALUES (11)');
$hub->sync;
$hub->returns('TABLE readings ORDER BY 1',
	'1, 11', 'an empty partition asks for no new copy, which a table without a key could not have');

$hub->sql(
	q{CREATE TABLE rates (id int PRIMARY KEY) PARTITION BY RANGE (id);
	SELECT repcoord.distribute('rates')}
);
$hub->sync;
$hub->sql(
	q{CREATE TABLE rates_1 (LIKE rates); INSERT INTO rates_1 VALUES (1);
	ALTER TABLE rates ATTACH PARTITION rates_1 FOR VALUES FROM (0) TO (10)}
);
$hub->sync;
$worker->same_rows($hub, 'rates', 'a partition with rows brings them');

done_testing();
