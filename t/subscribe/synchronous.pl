# A subscriber as a synchronous standby: a commit returns once it is durable there.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node);
use Test::More;

my $source =
  new_node(start_server('source', conf => 'logical_decoding_work_mem = 64kB'), 'source');
my $target = new_node(start_server('target', conf => "wal_writer_delay = '10s'"), 'target');

$source->sql(
	q{CREATE TABLE t (id int PRIMARY KEY);
	CREATE TABLE unpublished (id int);
	SELECT repcoord.publish('main', 't')}
);
$target->subscribe($source, 'main')->sync;
$source->sql(q{ALTER SYSTEM SET synchronous_standby_names = '*'; SELECT pg_reload_conf()});
$source->wait_until(q{sync_state = 'sync' FROM pg_stat_replication});

my $session = $source->session;
$session->query_safe("INSERT INTO t VALUES ($_)") for 1 .. 50;
$target->returns('SELECT count(*) FROM t', '50', 'a commit returns once it is applied');
$session->query_safe('INSERT INTO unpublished VALUES (1)');
is($session->query_safe('SELECT count(*) FROM unpublished'),
	'1', 'one that sends nothing returns too');

# The target could fetch the rows again, were the source not stopped first.
$session->query_safe('INSERT INTO t SELECT generate_series(51, 20000)');
$session->quit;
$source->server->stop('immediate');
RepcoordTest::crash_and_restart($target->server);
$target->returns('SELECT count(*) FROM t', '20000', 'a large one outlasts a crash of the target');

$source->server->start;
$target->sql('SELECT repcoord.pause()');
$source->wait_until('count(*) = 0 FROM pg_stat_replication');
$session = $source->session;
$session->query_until(qr/sent/, "\\echo sent\nINSERT INTO t VALUES (0);\n");
$source->eventually_returns(q{SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'},
	'1', 'a commit waits while the subscriber is paused');
$target->sql('SELECT repcoord.resume()');
$session->query_safe('SELECT');
$target->returns('SELECT count(*) FROM t', '20001', 'and until it has caught up');
$session->quit;

done_testing();
