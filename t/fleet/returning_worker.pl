# A database that joins a fleet with tables of its own, or comes back to one.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_database new_node);
use Test::More;

my $server = start_server('fleet');
my $hub = new_node($server, 'hub');

$hub->sql(
	q{CREATE TABLE customers (id int PRIMARY KEY, worker_id int, name text);
	CREATE TABLE notices (v text);
	CREATE TABLE events (id serial PRIMARY KEY, worker_id int, n int);
	CREATE TABLE clicks (worker_id int, n int);
	INSERT INTO customers VALUES (1, 1, 'moves'), (2, 1, 'changes'), (3, 1, 'stays');
	INSERT INTO notices VALUES ('once');
	SELECT repcoord.distribute('customers', route_by => 'worker_id'),
		repcoord.distribute('notices'),
		repcoord.collect('events', 'worker_id'), repcoord.collect('clicks', 'worker_id')}
);
my $worker = $hub->new_worker($server, 'w1');
$hub->sync;
$worker->sql('INSERT INTO events (n) VALUES (1); INSERT INTO clicks (n) VALUES (1)');
$hub->sync;

$hub->refuses(
	q{BEGIN; SELECT repcoord.unmanage('notices'); SELECT repcoord.remove_worker('w1')},
	[ qr/cannot drain worker "w1"/, qr/transaction of its own/ ],
	'a drain does not wait for a change that its own transaction has made'
);

$hub->sql(q{SELECT repcoord.remove_worker('w1')});
$hub->sync;
$hub->sql(
	q{UPDATE customers SET worker_id = 2 WHERE id = 1;
	UPDATE customers SET name = 'changed' WHERE id = 2}
);
$worker->sql('INSERT INTO events (n) VALUES (2)');

my $add_again = 'SELECT ' . $worker->add_worker_call(1);
$hub->refuses(
	$add_again,
	[ qr/clicks/, qr/doubling/, qr/primary key/ ],
	'rows without a key are not collected a second time'
);
$worker->sql('TRUNCATE clicks');
$hub->sql($add_again);
$hub->sync;
$hub->returns('SELECT n FROM clicks', '1', 'the hub keeps those that it has');
$hub->returns('SELECT n FROM events ORDER BY 1', '1, 2', 'rows with a key are merged');
$worker->returns('SELECT id, name FROM customers ORDER BY 1',
	'2|changed, 3|stays', "the worker makes up for the hub's changes");
$worker->returns('TABLE notices', 'once', 'and has a row without a key once');

my $other = new_database($server, 'w2');
my %unfit = (
	'n bigint' => qr/"n".*bigint here and type integer there/,
	'n int, extra text' => qr/"extra".*does not exist there/
);
for my $columns (sort keys %unfit)
{
	$other->sql("DROP TABLE IF EXISTS clicks; CREATE TABLE clicks (worker_id int, $columns)");
	$hub->refuses('SELECT ' . $other->add_worker_call,
		[ $unfit{$columns} ], "the hub could not take the rows of a table with $columns");
}

my $archive = new_node($server, 'archive');
$hub->sql(q{SELECT repcoord.publish('notices', 'notices')});
$archive->sql(q{CREATE TABLE notices (v text); INSERT INTO notices VALUES ('once')});
$archive->subscribe($hub, 'notices')->sync;
$archive->returns('TABLE notices', 'once', 'a new subscriber pairs the rows without a key that it has already');

done_testing();
