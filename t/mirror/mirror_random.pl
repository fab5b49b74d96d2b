# After a seeded run of writes, DDL and kills, the readers find PostgreSQL's rows.
#
# REPCOORD_SEEDS=1..50 runs more seeds.

use strict;
use warnings FATAL => 'all';

use RepcoordMirror qw(new_mirror has_no_warnings);
use RepcoordTest qw(start_server new_node crash_and_restart data_file);
use Test::More;

my ($first, $last) = ($ENV{REPCOORD_SEEDS} // '1..1') =~ /^(\d+)(?:\.\.(\d+))?$/
  or BAIL_OUT('REPCOORD_SEEDS takes a number, or a range such as 1..50');
my $server = start_server('random', conf => "logical_decoding_work_mem = '64kB'\nlog_statement = none");
my @tables = qw(every_type keyed keyless parts);
my ($node, $mirror, $next_id, $serial, @added);

sub pick
{
	my (@choices) = @_;
	return $choices[ rand @choices ];
}

sub some_rows
{
	my $modulus = pick(2, 5, 17, 101);
	return "id % $modulus = " . int rand $modulus;
}

sub insert
{
	my $count = pick(1, 3, 40, 400);
	my $ids = sprintf 'generate_series(%d, %d) n', $next_id + 1, $next_id += $count;

	return pick(
		"INSERT INTO keyed (id, n, large) SELECT n, 0, CASE WHEN n % 7 = 0 THEN repeat(md5(n::text), 100) END FROM $ids",
		"INSERT INTO keyless (id, n) SELECT n % 20, n % 3 FROM $ids",
		"INSERT INTO parts (id, n) SELECT n, 0 FROM $ids",
		"INSERT INTO archive (id, n) SELECT n, 0 FROM $ids",
		'CALL add_every_type(' . (($next_id += 7) - 6) . ')'
	);
}

sub change
{
	my $table = pick(qw(keyed keyed keyless parts));
	my $rows = some_rows();
	my $column = pick(grep { $_->[0] eq $table } @added);

	return pick(
		("UPDATE $table SET n = n + 1 WHERE $rows") x 2,
		"DELETE FROM $table WHERE $rows",
		"UPDATE $table SET id = -id WHERE $rows",
		"UPDATE keyed SET large = repeat(md5(n::text), 100) WHERE $rows",
		"UPDATE archive SET n = n + 1 WHERE $rows",
		"WITH gone AS (DELETE FROM archive WHERE $rows RETURNING id, n) INSERT INTO archived TABLE gone",
		"UPDATE every_type SET touched = id WHERE $rows",
		"DELETE FROM every_type WHERE $rows",
		"INSERT INTO keyed (id, n) SELECT id, 0 FROM parts WHERE $rows AND id NOT IN (SELECT -id FROM keyed) ON CONFLICT (id) DO UPDATE SET n = 0",
		$column ? "UPDATE $table SET $column->[1] = id % 1000 WHERE $rows" : ()
	);
}

sub ddl
{
	my $table = pick(@tables);
	my $name = 'c' . ++$serial;
	my $at = int rand @added;
	my $choice = @added ? rand : 0;

	return "SELECT repcoord.publish('lake', 'archive', 'id > -$serial', operations => '{insert,update}')"
	  if rand() < 0.1;
	if ($choice < 0.35)
	{
		push @added, [ $table, $name ];
		return "ALTER TABLE $table ADD $name " . pick('int', 'int', 'real', 'numeric(8, 1)', 'int DEFAULT 7', 'int DEFAULT random() * 99');
	}

	my ($of, $column) = @{ $added[$at] };
	return "ALTER TABLE $of ALTER $column DROP DEFAULT, ALTER $column TYPE "
	  . pick('bigint', 'float8', 'numeric(30, 1)', "int USING $column / 2")
	  if $choice < 0.6;
	return "ALTER TABLE $of RENAME $column TO " . ($added[$at][1] = $name) if $choice < 0.75;
	return 'TRUNCATE ' . pick(qw(keyed keyless parts parts_low)) if $choice < 0.85;
	splice @added, $at, 1;
	return "ALTER TABLE $of DROP $column";
}

sub transaction
{
	my @statements = map {
		my $dice = rand;
		$dice < 0.35 ? insert() : $dice < 0.85 ? change() : $dice < 0.93 ? ddl() : 'SAVEPOINT s; ' . change() . '; ROLLBACK TO s'
	} 0 .. rand 4;

	return join '; ', 'BEGIN', @statements, 'COMMIT;';
}

sub check
{
	my ($name) = @_;

	$node->sql(sprintf 'CALL add_every_type(%d); INSERT INTO keyed (id) VALUES (%1$d); INSERT INTO keyless (id) VALUES (1);'
		  . 'INSERT INTO parts (id) VALUES (%1$d)', ($next_id += 7) - 6);
	$mirror->follows($_, "$name: $_") for @tables;
	is(($mirror->consume($_))[0], $node->rows("SELECT id, n FROM $_ ORDER BY id"), "$name: the manual's consumer of $_") for qw(keyed parts);
	$mirror->holds('archive', 'TABLE archive UNION ALL TABLE archived', "$name: archive");
	return;
}

for my $seed ($first .. $last // $first)
{
	srand $seed;
	($next_id, $serial, @added) = (0, 0);
	$node = new_node($server, "seed$seed");
	$node->sql(
		data_file('every_type.sql') . q{
		CREATE TABLE keyed (id int PRIMARY KEY, n int, large text);
		ALTER TABLE keyed ALTER large SET STORAGE EXTERNAL;
		CREATE TABLE keyless (id int, n int);
		CREATE TABLE parts (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
		CREATE TABLE parts_low PARTITION OF parts FOR VALUES FROM (MINVALUE) TO (0);
		CREATE TABLE parts_high PARTITION OF parts DEFAULT;
		CREATE TABLE archive (id int PRIMARY KEY, n int); CREATE TABLE archived (LIKE archive);
		SELECT repcoord.publish('lake', 'archive', operations => '{insert,update}');
		SELECT repcoord.publish('lake', t::regclass) FROM unnest('{every_type,keyed,keyless,parts}'::text[]) t}
	);
	$mirror = new_mirror(
		$node, 'lake',
		capture_interval => pick('5 ms', '30 ms'),
		apply_interval => pick('20 ms', '200 ms', '1 hour'),
		max_deleted_share => pick(0, 0.3, 1),
		merge_memory => pick('64 kB', '64 MB'),
		log_retention => pick('2 s', '1 day'),
		file_size => pick('8 kB', '128 MB')
	);

	# What leaves the archive before its first copy is nobody's.
	$mirror->flush;

	for my $round (1 .. 60)
	{
		$node->sql(join "\n", map { transaction() } 1 .. 3);
		$node->sql(q{SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = 'repcoord mirror'}) if rand() < 0.2;
		$mirror->capture if rand() < 0.3;
		$mirror->consume(pick(qw(keyed parts))) if rand() < 0.5;
		crash_and_restart($server) if $round == 20;
		check("seed $seed, round $round") if $round % 30 == 0;
	}

	# Crash recovery would warn as it replayed the drop.
	$server->safe_psql('postgres', "DROP DATABASE seed$seed; CHECKPOINT");
}

# A change that does not find its row is mended by a copy, with a warning.
has_no_warnings($server);
done_testing();
