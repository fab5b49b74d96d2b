# A value that Iceberg has no form for holds only what it must, until its row is corrected.

use strict;
use warnings FATAL => 'all';

use RepcoordMirror qw(lake new_mirror has_no_warnings);
use RepcoordTest qw(start_server new_node);
use Test::More;

my $server = start_server('holds');
my $node = new_node($server, 'app');

$node->sql(
	q{CREATE TABLE t (id int PRIMARY KEY, n int, due date, grid int[]); ALTER TABLE t ALTER grid SET STORAGE EXTERNAL;
	CREATE TABLE days (day date PRIMARY KEY, n int); CREATE TABLE keyless (due date); CREATE TABLE other (id int PRIMARY KEY);
	CREATE TABLE archive (id int PRIMARY KEY, due date);
	INSERT INTO t VALUES (1, 0); INSERT INTO days VALUES ('2024-01-01'); INSERT INTO keyless VALUES (NULL);
	SELECT repcoord.publish('lake', t) FROM unnest('{t,days,keyless,other}'::regclass[]) t;
	SELECT repcoord.publish('lake', 'archive', operations => '{insert,update}')}
);
my $mirror = new_mirror($node, 'lake')->flush;

sub is_held
{
	my ($statement, $column) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$node->sql($statement);
	return $node->refuses(q{CALL repcoord.flush_mirror('lake')}, [qr/is stopped: column "$column" .*Correct the row/s], "held after $statement");
}

sub goes_on
{
	my ($statement, $table, $query) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$node->sql($statement);
	$mirror->follows($table, "it goes on after $statement", $query);
	return $node->returns(q{SELECT * FROM repcoord.mirror_health()}, '', 'and is healthy');
}

goes_on(q{INSERT INTO t VALUES (2, 0, 'infinity'); UPDATE t SET due = '2030-01-01' WHERE id = 2}, 't');
is(lake('rows', $mirror->changes('t'), [qw(_op id)]), 'partial insert|2, update|2', 'the log says which change lacks a value');
$node->returns(q{SELECT key->>'id', value, status FROM repcoord.mirror_rejects}, '2|infinity|corrected', 'and that is recorded');

my $target = $mirror->target('t');
is_held(q{UPDATE t SET due = 'infinity' WHERE id = 1; INSERT INTO other VALUES (1); INSERT INTO t VALUES (3, 3)}, 'due');
$mirror->capture->kill_worker;
$node->returns('SELECT (SELECT count(*) FROM lake_live.other), sum(n) FROM lake_live.t', '1|3', 'the other live views and columns are fresh');
$node->refuses("SET repcoord.live_view_max_lag = -1; SELECT due FROM lake_live.t", [qr/lacks a value of column "due"/], 'that column is refused');
is($mirror->target('t'), $target, 'and no target has the null');
is_held(q{SELECT repcoord.clear_mirror_rejects('lake'); UPDATE t SET id = 4 WHERE id = 1}, 'due');
goes_on('DELETE FROM t WHERE id = 4', 't');

is_held(q{UPDATE t SET grid = array_fill(1, '{50,50}') WHERE id = 2}, 'grid');
is_held('UPDATE t SET id = 5 WHERE id = 2', 'grid');
goes_on('UPDATE t SET grid = NULL', 't');
is_held(q{UPDATE t SET due = 'infinity'}, 'due');
goes_on('TRUNCATE t; INSERT INTO t VALUES (1)', 't');
is_held(q{UPDATE t SET due = 'infinity'}, 'due');
goes_on('ALTER TABLE t DROP due', 't');

is_held(q{INSERT INTO days VALUES ('infinity'), ('-infinity')}, 'day');
$node->refuses('SELECT count(*) FROM lake_live.days', [qr/lacks a value of column "day"/], 'a live view that lacks a row is refused');
is_held(q{UPDATE days SET n = 1; DELETE FROM days WHERE day = 'infinity'}, 'day');
goes_on(q{UPDATE days SET day = '1900-01-01' WHERE day = '-infinity'}, 'days');

is_held(q{INSERT INTO keyless VALUES ('infinity'), ('infinity')}, 'due');
is_held(q{DELETE FROM keyless WHERE ctid = (SELECT min(ctid) FROM keyless WHERE due = 'infinity')}, 'due');
goes_on(q{UPDATE keyless SET due = '2030-01-01' WHERE due = 'infinity'}, 'keyless');
$node->returns('SELECT max(copies) FROM repcoord.mirror_tables', 1, 'none of that has cost a copy');

is_held(q{CREATE TABLE loaded AS SELECT 1 AS id, date 'infinity' AS due; ALTER TABLE loaded ADD PRIMARY KEY (id); SELECT repcoord.publish('lake', 'loaded')}, 'due');
goes_on('UPDATE loaded SET due = NULL', 'loaded');
is_held(q{ALTER TABLE loaded ADD until date DEFAULT 'infinity'}, 'until');
goes_on('UPDATE loaded SET until = NULL', 'loaded');

is_held(q{INSERT INTO archive VALUES (1, 'infinity'), (2, NULL); DELETE FROM archive WHERE id = 2}, 'due');
is_held(q{SELECT repcoord.publish('lake', 'archive', 'id > 0', operations => '{insert,update}')}, 'due');
goes_on('UPDATE archive SET due = NULL', 'archive', 'SELECT generate_series(1, 2) AS id, NULL::date AS due');

# Both the stream and a copy meet this row.
my $holder = $node->session;
$node->sql(q{SELECT repcoord.publish('lake', 'archive', 'id > -1', operations => '{insert,update}'); INSERT INTO archive VALUES (3, NULL)});
$holder->query_safe('BEGIN; LOCK archive');
$mirror->hurry->reports('copying', qr/locked/, 'a copy waits');
$holder->query_safe(q{SET synchronous_commit = off; UPDATE archive SET due = 'infinity' WHERE id = 3; COMMIT});
$holder->quit;
$mirror->reports('stopped', qr/column "due"/, 'and is held');
goes_on('UPDATE archive SET due = NULL', 'archive', 'SELECT generate_series(1, 3) AS id, NULL::date AS due');

is_held(q{CREATE TABLE reals (id real PRIMARY KEY, due date); SELECT repcoord.publish('lake', 'reals'); INSERT INTO reals VALUES (0.1, 'infinity')}, 'due');
goes_on('ALTER TABLE reals ALTER id TYPE float8; UPDATE reals SET due = NULL', 'reals');

has_no_warnings($server);
done_testing();
