-- What create_mirror and its kin refuse.  The TAP files here test the mirrors that they make.
\set SHOW_CONTEXT never
CREATE EXTENSION repcoord;
SELECT format('host=%s port=%s dbname=%s', current_setting('unix_socket_directories'),
	current_setting('port'), current_database()) AS dsn,
	'file://' || current_setting('data_directory') || '/lake' AS folder \gset
SELECT repcoord.create_mirror('m', :'folder', '{s}');
SELECT repcoord.create_node('a', :'dsn');
CREATE TABLE items (id int PRIMARY KEY);
SELECT repcoord.publish('s', 'items'), repcoord.publish('t', 'items');

-- Names and sets.
SELECT repcoord.create_mirror('', :'folder', '{s}');
SELECT repcoord.create_mirror(repeat('m', 60), :'folder', '{s}');
SELECT repcoord.create_mirror('m', :'folder', '{}');
SELECT repcoord.create_mirror('m', :'folder', '{s,NULL}');
SELECT repcoord.create_mirror('m', :'folder', '{x}');

-- Locations.
SELECT repcoord.create_mirror('m', NULL, '{s}');
SELECT repcoord.create_mirror('m', 'file:///no/such/folder', '{s}');
\set VERBOSITY sqlstate
SELECT repcoord.create_mirror('m', 'file:///dev/null', '{s}');
\set VERBOSITY default
SELECT repcoord.create_mirror('m', 'lake', '{s}');
\set VERBOSITY terse
SELECT repcoord.create_mirror('m', 'file://lake', '{s}');
SELECT repcoord.create_mirror('m', 'file:///', '{s}');
SELECT repcoord.create_mirror('m', 'file:///a/../b', '{s}');
SELECT repcoord.create_mirror('m', 'file:///a//b', '{s}');
SELECT repcoord.create_mirror('m', 'file:///a#b', '{s}');
SELECT repcoord.create_mirror('m', 's3://', '{s}');
SELECT repcoord.create_mirror('m', 's3://key:secret@bucket/a', '{s}');
SELECT repcoord.create_mirror('m', 'gs://bucket', '{s}');
\set VERBOSITY default
SELECT repcoord.parse_location(l) FROM unnest('{/a/b/," s3://bucket/ ",s3://my.bucket/a b/c=1}'::text[]) l;

-- Options.
SELECT repcoord.create_mirror('m', :'folder', '{s}', '[]');
SELECT repcoord.create_mirror('m', :'folder', '{s}', '{"capture": 1}');
SELECT repcoord.create_mirror('m', :'folder', '{s}', '{"capture_interval": "soon"}');
SELECT repcoord.create_mirror('m', :'folder', '{s}', '{"apply_interval": -1}');
SELECT repcoord.create_mirror('m', :'folder', '{s}', '{"file_size": "1 TB"}');
SELECT repcoord.create_mirror('m', :'folder', '{s}', '{"keep_snapshots": 1.5}');
SELECT repcoord.create_mirror('m', :'folder', '{s}', '{"max_deleted_share": "NaN"}');
SELECT repcoord.create_mirror('m', :'folder', '{s}', '{"on_unrepresentable": "skip"}');
SELECT repcoord.create_mirror('m', :'folder', '{s}', '{"region": "us-east-1"}');
SELECT repcoord.parse_mirror_options('s3://bucket', '{"endpoint": "http://key:secret@127.0.0.1"}');
SELECT repcoord.parse_mirror_options('s3://bucket', '{"access_key_id": "key"}');
SELECT repcoord.parse_mirror_options('s3://bucket', '{"access_key_id": "key", "secret_access_key": "secret\n"}');

-- A role that may configure repcoord still may not write to the server's disk.
CREATE ROLE regress_operator IN ROLE repcoord_admin;
GRANT CREATE ON DATABASE :"DBNAME" TO regress_operator;
ALTER TABLE items OWNER TO regress_operator;
CREATE SCHEMA taken_live AUTHORIZATION regress_operator;
SELECT repcoord.create_mirror('taken', :'folder', '{s}');
SET ROLE regress_operator;
SELECT repcoord.create_mirror('m', :'folder', '{s}');
RESET ROLE;
GRANT pg_write_server_files TO regress_operator;

-- A call that is rolled back leaves the location free, and one that is repeated changes nothing.
BEGIN;
SELECT repcoord.create_mirror('undone', :'folder', '{s}');
ROLLBACK;
SET ROLE regress_operator;
SELECT repcoord.create_mirror('m', :'folder', '{s}', '{"apply_interval": 60}');
SELECT repcoord.create_mirror('m', :'folder', '{s}', '{"apply_interval": 60}');
SELECT repcoord.create_mirror('m', :'folder', '{t}');
CALL repcoord.flush_mirror('m');
TABLE m_live.items;
RESET ROLE;
SELECT name, sets, options FROM repcoord.mirrors;
SELECT mirror, table_name, state, rows, copies, live_view FROM repcoord.mirror_tables;
TABLE repcoord.iceberg_namespace_properties ORDER BY 2;

CALL repcoord.flush_mirror('x');
SELECT repcoord.mirror_snapshot('x');
SELECT repcoord.alter_mirror('x', '{}');
SELECT repcoord.alter_mirror('m', '3');
SELECT repcoord.resync_mirror('m', 'pg_class');
SELECT repcoord.export_query('m', NULL, 'SELECT 1');
BEGIN;
CALL repcoord.flush_mirror('m');
ROLLBACK;

-- What is written in C refuses any argument that it cannot use.
CALL repcoord.flush_mirror(NULL);
CALL repcoord.flush_mirror('m', NULL);
SELECT repcoord.export_query(NULL, 'e', 'SELECT 1');
SELECT repcoord.export_query('m', 'e', NULL);
SELECT repcoord.export_query('m', 'e', '');
SELECT repcoord.claim_location('00000000-0000-0000-0000-000000000000', '', true);
SELECT state, errors FROM repcoord.mirror_status('00000000-0000-0000-0000-000000000000', -1);
SELECT repcoord.hurry_mirror(id, 'FFFFFFFF/FFFFFFFF', true) FROM repcoord.mirror;
CREATE FOREIGN TABLE stray (id int OPTIONS (attnum '-1')) SERVER repcoord_live;
TABLE stray;
DROP FOREIGN TABLE stray;

SELECT repcoord.drop_mirror('m');
SELECT repcoord.drop_mirror('m');
SELECT repcoord.drop_node();
CALL repcoord.wait_for_sync();
SELECT count(*) FROM pg_replication_slots;

DROP TABLE items;
DROP OWNED BY regress_operator;
DROP ROLE regress_operator;
DROP EXTENSION repcoord;
