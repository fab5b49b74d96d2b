-- The hub of t/ops/release.pl.  The oldest release that is listed in "releases" must accept this file.

-- What the clients write.  "token" names a transaction.  An id that is issued twice fits the
-- key of events, and a change that is applied twice shows in lines, which has no key, or in the counter.
CREATE TABLE events (
	id bigint GENERATED ALWAYS AS IDENTITY,
	worker_id int NOT NULL DEFAULT 0,
	token int NOT NULL,
	PRIMARY KEY (id, worker_id)
) PARTITION BY LIST (worker_id);
CREATE TABLE events_hub PARTITION OF events FOR VALUES IN (0);
CREATE TABLE lines (token int NOT NULL);
CREATE TABLE notices (token int PRIMARY KEY);
CREATE TABLE stock (id int PRIMARY KEY, n int NOT NULL);
INSERT INTO stock VALUES (1, 0);

SELECT repcoord.collect('events', node_column => 'worker_id'), repcoord.collect('lines', operations => '{insert}');
SELECT repcoord.distribute('notices');
SELECT repcoord.share('stock'), repcoord.set_counter_column('stock', 'n');

-- These have parked changes.
CREATE TABLE orders (id int, worker_id int, quantity int, PRIMARY KEY (id, worker_id)) PARTITION BY LIST (worker_id);
CREATE TABLE badges (id int PRIMARY KEY, label text);
SELECT repcoord.collect('orders', node_column => 'worker_id'), repcoord.distribute('badges');

-- Writes to this one cross.
CREATE TABLE settings (id int PRIMARY KEY, writer text);
INSERT INTO settings SELECT generate_series(1, 6), 'nobody';
SELECT repcoord.share('settings');

-- Of each three, one is altered, one truncated and one dropped.
CREATE TABLE products (id int PRIMARY KEY, price int);
CREATE TABLE offers (id int PRIMARY KEY);
CREATE TABLE seasons (id int PRIMARY KEY);
INSERT INTO products VALUES (1, 1);
INSERT INTO offers VALUES (1);
INSERT INTO seasons VALUES (1);
SELECT repcoord.distribute(t) FROM unnest('{products,offers,seasons}'::regclass[]) t;

CREATE TABLE readings (id int PRIMARY KEY, value int);
CREATE TABLE samples (id int PRIMARY KEY, worker_id int);
CREATE TABLE drafts (id int PRIMARY KEY);
SELECT repcoord.collect('readings'), repcoord.collect('drafts');
SELECT repcoord.collect('samples', node_column => 'worker_id', operations => '{insert,update,delete,truncate}');

CREATE TABLE customers (id int PRIMARY KEY, worker_id int, secret text);
INSERT INTO customers VALUES (1, 1, 'hidden'), (2, 2, 'hidden');
SELECT repcoord.distribute('customers', route_by => 'worker_id', exclude_columns => '{secret}');

SELECT repcoord.publish('reports', t) FROM unnest('{notices,badges,products,offers,seasons}'::regclass[]) t;
SELECT repcoord.publish('reports', 'lines', operations => '{insert}');
SELECT repcoord.publish('lake', t) FROM unnest('{events,stock}'::regclass[]) t;
