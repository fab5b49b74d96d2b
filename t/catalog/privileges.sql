-- What a role without special rights can and cannot do.
\set SHOW_CONTEXT never
CREATE EXTENSION repcoord;
SELECT format('host=%s port=%s dbname=%s', current_setting('unix_socket_directories'),
	current_setting('port'), current_database()) AS dsn \gset
SELECT repcoord.create_node('a', :'dsn');

CREATE ROLE regress_plain;
CREATE TABLE items (id int PRIMARY KEY, shop int NOT NULL, spare int);
ALTER TABLE items OWNER TO regress_plain;
SELECT repcoord.publish('s', 'items', 'shop = 1');
SET SESSION AUTHORIZATION regress_plain;

-- It configures nothing, even for its own table.
SELECT repcoord.create_node('b', :'dsn');
SELECT repcoord.publish('t', 'items');
SELECT repcoord.unpublish('s', 'items');
SELECT repcoord.distribute('items');
SELECT repcoord.subscribe('sub', :'dsn', '{s}');
SELECT repcoord.pause();
SELECT repcoord.drop_node();

-- It reads none of our tables or views.
SELECT relname FROM pg_class
WHERE relnamespace = 'repcoord'::regnamespace AND relkind IN ('r', 'v')
	AND has_table_privilege(oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE');

-- It may execute what applications call, and what subscribers do, all of which refuses it.
CREATE FUNCTION pg_temp.outcome(f pg_proc) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format('SELECT %s(%s)', f.oid::regproc, (
		SELECT string_agg(format('%L::%s', CASE WHEN t::regtype::text ~ '\[|json' THEN '{}' WHEN t = 'uuid'::regtype THEN md5('')
			WHEN t = 'text'::regtype THEN '' WHEN t = 'pg_lsn'::regtype THEN '0/0' WHEN t = 'tid'::regtype THEN '(0,1)' ELSE '1' END, t::regtype), ', ') FROM unnest(f.proargtypes) t));
	RETURN 'open';
EXCEPTION WHEN OTHERS THEN
	RETURN SQLERRM;
END
$$;
SELECT proname, CASE WHEN proname = 'checked_setval' THEN 'as setval()' WHEN proname = 'next_identity' THEN 'cannot be called from SQL' ELSE pg_temp.outcome(p) END AS outcome FROM pg_proc p
WHERE pronamespace = 'repcoord'::regnamespace AND has_function_privilege(oid, 'EXECUTE')
ORDER BY 2, 1;

-- Its own writes and DDL work, under the guard.
INSERT INTO items VALUES (1, 1);
UPDATE items SET shop = 2;
ALTER TABLE items DROP COLUMN spare;
ALTER TABLE items DROP COLUMN shop;
DROP TABLE items;

RESET SESSION AUTHORIZATION;
SELECT count(*) FROM repcoord.rule;

-- No SQL function of ours depends on its caller's search_path.
SELECT proname FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang
WHERE pronamespace = 'repcoord'::regnamespace AND lanname <> 'c'
	AND NOT coalesce(proconfig @> '{"search_path=pg_catalog, pg_temp"}', false);

-- An administrator writes none of our tables, and has no public call closed to it but these.
SELECT relname FROM pg_class
WHERE relnamespace = 'repcoord'::regnamespace AND relkind = 'r'
	AND has_table_privilege('repcoord_admin', oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE');
SELECT proname FROM pg_proc
WHERE pronamespace = 'repcoord'::regnamespace AND obj_description(oid, 'pg_proc') IS NOT NULL
	AND proname !~ 'mirror' AND NOT has_function_privilege('repcoord_admin', oid, 'EXECUTE')
ORDER BY proname;

-- No function behind a gate still goes by the name that the gate has taken.
SELECT proname FROM pg_proc
WHERE pronamespace = 'repcoord'::regnamespace AND proname ~ '_body$' AND prosrc ~ ('[^.\w]' || left(proname, -5) || '\.\w');

DROP FUNCTION pg_temp.outcome;
DROP ROLE regress_plain;
DROP EXTENSION repcoord;
