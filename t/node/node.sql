-- Making and dropping a node, and the calls that need no second one.
\set SHOW_CONTEXT never
CREATE EXTENSION repcoord;
SELECT format('host=%s port=%s dbname=%s', current_setting('unix_socket_directories'),
	current_setting('port'), current_database()) AS dsn \gset

CREATE TABLE items (id int PRIMARY KEY);

-- Nothing can be configured before there is a node.
SELECT repcoord.publish('s', 'items');
SELECT repcoord.distribute('items');
SELECT repcoord.pause();

-- Bad names
SELECT repcoord.create_node(NULL, :'dsn');
SELECT repcoord.create_node(' ', :'dsn');
SELECT repcoord.create_node(repeat('n', 64), :'dsn');

-- Bad DSNs.  The message for a malformed one must not quote it.
SELECT repcoord.create_node('a', NULL);
SELECT repcoord.create_node('a', 'password=secret oops');
SELECT repcoord.create_node('a', :'dsn' || ' dbname=postgres');
\set VERBOSITY sqlstate
SELECT repcoord.create_node('a', :'dsn' || ' dbname=no_such_database');
\set VERBOSITY default

-- Neither a failure nor a rollback leaves a node.
BEGIN;
SELECT repcoord.create_node('a', :'dsn');
ROLLBACK;
SELECT * FROM repcoord.nodes;

-- The call may be repeated, but only under the same name.
SELECT repcoord.create_node('a', :'dsn' || ' dbname=no_such_database', check_dsn => false);
SELECT repcoord.create_node('a', :'dsn');
SELECT repcoord.create_node('b', :'dsn');
SELECT * FROM repcoord.nodes;

-- Refused subscriptions and workers
SELECT repcoord.subscribe('sub', :'dsn', '{s}');
SELECT repcoord.subscribe('sub', :'dsn' || ' dbname=postgres', '{s}');
SELECT repcoord.subscribe('sub', :'dsn', '{}');
SELECT repcoord.subscribe('sub', :'dsn', '{s}', origin => 'some');
SELECT repcoord.add_worker('w', :'dsn');
SELECT repcoord.add_worker('w', :'dsn' || ' dbname=postgres', node_id => 0);
SELECT * FROM repcoord.nodes;

-- With no subscriptions
SELECT repcoord.pause('sub');
SELECT repcoord.unsubscribe('sub');
SELECT repcoord.pause(), repcoord.resume();
SELECT * FROM repcoord.status;
SELECT * FROM repcoord.tables;
SELECT * FROM repcoord.leftovers;
SELECT * FROM repcoord.conflict_stats();

-- It would hold a snapshot while it waits.
BEGIN;
CALL repcoord.wait_for_sync();
ROLLBACK;

-- A dropped node frees its name.
SELECT repcoord.drop_node();
SELECT repcoord.drop_node();
SELECT repcoord.create_node('b', :'dsn');
SELECT * FROM repcoord.nodes;

DROP TABLE items;
DROP EXTENSION repcoord;
