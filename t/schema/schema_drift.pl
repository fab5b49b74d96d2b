# DDL that moves or reveals data without a row in the WAL.
use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node);
use Test::More;

my $server = start_server('main');
my $hub = new_node($server, 'hub');

$hub->sql(
	q{CREATE TABLE prices (id int PRIMARY KEY, amount numeric, cost int,
		margin int GENERATED ALWAYS AS (cost * 2) STORED);
	INSERT INTO prices VALUES (1, 1.25, 7);
	CREATE TABLE readings (day int PRIMARY KEY) PARTITION BY RANGE (day);
	CREATE TABLE readings_1 PARTITION OF readings FOR VALUES FROM (0) TO (10);
	SELECT repcoord.distribute('prices', exclude_columns => '{cost}');
	SELECT repcoord.collect('readings')}
);
my $worker = $hub->new_worker($server, 'w1');
$hub->sync;

$hub->sql('ALTER TABLE prices ALTER amount TYPE numeric USING amount * 100');
$hub->sync;
$worker->returns('TABLE prices', '1|125.00', 'the values of a rewrite arrive');

$hub->refuses(
	'ALTER TABLE prices ALTER margin DROP EXPRESSION',
	[ qr/"margin"/, qr/exclude_columns/ ],
	'a column computed from a hidden one does not come out'
);
$hub->accepts(
	q{SELECT repcoord.distribute('prices', exclude_columns => '{cost,margin}');
	ALTER TABLE prices ALTER margin DROP EXPRESSION},
	'and may lose its expression once it is excluded'
);

$hub->sql('CREATE TABLE readings_2 PARTITION OF readings FOR VALUES FROM (10) TO (20)');
$hub->sync;
$worker->accepts('INSERT INTO readings VALUES (15)',
	'a new partition of a collected table reaches the worker');
$hub->sync;
$hub->returns('TABLE readings_2', '15', 'and its rows reach the hub');

# The sender answers queries about the table before it decodes the older row.
$hub->sql(q{CREATE TABLE notes (id int PRIMARY KEY, v text); SELECT repcoord.publish('notes', 'notes')});
my $reader = new_node($server, 'reader')->subscribe($hub, 'notes', 'ddl => false')->sync;
$reader->sql('SELECT repcoord.pause()');
$hub->sql(q{INSERT INTO notes VALUES (1, 'kept'); ALTER TABLE notes DROP v});
$reader->sql('SELECT repcoord.resume()');
$reader->sync->returns('TABLE notes', '1|kept', 'a row is decoded under the definition of its time');

# Our own tables are in such a publication too, and must stay writable.
$hub->sql('CREATE PUBLICATION everything FOR ALL TABLES');
$hub->returns(
	q{SELECT relname FROM pg_class c
	WHERE relnamespace = 'repcoord'::regnamespace AND relkind = 'r' AND relpersistence = 'p' AND relreplident = 'd'
		AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary) ORDER BY 1},
	'configuration_lock, wal_note',
	'only tables that no statement changes lack a replica identity'
);
$hub->accepts(q{SELECT repcoord.remove_worker('w1')}, 'a core publication of all tables is no obstacle');

done_testing();
