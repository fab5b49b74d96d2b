-- Each table gets the cheapest replica identity that serves its rule.
\set SHOW_CONTEXT never
CREATE EXTENSION repcoord;
SELECT format('host=%s port=%s dbname=%s', current_setting('unix_socket_directories'),
	current_setting('port'), current_database()) AS dsn \gset
SELECT repcoord.create_node('a', :'dsn');

-- The identity in place serves.
CREATE TABLE keyed (id int PRIMARY KEY, n int);
SELECT repcoord.publish('s', 'keyed', 'id > 0');
CREATE TABLE appended (n int);
SELECT repcoord.publish('s', 'appended', 'n > 0', operations => '{insert}');

-- A unique index covers the key and the filter.
CREATE TABLE indexed (id int PRIMARY KEY, n int NOT NULL, UNIQUE (id, n));
SELECT repcoord.publish('s', 'indexed', 'n > 0');

-- Only FULL will do.
CREATE TABLE keyless (n int);
SELECT repcoord.publish('s', 'keyless');
CREATE TABLE unindexed (id int PRIMARY KEY, n int NOT NULL);
SELECT repcoord.publish('s', 'unindexed', 'n > 0');
CREATE TABLE nullable (id int PRIMARY KEY, n int, UNIQUE (id, n));
SELECT repcoord.publish('s', 'nullable', 'n > 0');
CREATE TABLE toasted (id int PRIMARY KEY, body text);
SELECT repcoord.publish('s', 'toasted', 'id > 0');

-- Every partition is raised, a later one too.
CREATE TABLE parted (id int) PARTITION BY LIST (id);
CREATE TABLE parted_1 PARTITION OF parted FOR VALUES IN (1);
SELECT repcoord.publish('s', 'parted');
CREATE TABLE parted_2 PARTITION OF parted FOR VALUES IN (2);

-- The caller forbids the change.
CREATE TABLE untouched (id int PRIMARY KEY, n int);
SELECT repcoord.publish('s', 'untouched', 'n > 0', fix_identity => false);

-- FULL would fail the updates of a table whose columns a core publication lists.
CREATE TABLE listed (id int PRIMARY KEY, n int);
CREATE PUBLICATION core FOR TABLE listed (id);
SELECT repcoord.publish('s', 'listed', 'n > 0');
UPDATE listed SET n = 1;

SELECT relname, relreplident FROM pg_class
WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' ORDER BY relname;

DROP PUBLICATION core;
DROP TABLE keyed, appended, indexed, keyless, unindexed, nullable, toasted, parted, untouched, listed;
DROP EXTENSION repcoord;
