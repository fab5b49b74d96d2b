-- Putting tables into sets, and what is refused.
\set SHOW_CONTEXT never
CREATE EXTENSION repcoord;
SELECT format('host=%s port=%s dbname=%s', current_setting('unix_socket_directories'),
	current_setting('port'), current_database()) AS dsn \gset
SELECT repcoord.create_node('a', :'dsn');

CREATE TABLE items (id int PRIMARY KEY, name text, "Price" int);
CREATE VIEW rules AS
	SELECT set_name, relid, operations, columns, exclude_columns FROM repcoord.rule
	ORDER BY set_name, relid::text;

-- Only logged tables of the application
CREATE UNLOGGED TABLE scratch (id int);
CREATE TEMP TABLE passing (id int);
CREATE SEQUENCE counter;
SELECT repcoord.publish('s', 'rules');
SELECT repcoord.publish('s', 'scratch');
SELECT repcoord.publish('s', 'passing');
SELECT repcoord.publish('s', 'counter');
SELECT repcoord.publish('s', 'pg_class');
SELECT repcoord.publish('s', 'repcoord.connection');
SELECT repcoord.publish('s', NULL);

-- Bad arguments
SELECT repcoord.publish('', 'items');
SELECT repcoord.publish('repcoord_distributed', 'items');
SELECT repcoord.publish('s', 'items', operations => '{upsert}');
SELECT repcoord.publish('s', 'items', operations => '{}');
SELECT repcoord.publish('s', 'items', columns => '{id,colour}');
SELECT repcoord.publish('s', 'items', columns => '{id}', exclude_columns => '{name}');
SELECT repcoord.publish('s', 'items', columns => '{}');
SELECT repcoord.publish('s', 'items', exclude_columns => '{id}');
SELECT count(*) FROM repcoord.replication_set;

-- A second call replaces the rule, and each set has its own.
SELECT repcoord.publish('s', 'items');
SELECT repcoord.publish('s', 'items', columns => '{ID,Price}', operations => '{INSERT,update}');
SELECT repcoord.publish('t', 'items', exclude_columns => '{id}', operations => '{insert}');
TABLE rules;

SELECT repcoord.unpublish('t', 'items');
SELECT repcoord.unpublish('t', 'items');
SELECT repcoord.unpublish('u', 'items');

-- In a schema, partitions go with their parent, and an existing rule is kept.
CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE parted_1 PARTITION OF parted FOR VALUES FROM (0) TO (10);
SELECT repcoord.publish_schema('s', 'public');
SELECT repcoord.publish_schema('s', 'nowhere');
SELECT repcoord.publish_schema('s', 'pg_catalog');
TABLE rules;

DROP VIEW rules;
DROP TABLE items, scratch, passing, parted;
DROP SEQUENCE counter;
DROP EXTENSION repcoord;
