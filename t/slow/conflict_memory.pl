# Memory does not grow with the number of conflicts in a transaction.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node memory_kb);
use Test::More;

local $ENV{PG_TEST_TIMEOUT_DEFAULT} = 1800;

my $server = start_server('slow', conf => 'max_wal_size = 4GB');
my $source = new_node($server, 'source');
my $target = new_node($server, 'target');

my $rows = 5_000_000;

# Keeping as little as 32 bytes for each conflict would exceed this.
my $bound_kb = 150 * 1024;

$source->sql(
	q{CREATE TABLE t (id int PRIMARY KEY, v text);
	SELECT repcoord.publish('main', 't')}
);
$target->subscribe($source, 'main')->sync;

$_->sql("INSERT INTO t SELECT n, 'same' FROM generate_series(1, $rows) n")
  for $target, $source;
$target->sync;
$target->same_rows($source, 't', 'identical rows are skipped');

$target->sql('TRUNCATE t');
$source->sql('DELETE FROM t');
$target->sync;
$target->returns(
	'SELECT kind, count FROM repcoord.conflict_stats() ORDER BY 1',
	"delete_missing|$rows, insert_exists|$rows",
	'each conflict is counted once'
);

# The first collision ends a worker, and its successor meets all of the conflicts.
cmp_ok(memory_kb($target->apply_pid, 'VmHWM'),
	'<', $bound_kb, "the worker's memory is bounded");

done_testing();
