# Schema changes and changes of the sets follow by themselves.

use strict;
use warnings FATAL => 'all';

use RepcoordMirror qw(lake new_mirror has_no_warnings);
use RepcoordTest qw(start_server new_node);
use Test::More;

my $server = start_server('ddl');
my $node = new_node($server, 'app');

$node->sql(
	q{CREATE TYPE mood AS ENUM ('sad', 'glad');
	CREATE TYPE pair AS (a int, b int);
	CREATE TABLE t (id int PRIMARY KEY, n int, f real, d numeric(9, 2), v varchar(10), m mood, p pair, l int[], gone text);
	CREATE SEQUENCE ids;
	CREATE PROCEDURE write() LANGUAGE plpgsql AS $$ BEGIN
		INSERT INTO t (id, n, f, d, m, p.a, l) SELECT nextval('ids'), 7, 0.1, 1.25, enum_first(NULL::mood), 1, '{1}'
		FROM generate_series(1, 5);
		UPDATE t SET n = n + 1 WHERE id = currval('ids') - 5;
		DELETE FROM t WHERE id = currval('ids') - 6;
	END $$;
	CALL write();
	SELECT repcoord.publish_schema('lake', 'public'), repcoord.publish('too', 't')}
);
my $mirror = new_mirror($node, 'lake', sets => [qw(lake too)])->flush;
my $copies = 1;

# Each statement has writes before and after it, in its transaction and outside.
sub migrate
{
	my ($statement, $copied) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$node->sql("CALL write(); BEGIN; CALL write(); $statement; CALL write(); COMMIT; CALL write()");
	$mirror->follows('t', $statement);
	return is($mirror->copies('t'), $copies += $copied, $copied ? 'by a copy' : 'with no copy');
}

migrate('ALTER TABLE t ADD extra text, DROP gone', 0);
migrate('ALTER TABLE t RENAME extra TO spare; ALTER TABLE t RENAME v TO extra; ALTER TABLE t RENAME spare TO v', 0);
migrate('ALTER TABLE t ALTER id TYPE bigint, ALTER f TYPE float8, ALTER l TYPE bigint[], ALTER extra TYPE text', 0);
migrate('ALTER TABLE t ALTER d TYPE numeric(20, 2)', 0);
migrate(q{ALTER TYPE mood ADD VALUE 'so so'; CREATE INDEX ON t (n)}, 0);
migrate('ALTER TABLE t ALTER n TYPE bigint USING n * 100', 1);
migrate('ALTER TABLE t ALTER n TYPE bigint USING n + id', 1);
migrate('ALTER TABLE t ALTER d TYPE numeric(20, 1)', 1);
migrate('ALTER TABLE t ADD at timestamptz DEFAULT now()', 0);
migrate('ALTER TABLE t ADD five int DEFAULT 5; ALTER TABLE t ALTER five DROP DEFAULT', 0);
migrate(q{ALTER TABLE t ADD tags text[] DEFAULT '{a,NULL}', ADD cents numeric(9, 2) DEFAULT 1.5}, 0);
migrate('ALTER TABLE t ADD code varchar(9) DEFAULT NULL, ADD later int, ALTER later SET DEFAULT 1', 0);
migrate('ALTER TABLE t ADD dice float8 DEFAULT random(), ADD twice bigint GENERATED ALWAYS AS (id * 2) STORED', 1);
migrate('ALTER TABLE t ADD once float8 DEFAULT random(), ALTER once SET DEFAULT NULL', 1);
migrate(q{ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'}, 1);
migrate('ALTER TYPE pair ADD ATTRIBUTE c int', 1);
migrate('SET LOCAL repcoord.replicate_ddl = off; ALTER TABLE t ALTER five TYPE text', 1);
migrate('ALTER TABLE t ALTER twice SET EXPRESSION AS (id * 3)', 1) if $server->pg_version >= 17;
if ($server->pg_version >= 17)
{
	my $factor = 'CREATE OR REPLACE FUNCTION factor() RETURNS int IMMUTABLE LANGUAGE sql RETURN';

	migrate("$factor $_; ALTER TABLE t ALTER twice SET EXPRESSION AS (id * factor())", 1) for 4, 5;
}
like(lake('rows', $mirror->changes('t'), ['_op']), qr/reload/, 'the change log marks where a copy stands in for changes');

my $open = $node->session;
$open->query_safe('BEGIN; CALL write()');
$node->sql(q{ALTER TYPE mood ADD VALUE 'meh'});
$open->query_safe('COMMIT');
$mirror->follows('t', 'a transaction that was open while an enum grew');
is($mirror->copies('t'), $copies, 'costs no copy');

$node->sql('VACUUM FULL t; CALL write(); ALTER TABLE t ADD last int');
$mirror->follows('t', 'a statement with no write after it');

#
# Tables come and go
#

$open->query_safe('BEGIN; CALL write()');
$node->sql('CREATE TABLE made AS SELECT n AS id FROM generate_series(1, 5) n; INSERT INTO made VALUES (6)');
$mirror->follows('made', 'a new table joins, though a transaction is open');
$node->sql(q{SELECT repcoord.resync_mirror('lake', 't')});
$mirror->flush;
$open->query_safe('COMMIT');
$mirror->follows('t', 'a transaction that was open throughout a copy arrives after it');

$node->sql(q{CREATE TABLE other (id int PRIMARY KEY); INSERT INTO other VALUES (9); GRANT SELECT ON lake_live.made TO PUBLIC});
$mirror->flush;
$node->sql('BEGIN; ALTER TABLE made RENAME TO x; ALTER TABLE other RENAME TO made; ALTER TABLE x RENAME TO other; COMMIT');
$mirror->follows($_, "two tables swap names: $_") for qw(made other);
$node->returns(q{SELECT has_table_privilege('public', 'lake_live.other', 'SELECT'), has_table_privilege('public', 'lake_live.made', 'SELECT')},
	't|f', 'and a grant stays with its table');

$node->sql('CREATE SCHEMA "Odd one"; ALTER TABLE other SET SCHEMA "Odd one"; DROP TABLE made');
$mirror->flush->holds([ 'Odd one', 'other' ], undef, 'a table moves to another schema');
$node->returns('SELECT count(*) FROM "lake_live_Odd one".other', 6, 'and so does its live view');
is($mirror->table_names, 'Odd one.other Odd one_changes.other public.t public_changes.t', 'a dropped table leaves the catalog');

$node->sql(q{INSERT INTO "Odd one".other VALUES (7); SELECT repcoord.unpublish('lake', '"Odd one".other'); DELETE FROM "Odd one".other});
$mirror->flush->holds([ 'Odd one', 'other' ], 'SELECT generate_series(1, 7) AS id', 'an unpublished table keeps its rows');
$node->returns(q{SELECT table_name FROM repcoord.mirror_snapshot('lake')}, 'public.t', 'but is no part of the cut');
$node->sql(q{INSERT INTO "Odd one".other VALUES (1); SELECT repcoord.publish('lake', '"Odd one".other')});
$mirror->flush->holds([ 'Odd one', 'other' ], undef, 'and can come back');

$node->sql('CREATE TABLE bare (); INSERT INTO bare DEFAULT VALUES');
$mirror->flush;
$node->sql('INSERT INTO bare SELECT FROM generate_series(1, 2); ALTER TABLE bare ADD id int; INSERT INTO bare VALUES (1)');
$mirror->follows('bare', 'a table may start with no column');

#
# Rules and partitions
#

$node->sql(
	q{CREATE TABLE parts (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
	CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10);
	CREATE TABLE "Odd one".high (LIKE parts);
	INSERT INTO parts VALUES (0, 'low'), (1, 'low'); INSERT INTO "Odd one".high VALUES (10, 'high'), (11, 'high')}
);
$mirror->flush;
for (
	'ALTER TABLE parts ATTACH PARTITION "Odd one".high FOR VALUES FROM (10) TO (20)',
	'ALTER TABLE parts ADD n int DEFAULT 3, ALTER n SET DEFAULT NULL',
	'TRUNCATE low; INSERT INTO parts VALUES (2)',
	'ALTER TABLE parts DETACH PARTITION "Odd one".high; INSERT INTO parts VALUES (3)')
{
	$node->sql($_);
	$mirror->follows('parts', $_);
}

$node->sql(q{SELECT repcoord.publish('lake', 'parts', 'id > 2', columns => '{id}')});
$mirror->follows('parts', 'a narrower rule', 'SELECT id FROM parts WHERE id > 2');

$node->sql(q{SELECT repcoord.publish('lake', 'parts', 'n = 1', columns => '{id}')});
$mirror->flush;
$node->sql('ALTER TABLE parts ALTER n TYPE int USING id - 1');
$mirror->follows('parts', 'a hidden column that the filter reads is converted', 'SELECT id FROM parts WHERE n = 1');

$node->sql(q{SELECT repcoord.publish('lake', 'parts', '100 / id > 1', columns => '{id}')});
$mirror->flush;
$node->sql('INSERT INTO parts VALUES (0), (4)');
$mirror->hurry->reports('retrying', qr/row filter fails on a row/, 'a filter that raises an error is reported');
$node->sql('DELETE FROM parts WHERE id = 0');
$mirror->follows('parts', 'and the table is level once the row is mended', 'SELECT id FROM parts');

#
# A rule without deletes, whose old rows only the mirror has
#

$node->sql(
	q{CREATE TABLE archive (id int PRIMARY KEY, v int); CREATE TABLE events (v int);
	SELECT repcoord.publish('lake', t::regclass, operations => '{insert,update}') FROM unnest('{archive,events}'::text[]) t}
);
$mirror->flush;
$node->sql(
	q{INSERT INTO archive VALUES (1, 10), (2, 20); DELETE FROM archive WHERE id = 1;
	ALTER TABLE archive ADD w int DEFAULT 5, ALTER v TYPE text;
	INSERT INTO archive VALUES (3, 'brief', 6); DELETE FROM archive WHERE id = 3}
);
my $archived = q{SELECT * FROM (VALUES (1, NULL, NULL, 10), (2, '20', 5, NULL), (3, 'brief', 6, NULL)) v (id, v, w, v_old_6)};
$mirror->flush->holds('archive', $archived,
	'a copy keeps the rows that the source has deleted, even just before it, and their old column');

$node->sql('INSERT INTO archive VALUES (4, 4, 4); ALTER TABLE archive DROP CONSTRAINT archive_pkey, ADD PRIMARY KEY (w)');
$mirror->flush->holds('archive', "$archived UNION ALL SELECT 4, '4', 4, NULL", 'and so does one for a new key');

$node->sql(
	q{CREATE TABLE bills (id int PRIMARY KEY, amount int); INSERT INTO bills VALUES (1, 1), (2, 2);
	SELECT repcoord.publish('lake', 'bills', operations => '{insert,update}')}
);
$mirror->flush;
$node->sql('DELETE FROM bills WHERE id = 1; ALTER TABLE bills ALTER amount TYPE int USING amount * 100');
$mirror->flush->holds('bills', 'SELECT * FROM (VALUES (1, NULL, 1), (2, 200, NULL)) v (id, amount, amount_old_6)',
	'values from before a conversion do not share a column with those after it');
$node->refuses('ALTER TABLE bills ALTER id TYPE int USING id + 10', [qr/could double the rows/], 'other values for the key are refused');
$node->sql('ALTER TABLE bills ALTER id TYPE smallint');
$mirror->hurry->reports('stopped', qr/no key pairs its rows/, 'and a narrower key does not double the rows');
$node->sql(q{SELECT repcoord.resync_mirror('lake', 'bills')});
$mirror->flush;

$node->sql('INSERT INTO events VALUES (1), (2); DELETE FROM events WHERE v = 1; ALTER TABLE events ADD w int DEFAULT 5');
$mirror->follows('events', 'without a key, old rows get a constant default too', 'SELECT * FROM (VALUES (1, 5), (2, 5)) v (v, w)');
$node->sql('ALTER TABLE events ALTER v TYPE smallint');
$mirror->hurry->reports('stopped', qr/no key pairs its rows.*resync_mirror/, 'but for a copy, the mirror stops rather than lose them');
$node->sql(q{SELECT repcoord.resync_mirror('lake', 'events')});
$mirror->follows('events', 'until it is told to');

$node->sql('INSERT INTO events VALUES (3, 3); DROP TABLE events; CREATE TABLE events AS SELECT 4 AS other');
$mirror->follows('events', 'a new table takes the name of a dropped one');
my ($kept) = $mirror->table_names =~ /public\.(events_\w+)/;
$mirror->holds($kept, 'SELECT * FROM (VALUES (2, 5), (3, 3)) v (v, w)', 'whose rows stay, under another');

#
# Locks and dependent views
#

$node->sql('CREATE VIEW report AS SELECT last FROM lake_live.t; ALTER TABLE t DROP last; CALL write()');
$mirror->flush->holds('t', undef, 'a view that depends on a live view does not hold the mirror up');
$node->returns(q{SELECT check_name, object FROM repcoord.mirror_health()}, 'mirror_live_view|lake_live.t', 'health names it');
$node->refuses('TABLE report', [qr/column "last" of live view "t" does not match/], 'and it shows no wrong value');
$node->sql('DROP VIEW report');
$mirror->follows('t', 'the live view follows once it can');

$node->sql('ALTER TABLE events ADD z float8 DEFAULT random()');
$open->query_safe('BEGIN; LOCK events');
my $cut = $mirror->target('t');
$node->sql('CALL write()');
$mirror->hurry->reports('copying', qr/locked/, 'a copy waits for a lock');
$node->eventually_returns('SELECT (SELECT max(id) FROM lake_live.t) = (SELECT max(id) FROM t)', 't', 'while the other tables are captured');
is($mirror->target('t'), $cut, 'but not published');
$open->quit;
$mirror->flush;
$node->returns('SELECT * FROM repcoord.mirror_health()', '', 'the mirror is healthy');

has_no_warnings($server);
done_testing();
