# Row filters and column lists decide what a subscriber has.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node literal);
use Test::More;

my $server = start_server('filters');
my $source = new_node($server, 'source');
my $target = new_node($server, 'target');

sub is_filtered
{
	my ($table, $filter, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$target->sync;
	return $target->same_rows($source,
		[ "SELECT * FROM $table WHERE $filter", $table ], $name);
}

sub set_filter
{
	my ($table, $filter) = @_;
	return $source->sql(
		sprintf q{SELECT repcoord.publish('main', '%s', row_filter => %s)},
		$table, literal($filter));
}

my $north = q{region = 'north'};
$source->sql(
	q{CREATE TABLE t (id int PRIMARY KEY, region text, v text);
	INSERT INTO t SELECT n, (ARRAY['north', 'south', NULL])[1 + n % 3], 'copied'
	FROM generate_series(1, 9000) n;
	CREATE TABLE listed (id int PRIMARY KEY, a text, b text, c text);
	INSERT INTO listed VALUES (1, 'a', 'b', 'c');
	SELECT repcoord.publish('main', 'listed', columns => '{c,id}')}
);
set_filter('t', $north);

# ANALYZE keeps invalidating what the sender has cached about the table.
$source->start_load('ANALYZE t;');
$target->subscribe($source, 'main');
is_filtered('t', $north, 'the filter holds in a copy beside ANALYZE');
is($source->stop_load, 2, 'which ran throughout');

# A filter on a column outside the key
my @changes = (
	[   'inserts are filtered',
		q{INSERT INTO t VALUES (-1, 'north', 'x'), (-2, 'south', 'x'), (-3, NULL, 'x')}
	],
	[ 'rows are updated inside it', q{UPDATE t SET v = 'y' WHERE id < 30} ],
	[ 'rows enter', q{UPDATE t SET region = 'north' WHERE id IN (1, 2)} ],
	[   'rows leave',
		q{UPDATE t SET region = 'south' WHERE id = 3;
		UPDATE t SET region = NULL WHERE id = 6}
	],
	[   'rows change their key as they enter and leave',
		q{UPDATE t SET id = id + 10000,
			region = CASE region WHEN 'north' THEN 'south' ELSE 'north' END
		WHERE id BETWEEN 10 AND 20}
	],
	[ 'rows are deleted', 'DELETE FROM t WHERE id BETWEEN 30 AND 8000' ]
);
for my $change (@changes)
{
	$source->sql($change->[1]);
	is_filtered('t', $north, $change->[0]);
}
$target->returns('SELECT count(*) FROM repcoord.conflict_stats()',
	'0', 'none of which is a conflict');

$source->sql(
	q{INSERT INTO listed VALUES (2, 'a', 'b', 'c'); UPDATE listed SET a = 'A', c = 'C'}
);
$target->sync;
$target->returns(
	'SELECT to_jsonb(listed) FROM listed ORDER BY id',
	'{"c": "C", "id": 1}, {"c": "C", "id": 2}',
	'only listed columns are made and filled'
);

set_filter('t', 'region IS NOT NULL');
is_filtered('t', 'region IS NOT NULL', 'rows arrive when a filter is widened');
set_filter('t', q{region = 'south'});
is_filtered('t', q{region = 'south'}, 'and leave when it is narrowed');

# A filter that raises an error would do so at the same place in the WAL for ever.
my $division = qr/division by zero|filter/;
$source->sql(
	q{CREATE TABLE ratios (id int PRIMARY KEY, v text);
	INSERT INTO ratios SELECT n, 'copied' FROM generate_series(1, 60) n}
);
set_filter('ratios', '100/id > 1');
is_filtered('ratios', 'id <= 50', 'a table published later is copied');

$source->sql(
	q{INSERT INTO ratios VALUES (0, 'zero');
	UPDATE ratios SET v = 'while broken' WHERE id = 1;
	DELETE FROM ratios WHERE id = 2;
	INSERT INTO listed (id) VALUES (3)}
);
$target->reports('main', 'retrying', $division, "a filter's error is reported");
$target->eventually_returns('SELECT count(*) FROM listed',
	'3', 'later changes to other tables still arrive');
set_filter('ratios', 'id <= 50');
is_filtered('ratios', 'id <= 50', 'the table is level once the rule is mended');

$source->sql('DELETE FROM ratios WHERE id = 0');
set_filter('ratios', '100/id > 1');
$target->sync;
$source->sql(q{INSERT INTO ratios VALUES (2, 'beside zero'), (0, 'zero')});
$target->reports('main', 'retrying', $division, 'the error is reported again');
$source->sql('DELETE FROM ratios WHERE id = 0');
is_filtered('ratios', 'id <= 50', 'the table is level once the row is gone');

# One table in two sets.  It has no key, so that a row sent twice would show.
$source->sql(
	q{CREATE TABLE twice (n int);
	INSERT INTO twice SELECT generate_series(1, 12);
	SELECT repcoord.publish('evens', 'twice', row_filter => 'n % 2 = 0');
	SELECT repcoord.publish('thirds', 'twice', row_filter => 'n % 3 = 0')}
);
my $dsn = literal($source->dsn);
my $either = 'n % 2 = 0 OR n % 3 = 0';
$target->sql("SELECT repcoord.subscribe('both', $dsn, '{evens,thirds}')");
is_filtered('twice', $either, "two sets' filters are ORed in the copy");
$source->sql(
	q{INSERT INTO twice SELECT generate_series(13, 24); UPDATE twice SET n = n + 1}
);
is_filtered('twice', $either, 'and in the stream, each change arriving once');

done_testing();
