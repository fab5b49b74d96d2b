-- DDL that would break a rule is refused, and other DDL is left alone.
\set SHOW_CONTEXT never
CREATE EXTENSION repcoord;
SELECT format('host=%s port=%s dbname=%s', current_setting('unix_socket_directories'),
	current_setting('port'), current_database()) AS dsn \gset
SELECT repcoord.create_node('a', :'dsn');

CREATE TABLE items (id int PRIMARY KEY, shop int NOT NULL, secret int, spare int);
CREATE UNIQUE INDEX items_identity ON items (id, shop);
SELECT repcoord.publish('s', 'items', 'shop = 1', exclude_columns => '{secret}');

-- A filter's column cannot go, and the rule follows a rename.
ALTER TABLE items DROP COLUMN shop;
ALTER TABLE items RENAME shop TO store;
ALTER TABLE items RENAME secret TO private;
SELECT row_filter, exclude_columns FROM repcoord.rule;
ALTER TABLE items RENAME store TO shop;

-- The replica identity
ALTER TABLE items REPLICA IDENTITY DEFAULT;
ALTER TABLE items REPLICA IDENTITY NOTHING;
BEGIN;
DROP INDEX items_identity;
ROLLBACK;
DROP INDEX CONCURRENTLY items_identity;

ALTER TABLE items SET UNLOGGED;

-- None of these harms the rule.
ALTER TABLE items RENAME spare TO extra;
ALTER TABLE items DROP COLUMN extra;
ALTER TABLE items ALTER shop TYPE bigint;
ALTER TABLE items RENAME TO goods;

-- A column that can be stored out of line raises the identity, which frees the index.
ALTER TABLE goods ADD COLUMN note text;
DROP INDEX items_identity;

-- A filter's column cannot go by cascade either.
CREATE DOMAIN level AS int;
CREATE TABLE alerts (id int PRIMARY KEY, level level);
SELECT repcoord.publish('s', 'alerts', 'level > 1', operations => '{insert}');
DROP DOMAIN level CASCADE;
SELECT repcoord.unpublish('s', 'alerts');
DROP DOMAIN level CASCADE;

-- Partitions come under their parent's rule.
CREATE TABLE parted (id int) PARTITION BY LIST (id);
SELECT repcoord.publish('s', 'parted');
CREATE UNLOGGED TABLE parted_1 PARTITION OF parted FOR VALUES IN (1);
CREATE TABLE parted_2 (id int);
ALTER TABLE parted ATTACH PARTITION parted_2 FOR VALUES IN (2);
ALTER TABLE parted_2 REPLICA IDENTITY DEFAULT;
ALTER TABLE parted DETACH PARTITION parted_2;
ALTER TABLE parted_2 REPLICA IDENTITY DEFAULT;

-- A dropped table takes its rules with it.
DROP TABLE goods, alerts, parted, parted_2;
SELECT count(*) FROM repcoord.rule;
DROP EXTENSION repcoord;
