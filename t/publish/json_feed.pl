# The JSON format tells of every change, in values that are exact.

use strict;
use warnings FATAL => 'all';

use JSON::PP;
use RepcoordTest qw(start_server new_node literal);
use Test::More;

my $server = start_server('feed');
my $node = new_node($server, 'source');

sub lines
{
	my ($from, @options) = @_;
	my $options = join ', ', map { literal($_) } 'format-version' => 2, sets => 'main', 'include-transaction' => 0, @options;

	return map { JSON::PP->new->decode($_) } split /\n/, $from->sql("SELECT data FROM pg_logical_slot_get_changes('@{[ $from->name ]}', NULL, NULL, $options)");
}

$node->sql(
	q{CREATE TYPE mood AS ENUM ('sad'); CREATE TYPE pair AS (a int);
	CREATE TABLE t (id int PRIMARY KEY, n int, mood mood, pair pair, secret int);
	CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY LIST (id);
	CREATE TABLE first PARTITION OF parted FOR VALUES IN (1);
	CREATE TABLE second (LIKE first); CREATE TABLE loaded (id int PRIMARY KEY); CREATE TABLE blank (id int PRIMARY KEY);
	INSERT INTO t VALUES (1); INSERT INTO first VALUES (1); INSERT INTO second VALUES (2); INSERT INTO loaded VALUES (1);
	CREATE SCHEMA whole;
	SELECT repcoord.publish('main', 't', exclude_columns => '{secret}'), repcoord.publish('main', 'parted'), repcoord.publish_schema('main', 'whole');
	SELECT pg_create_logical_replication_slot('source', 'repcoord')}
);

for my $case (
	[ t => 'ALTER TABLE t ALTER n TYPE bigint USING n * 100' ],
	[ t => 'ALTER TABLE t ADD billed bool NOT NULL DEFAULT false' ],
	[ t => 'ALTER TABLE t ADD token uuid DEFAULT gen_random_uuid()' ],
	[ t => 'ALTER TABLE t ADD twice int GENERATED ALWAYS AS (id * 2) STORED' ],
	[ t => q{ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'} ],
	[ t => 'ALTER TYPE pair ADD ATTRIBUTE b int' ],
	[ t => 'ALTER TABLE t RENAME n TO amount' ],
	[ t => q{SELECT repcoord.publish('main', 't', row_filter => 'id > 0', exclude_columns => '{secret}')} ],
	[ '' => q{SELECT repcoord.publish('main', 't', row_filter => 'id > 0', exclude_columns => '{secret}')} ],
	[ '' => q{ALTER TABLE t ADD plain int; ALTER TABLE t ALTER plain SET DEFAULT 1; ALTER TABLE t ALTER plain TYPE bigint} ],
	[ '' => q{CREATE INDEX ON t (amount); ALTER TYPE mood ADD VALUE 'glad'; ALTER TABLE t ALTER secret TYPE text USING 'x'; VACUUM FULL t} ],
	[ t => 'ALTER TABLE t DROP plain, ADD plain int, ADD at timestamp' ],
	[ t => 'ALTER TABLE t ALTER at TYPE timestamptz' ],
	[ '' => q{CREATE TABLE archive (id int); SELECT repcoord.publish('main', 'archive', operations => '{insert}')} ],
	[ archive => 'INSERT INTO archive VALUES (1); TRUNCATE archive; ALTER TABLE archive ADD billed bool DEFAULT false' ],
	[ parted => 'ALTER TABLE parted ATTACH PARTITION second FOR VALUES IN (2)' ],
	[ parted => 'ALTER TABLE parted ADD flag int DEFAULT 1' ],
	[ parted => 'DROP TABLE first' ],
	[ '' => 'CREATE TABLE third PARTITION OF parted FOR VALUES IN (3)' ],
	[ '' => q{SELECT repcoord.publish('main', 'blank'), repcoord.publish('other', 'loaded'); CREATE TABLE whole.fresh (id int)} ],
	[ loaded => q{SELECT repcoord.publish('main', 'loaded')} ],
	[ 'loaded renamed' => 'ALTER TABLE loaded RENAME TO renamed' ],
	[ '' => q{SELECT repcoord.publish('other', 'renamed'); SELECT repcoord.unpublish('other', 'renamed')} ],
	[ renamed => q{SELECT repcoord.unpublish('main', 'renamed')} ],
	[ '' => 'DROP TABLE renamed' ],
	[ filled => 'CREATE TABLE whole.filled AS SELECT 1 AS id' ],
	[ 'filled fresh' => 'DROP SCHEMA whole CASCADE' ],
  )
{
	my ($tables, $statement) = @$case;

	$node->sql("SET client_min_messages = error; $statement");
	my %gaps = map { $_->{table} => 1 } grep { $_->{action} eq 'G' } lines($node, actions => 'insert');
	is(join(' ', sort keys %gaps), $tables, ($tables ? 'a gap' : 'no gap') . " for $statement");
}

$node->sql(
	q{CREATE DOMAIN yes_no AS boolean;
	CREATE TABLE v (id int PRIMARY KEY, exact float8, day date, moment timestamptz, span interval, flag yes_no, most float8, none numeric, list bytea[]);
	SELECT repcoord.publish('main', 'v');
	INSERT INTO v VALUES (1, 0.1::float8 + 0.2::float8, '2024-02-01', '2024-02-01 12:00+00', '1 day', false, 'Infinity', 'NaN', ARRAY['\x00'::bytea])}
);
$node->returns(
	q{SET extra_float_digits = 0; SET DateStyle = 'German'; SET TimeZone = 'Asia/Tokyo'; SET IntervalStyle = iso_8601; SET bytea_output = escape;
	SELECT jsonb_path_query_array(data::jsonb, '$.columns.value')::text
	FROM pg_logical_slot_get_changes('source', NULL, NULL, 'format-version', '2', 'sets', 'main', 'include-transaction', 'off');
	SHOW TimeZone},
	q{[1, 0.30000000000000004, "2024-02-01", "2024-02-01 12:00:00+00", "1 day", false, "Infinity", "NaN", "{\"\\\\\\\\x00\"}"], Asia/Tokyo},
	"values do not depend on the consumer's settings, which stay as they were"
);

$node->sql(
	q{SELECT pg_logical_emit_message(true, 'raw', '\x00ff'::bytea), repcoord.mark_position();
	SELECT pg_logical_emit_message(true, 'repcoord', repeat('z', 64))}
);
is_deeply([ map { [ @$_{qw(prefix content hex)} ] } lines($node) ], [ [ 'raw', '00ff', JSON::PP::true ] ], 'a binary message comes as hex digits, and ours stay out');

# A node that subscribes.
my $target = new_node($server, 'target');
$target->sql(
	q{CREATE TABLE copied (id int PRIMARY KEY); SELECT repcoord.publish('main', 'copied');
	SELECT pg_create_logical_replication_slot('target', 'repcoord');
	SELECT pg_create_logical_replication_slot('plain', 'test_decoding')}
);
$node->sql(q{CREATE TABLE copied (id int PRIMARY KEY); INSERT INTO copied VALUES (1); SELECT repcoord.publish('onward', 'copied')});
$target->subscribe($node, 'onward')->sync;
$node->sql('INSERT INTO copied VALUES (2)');
$target->sync;
my @times = map { literal($_->{timestamp}) } grep { $_->{action} eq 'I' } lines($target, 'include-timestamp' => 1);
$target->returns("SELECT count(*) FROM unnest(ARRAY[@{[ join ', ', @times ]}]::timestamptz[]) t WHERE t > now() - interval '1 hour'",
	2, 'a copied row has a time, as a streamed one has');
$target->returns(
	q{SELECT count(*) > 1, bool_and(encode(data, 'escape') ~ 'content:[0-9a-f]*$') FROM pg_logical_slot_peek_binary_changes('plain', NULL, NULL)
	WHERE encode(data, 'escape') LIKE 'message:%'},
	't|t', 'another plugin finds only text in our messages'
);

done_testing();
