# pgbench's tables stay equal although each server is killed under load.
#
# pgbench_history has no key, so a transaction applied twice or never shows.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server crash_and_restart new_node);
use Test::More;

my ($source_server, $target_server) =
  map { start_server($_, conf => 'log_statement = none') } qw(source target);
my $source = new_node($source_server, 'source');
my $target = new_node($target_server, 'target');

sub wait_for_transactions
{
	my ($node) = @_;
	my $so_far = $node->sql('SELECT count(*) FROM pgbench_history');

	return $node->wait_until("count(*) > $so_far + 200 FROM pgbench_history");
}

$source_server->command_ok(
	[ 'pgbench', '--initialize', '--quiet', '--foreign-keys', $source->dsn ],
	'pgbench makes its tables');
$source->sql(q{SELECT repcoord.publish_schema('bench', 'public')});

$source->start_load;
wait_for_transactions($source);
$target->subscribe($source, 'bench')->sync;
wait_for_transactions($target);

crash_and_restart($target_server);
wait_for_transactions($target);

$source->returns(
	q{SELECT count(*) FROM pg_stat_activity WHERE application_name = 'load'},
	'2', 'pgbench has met no error');
crash_and_restart($source_server);
$source->stop_load;
$source->start_load;
wait_for_transactions($target);
is($source->stop_load, 2, "nor has it since the source's restart");

$target->sync;
$target->same_rows($source, "pgbench_$_", "pgbench_$_ is equal")
  for qw(accounts branches tellers history);
$target->returns(
	'SELECT kind, count FROM repcoord.conflict_stats()',
	'',
	'nothing was taken for a conflict after the crashes'
);

# A crash in the middle of a copy
$source->sql(
	q{CREATE SCHEMA later;
	CREATE TABLE later.t AS SELECT generate_series(1, 20000) AS n;
	SELECT repcoord.publish('later', 'later.t')}
);
$target->sql('CREATE SCHEMA later; CREATE TABLE later.t (n int)');
$target->close_gate('later.t' => 'NEW.n = 10000');
$target->subscribe($source, 'later');
$target->wait_at_gate;
$source->sql('INSERT INTO later.t VALUES (0)');
crash_and_restart($target_server);
$target->open_gate;
$target->sync;
$target->same_rows($source, 'later.t', 'a copy cut short by a crash is finished');
$source->eventually_returns('SELECT count(*) FROM pg_replication_slots',
	'2', 'and leaves no spare slot');

done_testing();
