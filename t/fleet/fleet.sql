-- A hub's rules and ID ranges, before it has workers.
\set SHOW_CONTEXT never
CREATE EXTENSION repcoord;
SELECT format('host=%s port=%s dbname=%s', current_setting('unix_socket_directories'),
	current_setting('port'), current_database()) AS dsn \gset
SELECT repcoord.create_node('hub', :'dsn');

CREATE TABLE customers (id int PRIMARY KEY, worker_id int NOT NULL, since date, notes text);
CREATE TABLE events (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, worker_id int, day date);
CREATE TABLE tickets (id serial PRIMARY KEY);
CREATE TABLE flags (id smallserial PRIMARY KEY);

-- Refused calls do not make the node a hub.
SELECT repcoord.distribute('customers', route_by => 'owner');
SELECT repcoord.distribute('customers', route_by => 'since');
SELECT repcoord.collect('events', node_column => 'day');
SELECT repcoord.collect('events', node_column => 'id');
SELECT repcoord.collect('events', operations => '{insert,delete}');
SELECT * FROM repcoord.nodes;

SELECT repcoord.distribute('customers', route_by => 'worker_id', exclude_columns => '{notes}');
SELECT * FROM repcoord.nodes;

-- A range starts above every id in use, and its size follows the column's type.
INSERT INTO events (worker_id) SELECT 0 FROM generate_series(1, 5);
INSERT INTO tickets VALUES (700);
SELECT repcoord.collect('events', node_column => 'worker_id');
SELECT repcoord.collect('tickets');
SELECT repcoord.collect('flags');
INSERT INTO events (worker_id) VALUES (0) RETURNING id;
INSERT INTO tickets DEFAULT VALUES RETURNING id;

-- A repeated call gives no more ranges.
SELECT repcoord.collect('events', node_column => 'worker_id', operations => '{insert,delete}');
SELECT sequence_name, node, low, high, state, remaining FROM repcoord.id_ranges ORDER BY 1, 3;

CREATE TABLE laps (id int GENERATED ALWAYS AS IDENTITY (CYCLE));
SELECT repcoord.collect('laps');

-- A table and its partitions take one rule.
CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY LIST (id);
CREATE TABLE parted_1 PARTITION OF parted FOR VALUES IN (1);
SELECT repcoord.distribute('parted');
SELECT repcoord.collect('parted_1');

-- The columns that name a node are guarded until the rule ends.
ALTER TABLE customers DROP COLUMN worker_id;
ALTER TABLE events RENAME worker_id TO node;
ALTER TABLE events DROP COLUMN node;
SELECT repcoord.unmanage('events');
SELECT repcoord.unmanage('events');
ALTER TABLE events DROP COLUMN node;

SELECT repcoord.remove_worker('w1');

-- A range outlives its table's rule, but not its sequence.
DROP TABLE tickets;
SELECT sequence_name, low, state FROM repcoord.id_ranges ORDER BY 1, 2;

DROP TABLE customers, events, flags, laps, parted;
DROP EXTENSION repcoord;
