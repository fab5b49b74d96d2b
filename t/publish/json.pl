# The JSON format is wal2json's version 2, with the sets' filters applied.

use strict;
use warnings FATAL => 'all';

use JSON::PP qw(decode_json);
use RepcoordTest qw(start_server new_node literal);
use Test::More;

my $server = start_server('json', conf => 'timezone = UTC');
my $node = new_node($server, 'source');
my $has_wal2json = -e $server->config_data('--pkglibdir') . '/wal2json.so';

# What a slot has, as jsonb prints it, so that only spacing and the order of
# keys are ignored.
sub peek
{
	my ($slot, @options) = @_;
	return [
		split /\n/,
		$node->sql(
			sprintf
			  q{SELECT data::jsonb FROM pg_logical_slot_peek_changes('%s', NULL, NULL, %s)},
			$slot,
			join(', ', map { literal($_) } @options)
		)
	];
}

# The same in short, as "U t id=2 (id=1)", for the tests of what is sent.
sub in_short
{
	my @options = @_;
	my $pairs = sub {
		join ' ', map { "$_->{name}=" . ($_->{value} // 'null') } @{ $_[0] };
	};

	return [
		map {
			join ' ', $_->{action}, $_->{table} // (),
			  $_->{columns} ? $pairs->($_->{columns}) : (),
			  $_->{identity}
			  ? '(' . $pairs->($_->{identity}) . ')'
			  : ()
		  }
		  map { decode_json($_) } @{ peek('ours', format => 'json', @options) }
	];
}

$node->sql(
	q{CREATE TYPE mood AS ENUM ('sad', 'glad');
	CREATE TYPE "Quoted" AS ENUM ('q');
	CREATE DOMAIN label AS varchar(9);
	CREATE TABLE typed (id int PRIMARY KEY, big bigint, exact numeric(12, 3),
		free numeric, ratio float8, flag boolean, body text, code varchar(5), raw bytea,
		day date, moment timestamptz(3), doc jsonb, tags text[], mood mood, label label,
		large text, "char" "char", quoted "Quoted", given text NOT NULL DEFAULT 'x');
	ALTER TABLE typed ALTER large SET STORAGE EXTERNAL;
	CREATE SCHEMA "Odd ""one""";
	CREATE TABLE "Odd ""one"""."tå ble" ("a\b" int, "ü" text);
	SELECT repcoord.publish('all', 'typed');
	SELECT repcoord.publish('all', '"Odd ""one"""."tå ble"');

	CREATE TABLE people (id int PRIMARY KEY, city text, secret text);
	CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY RANGE (id);
	CREATE TABLE leaf PARTITION OF parted DEFAULT;
	CREATE TABLE amounts (id int PRIMARY KEY, amount numeric);
	CREATE TABLE by_id (node int PRIMARY KEY);
	CREATE TABLE by_name (node text PRIMARY KEY);
	SELECT repcoord.publish('oslo', 'people', row_filter => $$city = 'Oslo'$$,
		exclude_columns => '{secret}');
	SELECT repcoord.publish('parted', 'parted', operations => '{insert}');
	SELECT repcoord.publish('amounts', 'amounts');
	SELECT repcoord.distribute('by_id', route_by => 'node');
	SELECT repcoord.distribute('by_name', route_by => 'node')}
);
$node->sql(q{SELECT pg_create_logical_replication_slot('ours', 'repcoord')});
$node->sql(q{SELECT pg_create_logical_replication_slot('theirs', 'wal2json')})
  if $has_wal2json;

$node->sql(
	q{BEGIN;
	INSERT INTO typed VALUES (1, 9223372036854775807, 1.5, 1e-40, 0.30000000000000004,
		true, E'"quoted" \\\\ \t\n\x01 żółć', 'ab', '\x00ff', '2024-02-01',
		'2024-02-01 03:04:05.678+02', '{"a": [1]}', '{x,NULL}', 'glad', 'named',
		repeat(md5('x'), 512));
	INSERT INTO typed (id) VALUES (2);
	INSERT INTO typed (id, flag, quoted) VALUES (3, false, 'q');
	SELECT pg_logical_emit_message(true, 'outbox', 'paid "é"');
	COMMIT;
	SELECT pg_logical_emit_message(false, 'heart beat', '');
	SELECT pg_replication_origin_create('elsewhere'), pg_replication_origin_session_setup('elsewhere');
	BEGIN; SELECT pg_replication_origin_xact_setup('0/1', '2020-01-01'); INSERT INTO typed (id) VALUES (5); COMMIT;
	SELECT pg_replication_origin_session_reset();
	UPDATE typed SET flag = false WHERE id = 1;
	UPDATE typed SET id = 4 WHERE id = 2;
	DELETE FROM typed WHERE id = 3;
	INSERT INTO "Odd ""one"""."tå ble" VALUES (1, 'é'), (2, NULL);
	UPDATE "Odd ""one"""."tå ble" SET "a\b" = 3 WHERE "a\b" = 1;
	DELETE FROM "Odd ""one"""."tå ble" WHERE "a\b" = 2;
	TRUNCATE typed, "Odd ""one"""."tå ble"}
);

is( join('', map { substr $_, 0, 1 } @{ in_short(sets => 'all') }),
	'BIIIMCMBICBUCBUCBDCBIICBUCBDCBTTC',
	'one line for each change, begin and commit'
);

SKIP:
{
	my @off = qw(include-transaction include-types include-schemas include-typmod);
	my @on = qw(include-xids include-timestamp include-lsn include-origin include-pk include-type-oids include-domain-data-type
	  include-column-positions include-not-null include-default pretty-print write-in-chunks);
	my @option_sets = (
		[],
		(map { [ $_ => 0 ] } @off),
		(map { [ $_ => 1 ] } @on),
		[ map { $_ => 'true' } @on ],
		(map { [ actions => $_ ] } 'insert', 'update, delete', 'truncate'),
		(map { ([ 'add-tables' => $_ ], [ 'filter-tables' => "repcoord.*,$_" ]) } 'public.typed', '*.tå\ ble', 'Odd\ "one".*, public.none', 'public.\*'),
		(map { ([ 'add-msg-prefixes' => $_ ], [ 'filter-msg-prefixes' => $_ ]) } 'outbox', 'other, outbox'),
		[ 'filter-origins' => '1,7' ],
	);

	skip 'wal2json is not installed', scalar @option_sets unless $has_wal2json;

	for my $options (@option_sets)
	{
		# wal2json also prints empty transactions, which autovacuum can cause.
		my %given = ('format-version' => 2, 'filter-tables' => 'repcoord.*', @$options);
		my $theirs = join "\n", @{ peek('theirs', %given) }, '';
		$theirs =~ s/^.*"action": "B".*\n.*"action": "C".*\n//mg;

		is_deeply(
			peek('ours', sets => 'all', %given),
			[ split /\n/, $theirs ],
			"the same as wal2json with (@$options)"
		);
	}
}

$node->sql(
	q{SELECT pg_replication_slot_advance('ours', repcoord.mark_position());
	INSERT INTO people VALUES (1, 'Oslo', 'x'), (2, 'Bergen', 'x');
	UPDATE people SET city = 'Oslo' WHERE id = 2;
	INSERT INTO people VALUES (3, 'Bergen', 'x');
	INSERT INTO parted VALUES (1);
	DELETE FROM parted;
	UPDATE people SET city = 'Bergen' WHERE id = 1;
	INSERT INTO amounts VALUES (1, 1.50);
	INSERT INTO by_id VALUES (1), (2);
	INSERT INTO by_name VALUES ('w1'), ('w2')}
);

# Whether an old row has only its key, or its published columns too, is free.
is_deeply(
	[ map { s/ city=Oslo\)/)/r } @{ in_short(sets => 'oslo,parted') } ],
	[   'B', 'I people id=1 city=Oslo',
		'C', 'B', 'I people id=2 city=Oslo',
		'C', 'B', 'I parted id=1',
		'C', 'B', 'D people (id=1)', 'C'
	],
	"rules apply, a leaf takes its parent's name, and empty transactions are skipped"
);
is_deeply(
	in_short(
		sets => 'repcoord_distributed',
		'include-transaction' => 0,
		node_id => 2,
		node_name => 'w1'
	),
	[ 'I by_id node=2', 'I by_name node=w1' ],
	'route_by takes the node from the options'
);

my @amounts = (sets => 'amounts', format => 'json', 'include-transaction' => 0);
my $line =
	'{"table": "amounts", "action": "I", "schema": "public", "columns": ['
  . '{"name": "id", "type": "integer", "value": %s}, '
  . '{"name": "amount", "type": "numeric", "value": %s}]}';
is_deeply(peek('ours', @amounts), [ sprintf $line, '1', '1.50' ], 'a whole line');
is_deeply(
	peek('ours', @amounts, 'numeric-data-types-as-string' => 1),
	[ sprintf $line, '"1"', '"1.50"' ],
	'numbers as strings'
);

# Any role with REPLICATION can pass options.
my %bad_options = (
	q{'sets', 'all', 'format-version', '1'} => qr/format-version 1 is not supported.*Give format-version=2/s,
	q{'sets', 'all', 'format-version', '2', 'add-tables', 'typed'} => qr/with its schema/,
	q{'sets', 'all', 'format-version', '2', 'actions', 'upsert'} => qr/insert, update/,
	q{'sets', 'all', 'format-version', '2', 'include-unchanged-toast', '1'} => qr/REPLICA IDENTITY FULL/,
	q{'format', 'json'} => qr/sets/,
	q{'sets', 'all', 'format', 'yaml'} => qr/yaml/,
	q{'sets', 'all', 'format', 'json', 'colour', 'red'} => qr/colour/,
	q{'sets', 'all', 'format', 'json', 'include-lsn', 'maybe'} => qr/include-lsn/,
	q{'sets', 'all', 'format', 'json', 'node_id', 'one'} => qr/node_id|"one"/,
	q{'sets', 'all', 'format', 'native', 'protocol', '0'} => qr/protocol/
);
$node->refuses(
	"SELECT pg_logical_slot_peek_binary_changes('ours', NULL, NULL, $_)",
	[ $bad_options{$_} ],
	"refused: $_"
) for sort keys %bad_options;

# The last transaction is in the set, so pg_recvlogical reaches its end at once.
my $end = $node->sql(
	q{INSERT INTO people VALUES (4, 'Oslo', 'x'); SELECT pg_current_wal_insert_lsn()}
);

# Type names follow the search path, which pg_recvlogical empties.
my %options = (sets => 'oslo', format => 'json', 'include-types' => 'off');
my $expected = [ map { decode_json($_) } @{ peek('ours', %options) } ];
my $received = $server->pg_recvlogical_upto('source', 'ours', $end, 180, %options);

is($expected->[-2]{table}, 'people', 'the slot has changes up to the last');
is_deeply([ map { decode_json($_) } split /\n/, $received ],
	$expected, 'pg_recvlogical gets the same, one object a line');

done_testing();
