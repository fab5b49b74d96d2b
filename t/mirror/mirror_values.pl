# Every value reaches the lake exactly, or the mirror says that it cannot.

use strict;
use warnings FATAL => 'all';

use RepcoordMirror qw(lake new_mirror has_no_warnings);
use RepcoordTest qw(start_server new_node data_file);
use Test::More;

my $server = start_server('values');
my $node = new_node($server, 'app');

$node->sql(data_file('every_type.sql'));
$node->returns(
	q{SELECT typname FROM pg_type
	WHERE oid < 10000 AND typtype IN ('b', 'r', 'm') AND typarray <> 0 AND typname <> 'gtsvector'
		AND oid NOT IN (SELECT type::regtype FROM sample)},
	'', 'the samples have every built-in type that can be entered'
);
$node->sql(
	q{ALTER DATABASE app SET datestyle = 'SQL, DMY'; ALTER DATABASE app SET intervalstyle = sql_standard;
	ALTER DATABASE app SET timezone = 'Asia/Kolkata'; ALTER DATABASE app SET extra_float_digits = -3;
	CALL add_every_type(1); SELECT repcoord.publish('lake', 'every_type')}
);

my $mirror = new_mirror($node, 'lake');
$mirror->follows('every_type', 'every type, by copy');

my %expected = (id => 'int', touched => 'int');
for (split /\n/, $node->sql('SELECT type, iceberg FROM sample'))
{
	my ($type, $iceberg) = split /\|/;
	$expected{$type} = $iceberg;
	$expected{"$type array"} = $iceberg =~ /^list/ ? 'list<string>' : "list<$iceberg>";
}
is_deeply(lake('schema', $mirror->target('every_type')), \%expected, 'each as its Iceberg type');

$node->sql('CALL add_every_type(11); UPDATE every_type SET touched = 1 WHERE id % 2 = 0');
$mirror->follows('every_type', 'every type, by stream');

$node->sql('ALTER TABLE every_type REPLICA IDENTITY FULL, DROP CONSTRAINT every_type_pkey');
$mirror->flush;
$node->sql('UPDATE every_type SET touched = 2; DELETE FROM every_type WHERE id > 14');
$mirror->follows('every_type', 'every type, as part of the key');
is($mirror->copies('every_type'), 2, 'which finds each row');

$node->sql(q{SELECT repcoord.export_query('lake', 'exported', 'TABLE every_type')});
$mirror->holds('exported', 'TABLE every_type', 'every type, by export');

# Readers skip files by their bounds, so those must be right too.
$node->sql(q{CREATE TABLE bounds AS SELECT 'a' || repeat('日', 40) || n AS word, -n / 100.0::numeric(5, 2) AS n,
		(-n / 100.0)::numeric(25, 2) AS wide FROM generate_series(1, 200) n;
	SELECT repcoord.publish('lake', 'bounds')});
$mirror->flush;
is(lake('rows', $mirror->target('bounds'), ['wide'], 'wide <= -1.99'), '-2.00, -1.99', 'a reader finds the lowest decimal');
is(lake('rows', $mirror->target('bounds'), ['wide'], "word = 'a" . "\x{65e5}" x 40 . "99'"),
	'-0.99', 'and the highest of long strings');

#
# What Iceberg has no form for
#

my @odd = (
	[ 'date', 'infinity', 'an infinite date' ],
	[ 'timestamptz', '-infinity', 'an infinite timestamp' ],
	[ 'timestamp', '294276-01-01 00:00:00', 'a timestamp that is too late' ],
	[ 'time', '24:00:00', 'the time 24:00' ],
	[ 'numeric(5,1)', 'NaN', 'NaN' ],
	[ 'int[]', '{{1,2},{3,4}}', 'an array of several dimensions' ],
	[ 'int[]', '[0:1]={1,2}', 'an array whose subscripts do not start at 1' ],
	[ 'date[]', '{2024-01-01,infinity}', 'an infinite date' ]
);
$node->sql(
	sprintf q{CREATE TABLE odd (id int PRIMARY KEY, %s); SELECT repcoord.publish('odd', 'odd')},
	join(', ', map { "c$_ $odd[$_][0]" } 0 .. $#odd)
);
my $strict = new_mirror($node, 'odd')->flush;
my $lenient = new_mirror($node, 'lenient', sets => ['odd'], on_unrepresentable => 'null')->flush;

for my $i (0 .. $#odd)
{
	my ($type, $value, $words) = @{ $odd[$i] };

	$node->sql("INSERT INTO odd (id, c$i) VALUES (7700 + $i, '$value')");
	$node->refuses(
		q{CALL repcoord.flush_mirror('odd')},
		[ qr/is stopped: column "c$i" of table public.odd holds $words/, qr/"id": "770$i"/, qr/resync_mirror/ ],
		"$type $value stops the mirror, which names the table, the column and the key"
	);
	$node->returns(
		q{SELECT severity, check_name, object, problem || fix ~ '770' FROM repcoord.mirror_health()},
		'error|mirror_stopped|odd|f', 'health says so, without the key'
	) if $i == 0;
	$node->sql("UPDATE odd SET c$i = NULL");
	$strict->flush;
}
$strict->holds('odd', undef, 'once the rows are mended, it goes on');

$lenient->flush;
$node->returns(
	q{SELECT key->>'id', column_name, value FROM repcoord.mirror_rejects WHERE mirror = 'lenient' ORDER BY id},
	join(', ', map { "770$_|c$_|$odd[$_][1]" } 0 .. $#odd),
	'the other policy records each value'
);
$node->sql(q{UPDATE odd SET c0 = 'infinity'});
$strict->hurry->reports('stopped', qr/on_unrepresentable/, 'a stopped mirror');
$strict->alter(on_unrepresentable => 'null')->flush;
$strict->holds('odd', 'SELECT id, NULL::date AS c0, c1, c2, c3, c4, c5, c6, c7 FROM odd', 'can be told to write NULL');

$node->sql(q{SELECT repcoord.clear_mirror_rejects('lenient')});
$node->returns(
	q{SELECT check_name, object, problem FROM repcoord.mirror_health()},
	'mirror_rejects|odd|8 values of column "c0" of table public.odd were written as NULL',
	'health warns of the records until they are cleared'
);

$node->sql(q{CREATE TABLE days (day date PRIMARY KEY); INSERT INTO days VALUES ('infinity'); SELECT repcoord.publish('odd', 'days')});
$lenient->hurry->reports('stopped', qr/column "day" of table public.days/, 'a key is never written as NULL');

#
# Encodings
#

my $latin = new_node($server, 'latin', q{TEMPLATE template0 ENCODING 'WIN1252'});
$latin->sql(
	q{CREATE TABLE "café" (id int PRIMARY KEY, "größe ""x""" text, _op json); INSERT INTO "café" VALUES (1, '€ü', '"é"');
	SELECT repcoord.publish('lake', '"café"')}
);
my $converted = new_mirror($latin, 'lake')->flush;
$latin->sql(q{INSERT INTO "café" VALUES (2, 'ß', '"ß"')});
$converted->capture;
$latin->same_rows($latin, [ '"café"', 'lake_live."café"' ], 'a live view converts back');
$converted->flush->holds("caf\x{e9}", undef, 'names and values become UTF-8');
is(lake('rows', $converted->changes('"café"'), [ '__op', 'id' ]), 'insert|2', "a log's column gives way to the table's");

$latin->sql(q{INSERT INTO "café" VALUES (3, convert_from('\x81', 'WIN1252'))});
$converted->hurry->reports('stopped', qr/cannot be converted to UTF-8/, 'a character that Unicode lacks stops the mirror');

has_no_warnings($server);
done_testing();
