-- Row filters: what they may use, and what they let through.
\set SHOW_CONTEXT never
CREATE EXTENSION repcoord;
SELECT format('host=%s port=%s dbname=%s', current_setting('unix_socket_directories'),
	current_setting('port'), current_database()) AS dsn \gset
SELECT repcoord.create_node('a', :'dsn');

CREATE TYPE mood AS ENUM ('calm', 'cross');
CREATE FUNCTION is_even(n int) RETURNS boolean IMMUTABLE LANGUAGE sql RETURN n % 2 = 0;
CREATE TABLE moods (id int PRIMARY KEY, mood mood, at timestamptz);

SELECT repcoord.publish('s', 'moods', 'colour = 1');
SELECT repcoord.publish('s', 'moods', 'id + 1');
SELECT repcoord.publish('s', 'moods', 'id > 1 ORDER BY 1');
SELECT repcoord.publish('s', 'moods', 'id > random()');
SELECT repcoord.publish('s', 'moods', 'at < now()');
SELECT repcoord.publish('s', 'moods', 'id IN (SELECT 1)');
SELECT repcoord.publish('s', 'moods', 'is_even(id)');
SELECT repcoord.publish('s', 'moods', $$mood = 'calm'$$);
SELECT repcoord.publish('s', 'moods', 'id > 1 / 0');

CREATE TABLE orders (id int PRIMARY KEY, region char(2), secret int);
SELECT repcoord.publish('eu', 'orders', $$region = 'eu'$$, exclude_columns => '{secret}');
SELECT repcoord.publish('us', 'orders', $$region = 'us'$$, exclude_columns => '{secret}');
SELECT repcoord.publish('new', 'orders', columns => '{id}', operations => '{insert}');
SELECT repcoord.publish('risky', 'orders', '100 / secret > 1', columns => '{id}',
	operations => '{insert}');

SELECT slot_name FROM pg_create_logical_replication_slot('filters', 'repcoord');
PREPARE changes AS SELECT data FROM pg_logical_slot_peek_changes('filters', NULL, NULL,
	'sets', $1, 'format', 'json', 'include-transaction', 'off', 'include-types', 'off');

INSERT INTO orders VALUES (1, 'eu', 7), (2, 'us', 7), (3, NULL, 0);
UPDATE orders SET secret = 8 WHERE id = 1;
UPDATE orders SET region = 'eu' WHERE id = 2;
DELETE FROM orders WHERE id IN (1, 3);

\pset format unaligned
-- Row 2 enters one filter as an insert, and leaves the other as a delete.
EXECUTE changes('eu');
EXECUTE changes('us');

-- A row goes out once if any set passes it.
EXECUTE changes('eu,us');

EXECUTE changes('new');

-- A filter that fails on a row leaves a gap, and decoding goes on.
EXECUTE changes('risky');
\pset format aligned

SELECT pg_drop_replication_slot('filters');
DROP TABLE moods, orders;
DROP FUNCTION is_even;
DROP TYPE mood;
DROP EXTENSION repcoord;
