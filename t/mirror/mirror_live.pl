# Live views: what they skip, who may read them, and damaged files.  And exports.

use strict;
use warnings FATAL => 'all';

use JSON::PP;
use PostgreSQL::Test::Utils;
use RepcoordMirror qw(lake new_mirror has_no_warnings);
use RepcoordTest qw(start_server new_node);
use Test::More;

my $server = start_server('live');
my $node = new_node($server, 'app');

$node->sql(
	q{CREATE TABLE t (id int PRIMARY KEY, state text, at timestamptz, amount numeric(12, 2), ratio float8, note varchar);
	INSERT INTO t SELECT n, 'open', timestamptz '2024-01-01' + n * interval '1 s', n / 100.0, n FROM generate_series(1, 300000) n;
	CREATE TABLE small (id int PRIMARY KEY, v text);
	INSERT INTO small SELECT n, md5(n::text) FROM generate_series(1, 20) n;
	SELECT repcoord.publish_schema('lake', 'public')}
);
my $mirror = new_mirror($node, 'lake')->flush;

$node->sql(q{INSERT INTO t VALUES (400000, 'new', '2030-01-01', -1, 'NaN', 'b'), (400001, 'new', '2030-01-01', -1, 0, 'c')});
$mirror->flush;

sub scan_of
{
	my ($query) = @_;
	my $plan = decode_json($node->sql("EXPLAIN (ANALYZE, FORMAT JSON) $query"))->[0]{Plan};

	$plan = $plan->{Plans}[-1] until $plan->{'Node Type'} eq 'Foreign Scan';
	return $plan;
}

# Files read and skipped, then row groups read and skipped.  The first file has three.
for (
	[ 'id = 5', '1 1 1 2' ],
	[ '131072 < id AND id < 131074::bigint', '1 1 1 2' ],
	[ 'id <= 131073', '1 1 2 1' ],
	[ 'id >= 300000', '2 0 2 2' ],
	[ 'id IN (1, 299999, NULL)', '1 1 2 1' ],
	[ 'id = (SELECT 400000)', '1 1 1 0' ],
	[ q{state = 'new'}, '1 1 1 0' ],
	[ q{note > 'b'}, '1 1 1 0' ],
	[ 'note IS NOT NULL', '1 1 1 0' ],
	[ 'note IS NULL AND id < 3', '1 1 1 2' ],
	[ q{at > date '2029-01-01'}, '1 1 1 0' ],
	[ 'amount < 0', '1 1 1 0' ],
	[ 'ratio > 1e9', '1 1 1 0' ],
	[ 'id % 100000 = 0', '2 0 4 0' ])
{
	my ($condition, $expected) = @$_;
	my $scan = scan_of("SELECT id FROM lake_live.t WHERE $condition");

	is("@$scan{'Files Read', 'Files Skipped', 'Row Groups Read', 'Row Groups Skipped'}", $expected, "$condition skips what it can");
	$node->same_rows($node, [ map { "SELECT id FROM $_ WHERE $condition" } 't', 'lake_live.t' ], 'and no more');
}
is_deeply(scan_of(q{SELECT amount FROM lake_live.t WHERE id = 1})->{'Columns Read'}, [qw(id amount)], 'only the columns in use are read');

$node->sql(q{UPDATE t SET state = 'paid' WHERE id IN (5, 400000); DELETE FROM t WHERE id = 6});
$mirror->capture;
is(scan_of('TABLE lake_live.t LIMIT 1')->{'Unapplied Changes'}, 3, 'changes are captured and not applied');
$node->returns(q{SELECT id FROM lake_live.t WHERE state = 'new'}, 400001, 'a filter does not bring an updated row back');
$node->returns(q{SELECT id FROM lake_live.t WHERE state = 'open' AND id BETWEEN 4 AND 7}, '4, 7', 'nor a deleted one');
$node->returns(q{SELECT id FROM lake_live.t WHERE state = 'paid' ORDER BY id}, '5, 400000', 'and finds the new rows');
$node->returns(
	q{SELECT (SELECT state FROM lake_live.t WHERE id = n) FROM unnest('{4,5,6,400000}'::int[]) n},
	'open, paid, , paid', 'each rescan has its own filter'
);
$node->returns('SELECT count(*) FROM lake_live.t', 300001, 'a scan may need no column');

my $reader = $node->session;
$reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
$node->sql('DELETE FROM small WHERE id > 10');
$mirror->flush;
is($reader->query_safe('SELECT count(*) FROM lake_live.small'), 20, 'a live view keeps to its transaction\'s snapshot');
$reader->quit;

$mirror->alter(capture_interval => undef, apply_interval => undef)->flush;
$node->sql(q{INSERT INTO small VALUES (99, 'by the clock')});
$node->eventually_returns('SELECT v FROM lake_live.small WHERE id = 99', 'by the clock', 'with the defaults, a commit arrives unasked');
$mirror->alter(capture_interval => '1 hour', apply_interval => '1 hour')->flush;

#
# Privileges
#

$node->sql('CREATE ROLE analyst; GRANT USAGE ON SCHEMA lake_live TO analyst; GRANT SELECT ON small TO analyst');
$node->refuses('SET ROLE analyst; TABLE lake_live.small', [qr/permission denied/], 'a live view needs a grant of its own');
$node->sql('GRANT SELECT (id) ON lake_live.small TO analyst');
$node->returns('SET ROLE analyst; SELECT max(id) FROM lake_live.small', 99, 'which is all that it needs');
$node->refuses('SET ROLE analyst; SELECT v FROM lake_live.small', [qr/permission denied/], 'and may be for some columns');
$node->refuses(
	'SET ROLE analyst; CREATE FOREIGN TABLE pg_temp.mine (v text) SERVER repcoord_live',
	[qr/permission denied for foreign server/], 'nobody makes a live view for themselves'
);
$node->refuses('DELETE FROM lake_live.small', [qr/cannot delete from foreign table/], 'a live view is read-only');

#
# Damage
#

sub overwrite
{
	my ($path, $bytes) = @_;

	open my $file, '>:raw', $path or die "$path: $!";
	print {$file} $bytes;
	close $file or die "$path: $!";
	return;
}

$node->sql('DELETE FROM small WHERE id = 1');
$mirror->flush;
$node->sql(q{SELECT repcoord.export_query('lake', 'copy', 'TABLE small')});
my $layout = lake('layout', $mirror->target('small'));
my $list = $node->sql(q{SELECT DISTINCT target_list FROM repcoord.mirror_table_detail WHERE table_name = 'small'});
my $right = $node->sql('SELECT sum(id + hashtext(v)::bigint) FROM small');

$node->sql(
	q{CREATE FUNCTION outcome() RETURNS text LANGUAGE plpgsql AS $$ BEGIN
		RETURN (SELECT sum(id + hashtext(v)::bigint) FROM lake_live.small);
	EXCEPTION WHEN data_corrupted THEN RETURN 'damaged'; END $$}
);
$reader = $node->session;
for my $uri ($layout->{data}[0], $layout->{deletes}[0], $list)
{
	my $path = $uri =~ s{^file://}{}r;
	my $bytes = slurp_file($path);
	my %outcomes;

	for (my $at = 0; $at < length $bytes; $at += 23)
	{
		my $changed = $bytes;

		substr($changed, $at, 1) ^= "\x10";
		overwrite($path, $changed);
		$outcomes{ $reader->query_safe('SELECT outcome()') }++;
	}
	delete $outcomes{$right};
	is_deeply([ keys %outcomes ], ['damaged'], 'no changed bit of a file gives a wrong answer');

	overwrite($path, substr $bytes, 0, -9);
	$node->refuses('TABLE lake_live.small', [qr/file "\Q$uri\E" is damaged/], 'a file that is cut short is named');
	overwrite($path, $bytes);
}
$reader->quit;

unlink $layout->{data}[0] =~ s{^file://}{}r or die "unlink: $!";
$node->sql(q{UPDATE small SET v = 'x'});
$mirror->hurry->reports('retrying', qr/is missing.*resync_mirror/, 'a missing file holds the mirror, with the remedy');
$node->sql(q{SELECT repcoord.resync_mirror('lake', 'small')});
$mirror->follows('small', 'which works');

# Only our own tables can make the files miss a change.
$node->sql('BEGIN; DELETE FROM small WHERE id = 2; INSERT INTO small VALUES (100); COMMIT');
$mirror->capture;
$node->sql(
	q{BEGIN; SELECT repcoord.restart_mirror(id) FROM repcoord.mirror;
	UPDATE repcoord.mirror_table SET applied_sequence = applied_sequence + 1 WHERE table_name = 'small'; COMMIT;
	DELETE FROM small WHERE id = 100}
);
$mirror->capture;
$node->refuses('TABLE lake_live.small', [qr/do not match the changes/], 'a delete that finds no row is noticed');
$mirror->flush->holds('small', undef, 'and the table is copied again');

#
# Exports
#

$mirror->alter(file_retention => 0, keep_snapshots => 1);
$node->returns(
	q{SET timezone = 'Asia/Tokyo';
	SELECT repcoord.export_query('lake', 'Reports."By day"', $$SELECT at::date AS day, sum(amount) FROM t GROUP BY 1$$)},
	5, 'an export returns its number of rows'
);
$mirror->holds(
	[ 'reports', 'By day' ],
	q{SELECT (at AT TIME ZONE 'Asia/Tokyo')::date AS day, sum(amount) FROM t GROUP BY 1},
	'and runs under the caller\'s settings'
);
$node->sql(q{SELECT repcoord.export_query('lake', 'copy', 'SELECT 1 AS other WHERE false')});
$mirror->holds('copy', 'SELECT 1 AS other WHERE false', 'a second export replaces the first');
$node->sql(q{BEGIN; SELECT repcoord.export_query('lake', 'copy', 'TABLE small'); ROLLBACK});
$mirror->holds('copy', 'SELECT 1 AS other WHERE false', 'unless it is rolled back');

$mirror->has_only_needed_files('the files of both are removed');

for (
	[ 'small', 'SELECT 1', qr/already has a table public.small/ ],
	[ 'a.b.c', 'SELECT 1', qr/invalid table name/ ],
	[ 'e', 'SELECT 1, 2', qr/more than one column "\?column\?"/ ],
	[ 'e', 'SELECT', qr/no columns/ ],
	[ 'e', 'SELECT 1; SELECT 2', qr/one statement that returns rows/ ],
	[ 'e', 'DELETE FROM small', qr/one statement that returns rows/ ],
	[ 'e', q{SELECT date 'infinity' AS d}, qr/column "d" of table public.e holds an infinite date.*Cast the column/s ])
{
	my ($name, $query, $error) = @$_;
	$node->refuses("SELECT repcoord.export_query('lake', '$name', \$\$$query\$\$)", [$error], "$query as $name is refused");
}

has_no_warnings($server, qr/do not match the changes/);
done_testing();
