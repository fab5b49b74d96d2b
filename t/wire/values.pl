# Values arrive unchanged, by copy and by stream, whatever their type and the
# two databases' settings and encodings.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_database new_node data_file);
use Test::More;

my $server = start_server('values');

# The text of a float does not show every bit of a NaN.
my $samples =
  q{SELECT *, numeric_send(exact), float8send(double), float4send(single)
	FROM samples};

sub check_samples
{
	my ($source, $target, $what) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$source->sql(
		q{CALL add_samples(0); SELECT repcoord.publish('samples', 'samples')});
	$target->subscribe($source, 'samples')->sync;
	$target->same_rows($source, $samples, "$what: copied");

	$source->sql(
		q{CALL add_samples(100); UPDATE samples SET id = -id WHERE id < 100});
	$target->sync;
	$target->same_rows($source, $samples, "$what: inserted and updated");

	# With no key, the target has to find each row by all of its values.
	$source->sql(
		q{CREATE TABLE keyless AS TABLE samples;
		SELECT repcoord.publish('samples', 'keyless')}
	);
	$target->sync;
	$source->sql('DELETE FROM keyless WHERE id < 0');
	$target->sync;
	$target->same_rows($source, 'keyless', "$what: deleted by value");
	return;
}

my $source = new_node($server, 'source');
my $target = new_node($server, 'target');
$source->sql(data_file('values.sql'));
check_samples($source, $target, 'types made by repcoord');

# Names that need quoting, for everything that has one
my $odd = q{"Sch ""é"" ma"."Ta.ble'; --"};
$source->sql(
	qq{CREATE SCHEMA "Sch ""é"" ma";
	CREATE TYPE "Sch ""é"" ma"."Tÿ pe" AS ENUM ('it''s', 'naïve "x"', '');
	CREATE TABLE $odd ("I D" serial PRIMARY KEY, "select" "Sch ""é"" ma"."Tÿ pe"[],
		"名前" text, "%s \$1" int);
	INSERT INTO $odd VALUES (1, enum_range(NULL::"Sch ""é"" ma"."Tÿ pe"), 'a', 1);
	SELECT repcoord.publish('samples', \$\$$odd\$\$, row_filter => '"名前" <> ''''')}
);
$target->sync;
$source->sql(
	qq{INSERT INTO $odd VALUES (2, '{it''s}', 'b', 2); UPDATE $odd SET "%s \$1" = 3}
);
$target->sync;
$target->same_rows($source, $odd, 'names with quotes, spaces and other letters');

# Settings that change how values print and parse.  They come before the nodes
# are made, so that every worker starts under them.
my %settings = (
	printer => [
		q{datestyle = 'SQL, DMY'},
		'intervalstyle = sql_standard',
		'extra_float_digits = -3',
		'bytea_output = escape',
		q{timezone = 'Asia/Kolkata'},
		q{client_encoding = 'LATIN1'},
		'quote_all_identifiers = on'
	],
	parser => [
		q{datestyle = 'Postgres, MDY'},
		'intervalstyle = iso_8601',
		'array_nulls = off',
		'standard_conforming_strings = off',
		q{timezone = 'America/New_York'},
		'xmloption = document'
	]
);
my %node;
for my $name (sort keys %settings)
{
	$node{$name} = new_database($server, $name);
	$node{$name}->sql(data_file('values.sql')) if $name eq 'printer';
	$node{$name}
	  ->sql(join '', map { "ALTER DATABASE $name SET $_;" } @{ $settings{$name} });
	$node{$name}->create_node;
}
my ($printer, $parser) = @node{qw(printer parser)};

# Labels in another order would show an enum that travelled by position.
$parser->sql(q{CREATE TYPE mood AS ENUM ('glad', 'extra', 'sad', 'so so')});
check_samples($printer, $parser, 'other settings');

$printer->sql(
	q{CREATE TABLE dated (id int PRIMARY KEY, day date DEFAULT '2024-02-01',
		path text DEFAULT 'a\b');
	INSERT INTO dated VALUES (1, '2024-01-15'), (2, '2024-02-15');
	SELECT repcoord.publish('samples', 'dated', row_filter => $$day > '2024-02-01'$$)}
);
$parser->sync;
$printer->sql(q{INSERT INTO dated VALUES (3, '2024-01-16'), (4, '2024-02-16')});
$parser->sync;
$parser->returns(
	'SELECT id FROM dated ORDER BY 1',
	'2, 4',
	'a constant in a filter keeps its meaning'
);
$parser->returns(
	q{INSERT INTO dated (id) VALUES (9) RETURNING to_char(day, 'Mon DD'), path},
	'Feb 01|a\b', 'and so does one in a default');

# Encodings
my $latin = new_node($server, 'latin', q{TEMPLATE template0 ENCODING 'LATIN1'});
$latin->sql(
	q{CREATE TYPE "côté" AS ENUM ('à', 'ü');
	CREATE TABLE "café" ("clé" text PRIMARY KEY, tags varchar[], doc jsonb, side "côté");
	INSERT INTO "café" VALUES ('é', '{ñ,ß}', '{"ö": "ÿ"}', 'à');
	SELECT repcoord.publish('latin', '"café"')}
);
$target->subscribe($latin, 'latin')->sync;
$latin->sql(
	q{INSERT INTO "café" VALUES ('å', '{ø}', '["þ"]', 'à'); UPDATE "café" SET side = 'ü'}
);
$target->sync;
$target->returns(
	'SELECT * FROM "café" ORDER BY 1',
	'å|{ø}|["þ"]|ü, é|{ñ,ß}|{"ö": "ÿ"}|ü',
	'LATIN1 is converted to UTF8'
);

my $no_equivalent = qr/no equivalent|encoding/;
$source->sql(
	q{CREATE TABLE words (id int PRIMARY KEY, v text);
	INSERT INTO words VALUES (1, 'déjà'), (2, '日本');
	SELECT repcoord.publish('words', 'words')}
);
$latin->subscribe($source, 'words');
$latin->reports('words', 'retrying', $no_equivalent,
	'a character that the target cannot hold fails the copy, with the cause');
$source->sql(q{UPDATE words SET v = 'Japón' WHERE id = 2});
$latin->sync;
$latin->same_rows($source, 'words', 'the copy ends once the row is mended');

$source->sql(
	q{INSERT INTO words VALUES (3, 'süß'); INSERT INTO words VALUES (4, '€')});
$latin->sync;
like(
	$latin->sql(q{SELECT error FROM repcoord.conflicts WHERE resolution = 'parked'}),
	$no_equivalent, 'a streamed row with such a character is parked, with the cause');
$latin->returns('SELECT count(*) FROM words WHERE id = 4',
	'0', 'and is not stored mangled');

done_testing();
