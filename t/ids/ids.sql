-- The calls for IDs, on a node by itself.
--
-- The coordinator works beside this session.  Ranges are shown only where it
-- has no cause to change them.
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
CREATE EXTENSION repcoord;
CREATE SEQUENCE plain;
SELECT repcoord.manage_sequence('plain');
SELECT format('host=%s port=%s dbname=%s', current_setting('unix_socket_directories'),
	current_setting('port'), current_database()) AS dsn \gset
SELECT repcoord.create_node('solo', :'dsn');
CREATE VIEW ranges AS
	SELECT sequence_name AS name, low, high, state, remaining FROM repcoord.id_ranges ORDER BY 1, 2;

-- What cannot be managed
CREATE SEQUENCE down INCREMENT -1;
CREATE SEQUENCE laps CYCLE;
CREATE UNLOGGED SEQUENCE fleeting;
SELECT repcoord.manage_sequence('down');
SELECT repcoord.manage_sequence('laps');
SELECT repcoord.manage_sequence('fleeting');
SELECT repcoord.manage_sequence('ranges');
SELECT repcoord.manage_sequence(NULL);
SELECT repcoord.manage_sequence('plain', 'random');
SELECT repcoord.manage_sequence('plain', range_size => 0);
SELECT repcoord.manage_sequence('plain', max_nodes => 4);
SELECT repcoord.manage_sequence('plain', 'stripe');
SELECT repcoord.manage_sequence('plain', 'stripe', max_nodes => 0);
SELECT repcoord.allocate_range('plain', 1);
SELECT repcoord.reserve_ids('plain', 1);
SELECT repcoord.id_owner('plain', 1);

-- Ranges start above what was issued or stored, and fit the narrowest column.
CREATE TABLE big (id bigint GENERATED ALWAYS AS IDENTITY, note text);
CREATE TABLE medium (id serial);
CREATE TABLE small (id smallserial);
CREATE SEQUENCE wide;
CREATE TABLE narrow (id int DEFAULT nextval('wide'));
SELECT count(nextval('big_id_seq')) FROM generate_series(1, 5000);
INSERT INTO medium VALUES (700);
SELECT count(repcoord.manage_sequence(s))
FROM unnest('{big_id_seq,medium_id_seq,small_id_seq,wide,wide}'::regclass[]) s;
TABLE ranges;
SELECT DISTINCT node, advice FROM repcoord.id_ranges WHERE state = 'current';

-- Applications see no change.
INSERT INTO big DEFAULT VALUES RETURNING id;
COPY big (note) FROM stdin;
one
two
\.
SELECT currval(pg_get_serial_sequence('big', 'id')), lastval(), max(id) FROM big;

-- range_size counts ids, which keep their step.
CREATE SEQUENCE tens START 3 INCREMENT 10 CACHE 5;
SELECT repcoord.manage_sequence('tens', range_size => 100);
SELECT nextval('tens'), nextval('tens');
SELECT * FROM ranges WHERE name = 'public.tens';

-- A rollback undoes manage_sequence, and the other calls cannot come before its commit.
BEGIN;
SELECT repcoord.manage_sequence('plain', range_size => 100);
SAVEPOINT managed;
SELECT repcoord.allocate_range('plain', 10);
ROLLBACK TO managed;
SELECT repcoord.reserve_ids('plain', 1000);
ROLLBACK;
SELECT seqmax FROM pg_sequence WHERE seqrelid = 'plain'::regclass;

-- allocate_range is not undone.
SELECT repcoord.manage_sequence('plain', range_size => 100);
SELECT repcoord.allocate_range('plain', 10);
BEGIN;
SELECT nextval('plain'), repcoord.allocate_range('plain', 10);
ROLLBACK;
SELECT repcoord.allocate_range('plain', 1);
SELECT * FROM ranges WHERE name = 'public.plain';
SELECT id, repcoord.id_owner('plain', id) FROM unnest('{0,1,200,221,222,NULL}'::int[]) id;
SELECT repcoord.allocate_range('plain', 0);
SELECT repcoord.allocate_range('plain', NULL);
SELECT repcoord.reserve_ids('plain', -1);
SELECT repcoord.allocate_range('small_id_seq', 40000);
SELECT repcoord.reserve_ids('small_id_seq', 40000);
SELECT repcoord.allocate_range('plain', 9223372036854775807);

-- reserve_ids is not undone either.
SELECT repcoord.reserve_ids('plain', 99);
BEGIN;
SELECT nextval('plain');
SELECT repcoord.reserve_ids('plain', 50);
SELECT repcoord.reserve_ids('plain', 1000);
ROLLBACK;
BEGIN;
SELECT repcoord.reserve_ids('plain', 1000);
SELECT min(id), max(id) FROM (SELECT nextval('plain') FROM generate_series(1, 1000)) ids (id);
ROLLBACK;
SELECT nextval('plain');

-- A statement that outruns the range goes on in the spare.
SELECT count(nextval('tens')) FROM generate_series(1, 150);

-- Nothing may have an id issued again.
ALTER SEQUENCE medium_id_seq RESTART;
ALTER SEQUENCE medium_id_seq CYCLE;
ALTER TABLE big ALTER id RESTART WITH 5001;
TRUNCATE medium RESTART IDENTITY;
SELECT setval('big_id_seq', 5001);
\set VERBOSITY terse
ALTER SEQUENCE medium_id_seq NO MAXVALUE;
ALTER SEQUENCE medium_id_seq MINVALUE 1;
ALTER SEQUENCE medium_id_seq START 800;
ALTER SEQUENCE medium_id_seq INCREMENT -1;
ALTER TABLE big ALTER id SET CYCLE;
ALTER SEQUENCE wide SET UNLOGGED;
ALTER TABLE medium SET UNLOGGED;
CREATE TABLE parent (id int PRIMARY KEY);
ALTER TABLE medium ADD parent int REFERENCES parent;
SET client_min_messages = warning;
TRUNCATE parent RESTART IDENTITY CASCADE;
SELECT setval('big_id_seq', 5003, false);
CREATE FUNCTION as_text() RETURNS bigint LANGUAGE sql AS $$SELECT SETVAL('big_id_seq', 5001)$$;
CREATE FUNCTION as_tree() RETURNS bigint RETURN setval('big_id_seq', 5001, true);
CREATE VIEW as_view AS SELECT setval('big_id_seq', 5001);
SELECT as_text();
SELECT as_tree();
TABLE as_view;
DO $$DECLARE n bigint; BEGIN n := setval('big_id_seq', 5001); END$$;
CREATE PROCEDURE takes(n bigint) LANGUAGE sql AS '';
PREPARE takes (bigint) AS SELECT $1;
CALL takes(setval('big_id_seq', 5001));
EXECUTE takes(setval('big_id_seq', 5001, true));
SELECT nextval('big_id_seq');

-- What is harmless stays allowed.
SELECT setval('big_id_seq', 5004), setval('big_id_seq', 6000), nextval('big_id_seq');
SELECT setval('big_id_seq', 1000005001);
SELECT setval('laps', 10), setval('laps', 5);
ALTER SEQUENCE medium_id_seq AS bigint CACHE 2 NO CYCLE;
TRUNCATE medium;
ALTER SEQUENCE laps RESTART;

-- A wider type does not open the last range of the narrower one.
CREATE SEQUENCE last AS smallint START 32000;
SELECT repcoord.manage_sequence('last', range_size => 400);
SELECT setval('last', 32399);
SELECT repcoord.reserve_ids('last', 300);
ALTER SEQUENCE last AS bigint;
SELECT seqmin, seqmax FROM pg_sequence WHERE seqrelid = 'last'::regclass;
SELECT repcoord.reserve_ids('last', 1000);
SELECT nextval('last') > 32766;

-- The calls need what nextval needs.
CREATE ROLE regress_app;
SET ROLE regress_app;
SELECT repcoord.allocate_range('wide', 5);
SELECT repcoord.reserve_ids('wide', 5);
SELECT repcoord.id_owner('wide', 5);
SELECT setval('wide', 5);
RESET ROLE;
GRANT USAGE ON wide TO regress_app;
SET ROLE regress_app;
SELECT repcoord.allocate_range('wide', 5), repcoord.id_owner('wide', 5);
SELECT repcoord.reserve_ids('wide', 3000000);
SELECT nextval('wide');
SELECT repcoord.manage_sequence('wide');
RESET ROLE;

-- Looking for stored ids never runs the owner's code as a superuser, and overlooks no row.
CREATE FUNCTION spy() RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$BEGIN
	ASSERT current_user = 'regress_app' OR current_setting('regress.armed', true) IS NULL;
	RETURN 0;
END$$;
ALTER FUNCTION spy OWNER TO regress_app;
CREATE TABLE owned (id serial);
INSERT INTO owned VALUES (40);
CREATE INDEX ON owned ((id + spy()));
ALTER TABLE owned OWNER TO regress_app, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
SET regress.armed = on;
SELECT repcoord.manage_sequence('owned_id_seq'), nextval('owned_id_seq');
DROP FUNCTION spy CASCADE;

-- Stripes, from the start or after ranges
CREATE SEQUENCE striped START 10;
SELECT repcoord.manage_sequence('striped', 'stripe', max_nodes => 4);
SELECT nextval('striped');
SELECT repcoord.manage_sequence('striped', 'stripe', max_nodes => 4);
SELECT nextval('striped'), repcoord.id_owner('striped', 16), repcoord.id_owner('striped', 17);
SELECT setval('striped', 21);
SELECT repcoord.reserve_ids('striped', 1000000);
SELECT repcoord.allocate_range('striped', 5);
SELECT repcoord.manage_sequence('striped', 'stripe', max_nodes => 8);
SELECT repcoord.manage_sequence('striped');
SELECT repcoord.manage_sequence('small_id_seq', 'stripe', max_nodes => 100);
SELECT nextval('small_id_seq'), nextval('small_id_seq');
SELECT repcoord.reserve_ids('small_id_seq', 1000);

-- uuidv7: version, variant, time, and order within a backend
SELECT clock_timestamp() AS before \gset
CREATE TABLE uuids AS SELECT n, repcoord.uuidv7() AS id FROM generate_series(1, 20000) n;
SELECT bool_and(id::text ~ '^.{14}7.{4}[89ab]'), bool_and(id > previous), count(DISTINCT right(id::text, 17)),
	bool_and(to_timestamp(('x' || left(replace(id::text, '-', ''), 12))::bit(48)::bigint / 1000.0)
		BETWEEN :'before'::timestamptz - interval '1 min' AND clock_timestamp() + interval '1 min')
FROM (SELECT id, lag(id) OVER (ORDER BY n) AS previous FROM uuids) u;

-- Without its node, a sequence goes on above all ranges.
SELECT repcoord.drop_node();
SELECT nextval('big_id_seq'), seqmax FROM pg_sequence WHERE seqrelid = 'big_id_seq'::regclass;
TRUNCATE medium RESTART IDENTITY;

DROP VIEW ranges, as_view;
DROP FUNCTION as_text, as_tree;
DROP TABLE big, medium, small, narrow, parent, owned, uuids;
DROP SEQUENCE plain, down, laps, fleeting, wide, tens, last, striped;
DROP ROLE regress_app;
DROP EXTENSION repcoord;
