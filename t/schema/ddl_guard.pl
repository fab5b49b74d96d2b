# DDL that would break a rule is refused, and a table whose key goes gets an identity that serves.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_database new_node literal);
use Test::More;

my $server = start_server('guard');
my $source = new_node($server, 'source');

$source->sql(
	q{CREATE TABLE keyed (id int PRIMARY KEY, v text);
	CREATE TABLE filtered (id int PRIMARY KEY, region text, spare int);
	CREATE TABLE indexed (id int PRIMARY KEY, zone int NOT NULL);
	CREATE UNIQUE INDEX indexed_identity ON indexed (id, zone);
	CREATE TABLE listed (id int PRIMARY KEY, shown text, spare text);
	CREATE TABLE masked (id int PRIMARY KEY, secret text);
	CREATE TABLE parted (id int PRIMARY KEY, region text) PARTITION BY RANGE (id);
	CREATE TABLE early_leaf PARTITION OF parted FOR VALUES FROM (0) TO (10);
	CREATE TABLE routed (id int PRIMARY KEY, worker_id int);
	CREATE TABLE unpublished (id int PRIMARY KEY, region text);

	SELECT repcoord.publish('main', 'keyed');
	SELECT repcoord.publish('main', 'filtered', row_filter => 'region IS NOT NULL');
	SELECT repcoord.publish('main', 'indexed', row_filter => 'zone = 1');
	SELECT repcoord.publish('main', 'listed', columns => '{id,shown}');
	SELECT repcoord.publish('main', 'masked', exclude_columns => '{secret}');
	SELECT repcoord.publish('main', 'parted', row_filter => 'region IS NOT NULL');
	SELECT repcoord.distribute('routed', route_by => 'worker_id');

	CREATE TABLE late_leaf PARTITION OF parted FOR VALUES FROM (10) TO (20);

	CREATE ROLE app;
	GRANT CREATE ON SCHEMA public TO app;
	ALTER TABLE filtered OWNER TO app}
);

my @refused = (
	[ 'ALTER TABLE keyed SET SCHEMA pg_catalog', qr/keyed/, qr/system table/ ],
	[ 'ALTER TABLE keyed SET UNLOGGED', qr/keyed/, qr/unlogged/i ],
	[ 'ALTER TABLE filtered DROP COLUMN region', qr/region/ ],
	[ 'ALTER TABLE filtered ADD COLUMN x int, DROP COLUMN region', qr/region/ ],
	[ 'DO $$BEGIN ALTER TABLE filtered DROP COLUMN region; END$$', qr/region/ ],
	[ 'SET ROLE app; ALTER TABLE filtered DROP COLUMN region', qr/region/ ],
	[ 'DROP INDEX CONCURRENTLY indexed_identity', qr/indexed/, qr/identity/i ],
	[ 'ALTER TABLE routed DROP COLUMN worker_id', qr/worker_id/ ],
	[ 'ALTER TABLE parted DROP COLUMN region', qr/region/ ],
	[ 'ALTER TABLE late_leaf SET UNLOGGED', qr/late_leaf|parted/, qr/unlogged/i ]
);
for my $case (@refused)
{
	my ($ddl, @patterns) = @$case;
	$source->refuses($ddl, \@patterns, "refused: $ddl");
}

for my $case (
	[ 'ALTER TABLE keyed REPLICA IDENTITY NOTHING', keyed => 'd' ],
	[ 'ALTER TABLE keyed DROP CONSTRAINT keyed_pkey', keyed => 'f' ],
	[ 'ALTER TABLE keyed DROP COLUMN id', keyed => 'f' ],
	[ 'ALTER TABLE filtered REPLICA IDENTITY DEFAULT', filtered => 'f' ],
	[ 'ALTER TABLE filtered REPLICA IDENTITY USING INDEX filtered_pkey', filtered => 'f' ],
	[ 'DROP INDEX indexed_identity', indexed => 'f' ],
	[ 'ALTER TABLE early_leaf REPLICA IDENTITY DEFAULT', early_leaf => 'f' ],
	[ 'ALTER TABLE late_leaf REPLICA IDENTITY DEFAULT', late_leaf => 'f' ])
{
	my ($ddl, $table, $identity) = @$case;
	$source->returns("BEGIN; $ddl; SELECT relreplident FROM pg_class WHERE relname = '$table'; ROLLBACK",
		$identity, "the identity serves after $ddl");
}

# DROP INDEX CONCURRENTLY commits as it goes, so a late refusal would be too late.
$source->returns(
	q{SELECT indisvalid, indisreplident FROM pg_index
	WHERE indexrelid = to_regclass('indexed_identity')},
	't|t', "the identity's index is intact"
);

$source->accepts("BEGIN; $_; ROLLBACK", "allowed: $_")
  for 'ALTER TABLE keyed REPLICA IDENTITY FULL',
  'ALTER TABLE keyed ADD COLUMN more int',
  'CREATE INDEX spare_index ON keyed (v); DROP INDEX spare_index',
  'ALTER TABLE indexed REPLICA IDENTITY FULL; DROP INDEX indexed_identity',
  'ALTER TABLE listed DROP COLUMN spare',
  'ALTER TABLE unpublished REPLICA IDENTITY NOTHING, DROP COLUMN region',
  'ALTER TABLE unpublished SET UNLOGGED',
  'ALTER TABLE IF EXISTS no_such_table DROP COLUMN region',
  'DROP TABLE late_leaf',
  'SET ROLE app; ALTER TABLE filtered DROP COLUMN spare',
  'SET ROLE app; CREATE TABLE own (a int, b int); ALTER TABLE own DROP b; DROP TABLE own',
  q{SELECT repcoord.unpublish('main', 'filtered'); ALTER TABLE filtered DROP region},
  q{SELECT repcoord.unmanage('routed'); ALTER TABLE routed DROP worker_id};

for my $case (
	[ filtered => 'region', 'row_filter', '(renamed IS NOT NULL)' ],
	[ parted => 'region', 'row_filter', '(renamed IS NOT NULL)' ],
	[ listed => 'shown', 'columns', '{id,renamed}' ],
	[ masked => 'secret', 'exclude_columns', '{secret,renamed}' ],
	[ routed => 'worker_id', 'route_by', 'renamed' ])
{
	my ($table, $column, $field, $expected) = @$case;
	$source->returns(
		"BEGIN; ALTER TABLE $table RENAME $column TO renamed;
		SELECT $field FROM repcoord.rule WHERE relid = '$table'::regclass; ROLLBACK",
		$expected, "the $field of $table follows a rename");
}

# A hidden column must not slip out under a name that the guard did not see coming.
$source->sql(
	q{CREATE TYPE shape AS (id int, secret text);
	CREATE TABLE typed OF shape (PRIMARY KEY (id));
	SELECT repcoord.publish('other', 'typed', exclude_columns => '{secret}');
	CREATE TABLE recent (id int PRIMARY KEY, secret text)}
);
$source->returns(
	q{ALTER TYPE shape RENAME ATTRIBUTE secret TO exposed CASCADE;
	SELECT exclude_columns FROM repcoord.rule WHERE relid = 'typed'::regclass},
	'{secret,exposed}', "the rule follows a rename through the table's type"
);

my $publish_recent = literal(
	q{SELECT repcoord.publish('other', 'public.recent', exclude_columns => '{secret}')});
my $rename_recent = 'ALTER TABLE recent RENAME secret TO exposed';
$source->refuses(
	sprintf(
		q{BEGIN ISOLATION LEVEL REPEATABLE READ;
		SELECT repcoord.remote_value(%s, 'another session', %s); %s},
		literal($source->dsn), $publish_recent, $rename_recent),
	[qr/could not serialize/],
	'refused: a rename under a snapshot that is older than the rule'
);
$source->accepts(
	q{BEGIN ISOLATION LEVEL REPEATABLE READ;
	SELECT repcoord.publish('other', 'recent', columns => '{id}');
	ALTER TABLE recent ADD spare int; COMMIT},
	'a transaction sees the rule that it has made itself'
);

# The hook runs in every database, with or without the extension.
new_database($server, 'plain')->accepts(
	q{CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
	CREATE TABLE leaf PARTITION OF t DEFAULT;
	ALTER TABLE leaf REPLICA IDENTITY NOTHING;
	ALTER TABLE t RENAME v TO w;
	DROP TABLE t},
	'a database without the extension is left alone'
);

# Dropping a published table
my $target = new_node($server, 'target');
$source->sql(q{INSERT INTO filtered VALUES (1, 'north', 0)});
$target->subscribe($source, 'main')->sync;
$source->accepts('SET ROLE app; DROP TABLE filtered',
	'its owner can drop a published table');
$source->sql(
	q{CREATE TABLE filtered (id int PRIMARY KEY, region text, spare int);
	INSERT INTO filtered VALUES (2, 'north', 0);
	INSERT INTO keyed VALUES (1, 'later')}
);
$target->sync;
$target->same_rows($source, 'keyed', 'the stream goes on');
$target->returns(q{SELECT to_regclass('filtered')},
	'', 'the subscriber drops it too, and the rule does not pass to its namesake');

done_testing();
