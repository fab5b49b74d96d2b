# No argument makes a function that is written in C crash, or fail with an internal error.
# A plan may pass one the values of rows that a later condition would have left out.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node literal);
use Test::More;

my $server = start_server('arguments', conf => "log_statement = none\nlog_min_messages = error");
my $hub = new_node($server, 'hub');
my $dsn = literal($hub->dsn);

$hub->sql(
	q{CREATE TABLE t (id serial PRIMARY KEY, gone int DEFAULT 1, v text);
	ALTER TABLE t DROP gone;
	CREATE TABLE split (id int PRIMARY KEY) PARTITION BY RANGE (id);
	CREATE VIEW seen AS TABLE t;
	CREATE TYPE pair AS (a int, b int);
	SELECT repcoord.publish('s', 't')}
);

# The first value of each type is a plausible one.  A DSN leads here, or nowhere.
$hub->sql(
	qq{CREATE TABLE sample (type text, value text, is_first boolean);
	INSERT INTO sample SELECT type, value, n = 1 FROM (VALUES
		('{oid,regclass}'::text[], '{t,split,seen,pair,t_pkey,t_id_seq,pg_class,0,10,23,1007,4294967295}'::regclass[]::oid[]::text[]),
		('{integer}', '{1,-2147483648,-1,0,2,3,4,1601,2147483647}'),
		('{bigint}', '{1,-9223372036854775808,0,9223372036854775807}'),
		('{text}', '{"SELECT 1",SELECT,s,"","(","id > 0",park,insert_exists}'),
		('{text[]}', ARRAY['{s}', '{}', '{NULL}', '{{sets},{s}}', '{sets,s,range}']),
		('{anyelement}', '{1}'),
		('{boolean}', '{t,f}'),
		('{uuid}', '{00000000-0000-0000-0000-000000000000}'),
		('{bytea}', '{"",x}'),
		('{pg_lsn}', '{0/0,FFFFFFFF/FFFFFFFF}'),
		('{timestamp with time zone}', '{epoch,infinity,-infinity}'),
		('{timestamp with time zone[]}', ARRAY['{epoch}', '{}', '{NULL}']),
		('{tid}', ARRAY['(0,1)', '(0,0)']),
		('{dsn}', ARRAY[$dsn, 'no=such']),
		('{dsns}', ARRAY[ARRAY[$dsn]::text, '{}', '{NULL}', '{no=such}'])) lists (types, list),
		unnest(types) type, unnest(list || NULL::text) WITH ORDINALITY v (value, n)}
);

# Any two arguments take all their values, while the others keep the first.  A gate passes its own on to SQL.
$hub->sql(
	q{CREATE TABLE attempt AS
	WITH RECURSIVE callable AS (
		SELECT oid, proname, pronargs, proargtypes, proargnames FROM pg_proc
		WHERE pronamespace = 'repcoord'::regnamespace AND probin IS NOT NULL AND prosrc <> 'repcoord_gate'
			AND 'internal'::regtype <> ALL (proargtypes::oid[]) AND prokind = 'f' AND prorettype NOT IN ('trigger'::regtype, 'fdw_handler'::regtype)),
	partial (oid, arguments, odd) AS (
		SELECT oid, '{}'::text[], 0 FROM callable
		UNION ALL
		SELECT p.oid, arguments || format('%L::%s', s.value, replace(next.type, 'anyelement', 'numeric')), odd + (NOT is_first)::int
		FROM partial p JOIN callable c USING (oid),
			LATERAL (SELECT proargtypes[cardinality(arguments)]::regtype::text, proargnames[cardinality(arguments) + 1]) next (type, name)
			JOIN sample s ON s.type = CASE WHEN next.name IN ('dsn', 'dsns') THEN next.name ELSE next.type END
		WHERE odd + (NOT is_first)::int <= CASE WHEN 'dsn' = ANY (proargnames) THEN 1 ELSE 2 END)
	SELECT proname, format('SELECT repcoord.%I(%s)', proname, array_to_string(arguments, ', ')) AS call
	FROM callable c LEFT JOIN partial p ON p.oid = c.oid AND cardinality(arguments) = pronargs;

	CREATE FUNCTION internal_error(statements text) RETURNS text LANGUAGE plpgsql AS $$
	BEGIN
		EXECUTE statements;
		RAISE 'undone';
	EXCEPTION WHEN OTHERS THEN
		RETURN CASE WHEN SQLSTATE LIKE 'XX%' THEN statements || ': ' || SQLERRM END;
	END $$}
);
$hub->returns(
	q{SELECT proname FROM pg_proc WHERE pronamespace = 'repcoord'::regnamespace AND pronargs > 0
		AND proname IN (SELECT proname FROM attempt WHERE call LIKE '%()')},
	'', 'there are values for every argument'
);
cmp_ok($hub->sql('SELECT count(DISTINCT proname) FROM attempt'), '>', 40, 'the functions are found');

# Each function has a transaction of its own, as a new slot would wait for one that has written.
is( $hub->sql(
		q{SELECT DISTINCT format('SELECT e FROM attempt, internal_error(call) e WHERE proname = %L AND e IS NOT NULL', proname)
		FROM attempt \gexec}
	),
	'',
	'each call returns, or is refused with a cause'
);

is( $hub->sql(
		q{SELECT string_agg(internal_error(format('CREATE TRIGGER odd %s ON t FOR EACH %s EXECUTE FUNCTION repcoord.%I(); '
				'INSERT INTO t DEFAULT VALUES; UPDATE t SET v = 1; DELETE FROM t; TRUNCATE t', event, level, proname)), E'\n')
		FROM pg_proc, unnest('{BEFORE INSERT,AFTER UPDATE,AFTER DELETE,AFTER TRUNCATE}'::text[]) event,
			unnest('{ROW,STATEMENT}'::text[]) level
		WHERE pronamespace = 'repcoord'::regnamespace AND probin IS NOT NULL AND prorettype = 'trigger'::regtype}
	),
	'',
	'so does each trigger function, however it is attached'
);

# From its sixth run on, a statement of the guard may get a generic plan.
$hub->sql(
	q{CREATE TABLE e (id bigserial PRIMARY KEY, at timestamptz DEFAULT now());
	SELECT repcoord.collect('e')}
);
my $worker = $hub->new_worker($server, 'w1');

$hub->sync->sql('ANALYZE');
for my $mode (qw(auto force_generic_plan))
{
	$hub->accepts(
		"SET plan_cache_mode = $mode;"
		  . join('', map { "ALTER TABLE e ADD ${mode}_$_ int DEFAULT $_; CREATE INDEX ON e (${mode}_$_);" } 1 .. 6),
		"a dozen statements on a collected table succeed in one session, with plan_cache_mode = $mode"
	);
}
$worker->sql('INSERT INTO e DEFAULT VALUES');
$hub->sync->same_rows($worker, 'e', 'and the worker has followed them');

done_testing();
