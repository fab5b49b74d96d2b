# Declaring a rule on a table that an application is using.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node);
use Test::More;

my $server = start_server('live');
my $source = new_node($server, 'source');

$source->sql(
	q{CREATE TABLE accounts (id int PRIMARY KEY, zone int, balance int);
	INSERT INTO accounts VALUES (1, 1, 10);
	CREATE TABLE logs (id int PRIMARY KEY);
	CREATE TABLE logs_old () INHERITS (logs)}
);

# Raising the identity waits for a transaction that has read, and then writes.
my $application = $source->session;
$application->query_safe('BEGIN; SELECT FROM accounts');

my $publisher = $source->session;
$publisher->query_until(qr/begun/,
	"\\echo begun\nSELECT repcoord.publish('main', 'accounts', 'zone = 1');\n");
$source->wait_until(
	q{count(*) > 0 FROM pg_locks WHERE relation = 'accounts'::regclass AND NOT granted});

$application->query_safe('UPDATE accounts SET balance = 20; COMMIT');
$publisher->query_safe('SELECT 1');
$_->quit for $application, $publisher;
$source->returns(
	q{SELECT balance, relreplident FROM accounts, pg_class WHERE relname = 'accounts'},
	'20|f', 'neither the write nor the rule is lost to a deadlock'
);

like(
	$source->messages("SELECT repcoord.$_"),
	qr/WARNING: .*inherit.*logs_old/,
	"$_ names the rows that it leaves out"
) for q{publish('main', 'logs')}, q{collect('logs')};

done_testing();
