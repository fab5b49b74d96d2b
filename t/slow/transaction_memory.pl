# Memory does not grow with the size of a transaction, or of a copied table.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node memory_kb);
use Test::More;

local $ENV{PG_TEST_TIMEOUT_DEFAULT} = 1800;

my $server = start_server('slow', conf => 'max_wal_size = 4GB');
my $source = new_node($server, 'source');
my $target = new_node($server, 'target');

# A tenth of the data, with room for shared buffers and logical_decoding_work_mem
my $bound_kb = 256 * 1024;

$source->sql(
	q{CREATE TABLE t (id int PRIMARY KEY, v text);
	SELECT repcoord.publish('main', 't')}
);
$target->subscribe($source, 'main')->sync;

my $worker = $target->apply_pid;
my $sender = $source->sender_pid;

# Rows of 1 kB, which are too short to be stored compressed
$source->sql(
	'INSERT INTO t SELECT n, repeat(md5(n::text), 32) FROM generate_series(1, 2500000) n'
);
$target->sync;
$target->same_rows($source, 't', 'a transaction of 2.5 GB arrives');
cmp_ok(memory_kb($worker, 'VmHWM'),
	'<', $bound_kb, "the worker's memory is bounded");
cmp_ok(memory_kb($sender, 'VmHWM'), '<', $bound_kb, "and so is the sender's");

$target->sql('SELECT repcoord.drop_node(); DROP TABLE t');
$target->sync;

my $late = new_node($server, 'late')->subscribe($source, 'main')->sync;
$late->same_rows($source, 't', 'a table of that size is copied');
cmp_ok(memory_kb($late->apply_pid, 'VmHWM'), '<', $bound_kb, 'in bounded memory');

done_testing();
