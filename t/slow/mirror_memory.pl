# A mirror's memory does not grow with a transaction, a value, or the number of tables.

use strict;
use warnings FATAL => 'all';

use RepcoordMirror qw(new_mirror has_no_warnings);
use RepcoordTest qw(start_server new_node memory_kb);
use Test::More;

my $server = start_server('large', conf => 'max_wal_size = 4GB');
my $node = new_node($server, 'app');

$node->sql(
	q{CREATE TABLE t (id int PRIMARY KEY, n int, v text); ALTER TABLE t ALTER v SET STORAGE EXTERNAL;
	SELECT format('CREATE TABLE wide_%s (id int PRIMARY KEY, v text)', n) FROM generate_series(1, 100) n \gexec
	SELECT repcoord.publish_schema('lake', 'public')}
);
my $mirror = new_mirror($node, 'lake')->flush;

for (
	[ 'three million inserts', 't', 'INSERT INTO t SELECT n, 0 FROM generate_series(1, 3000000) n' ],
	[ 'three million updates', 't', 'UPDATE t SET n = id' ],
	[ '600 MB of large values', 't', 'TRUNCATE t; INSERT INTO t SELECT n, 0, repeat(md5(n::text), 600) FROM generate_series(1, 32000) n' ],
	[ 'updates that leave those alone', 't', 'UPDATE t SET n = 1' ],
	[
		'600 MB in a hundred tables', 'wide_50',
		q{BEGIN; SELECT format('INSERT INTO wide_%s SELECT n, repeat(md5(n::text), 32) FROM generate_series(1, 6000) n', n)
		FROM generate_series(1, 100) n \gexec
		COMMIT}
	])
{
	my ($what, $table, $sql) = @$_;

	$node->sql($sql);
	$mirror->flush;
	$node->same_rows($node, [ $table, "lake_live.$table" ], "$what arrive");
	cmp_ok(memory_kb($mirror->pid, 'VmHWM'), '<', 512 * 1024, 'in bounded memory');
	note 'peak: ' . memory_kb($mirror->pid, 'VmHWM') . ' kB';
}
$node->returns('SELECT max(copies) FROM repcoord.mirror_tables', 1, 'all by stream');

has_no_warnings($server);
done_testing();
