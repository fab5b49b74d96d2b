-- The JSON format and the options of the output plugin.
\set SHOW_CONTEXT never
CREATE EXTENSION repcoord;
SELECT format('host=%s port=%s dbname=%s', current_setting('unix_socket_directories'),
	current_setting('port'), current_database()) AS dsn \gset
SELECT repcoord.create_node('a', :'dsn');

CREATE TABLE items (id int PRIMARY KEY, name varchar(20));
CREATE TABLE kinds (b bool, n numeric(5, 2), f float8, raw bytea, list int[], doc jsonb);
CREATE TABLE notes (id int PRIMARY KEY, seen bool, body text);
ALTER TABLE notes ALTER body SET STORAGE EXTERNAL;
INSERT INTO notes VALUES (1, false, repeat('x', 10000));
CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY LIST (id);
CREATE TABLE parted_1 PARTITION OF parted FOR VALUES IN (1);
SELECT repcoord.publish_schema('s', 'public');
SET repcoord.replicate_ddl = off;
CREATE TABLE unpublished (id int);
RESET repcoord.replicate_ddl;

SELECT slot_name FROM pg_create_logical_replication_slot('json', 'repcoord');
CREATE FUNCTION changes(VARIADIC options text[] = '{}') RETURNS SETOF text LANGUAGE sql AS $$
	SELECT data FROM pg_logical_slot_get_changes('json', NULL, NULL,
		VARIADIC '{sets,s,format,json}' || options)
$$;
\pset format unaligned

BEGIN;
INSERT INTO items VALUES (1, E'a "b"\n'), (2, NULL);
UPDATE items SET name = 'c' WHERE id = 1;
UPDATE items SET id = 3 WHERE id = 2;
DELETE FROM items WHERE id = 1;
COMMIT;
TRUNCATE items;
SELECT changes();

-- A transaction with nothing to send has no lines.
INSERT INTO unpublished VALUES (1);
BEGIN;
INSERT INTO items VALUES (4);
ROLLBACK;
SELECT changes();

-- JSON has no number for NaN, so it is a string.
INSERT INTO kinds VALUES (true, 1.5, 'NaN', '\x00ff', '{1,2}', '{"a": 1}');
SELECT changes('include-transaction', 'off');
INSERT INTO kinds (n, f) VALUES (1.5, 'NaN');
SELECT changes('include-transaction', 'off', 'include-types', 'off',
	'numeric-data-types-as-string', 'on');

-- An unchanged value that is stored out of line is left out.
UPDATE notes SET seen = true;
SELECT changes('include-transaction', 'off');

-- A partition goes under its parent's name, so truncating it alone is a gap.
INSERT INTO parted VALUES (1);
TRUNCATE parted_1;
TRUNCATE parted;
SELECT changes('include-transaction', 'off');

INSERT INTO items VALUES (5);
SELECT ARRAY(SELECT json_object_keys(line::json)) AS keys
FROM changes('include-xids', 'on', 'include-timestamp', 'on', 'include-lsn', 'on') line;

-- Bad options
SELECT changes('colour', 'red');
SELECT changes('origin', 'some');
SELECT changes('include-lsn', 'maybe');
SELECT changes('sets', 't');
SELECT data FROM pg_logical_slot_get_changes('json', NULL, NULL, 'format', 'json');
SELECT data FROM pg_logical_slot_get_changes('json', NULL, NULL, 'sets', 't', 'format', 'json');
\pset format aligned

SELECT pg_drop_replication_slot('json');
DROP FUNCTION changes;
DROP TABLE items, kinds, notes, parted, unpublished;
DROP EXTENSION repcoord;
