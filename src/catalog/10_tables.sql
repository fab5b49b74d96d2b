-- Our tables.  They have no foreign keys, whose triggers sleep in apply workers.

-- This database's node, its sources, and its hub or its workers.
CREATE TABLE repcoord.node (
	name text PRIMARY KEY,
	uuid uuid NOT NULL UNIQUE,
	node_id int,
	role text NOT NULL CHECK (role IN ('hub', 'worker', 'peer')),
	is_local boolean NOT NULL DEFAULT false,
	system text NOT NULL,						-- see this_system()
	fleet_version bigint NOT NULL DEFAULT 1,	-- rises with what a hub must tell its workers
	last_worker_id int NOT NULL DEFAULT 0,
	edition uuid DEFAULT pg_catalog.gen_random_uuid(),	-- changes when a restore has changed its OIDs
	slot_name text								-- on a worker, the hub's slot here
);
CREATE UNIQUE INDEX node_one_local ON repcoord.node (is_local) WHERE is_local;

-- At most one row.  node/standing.c reads it by position.
CREATE TABLE repcoord.incarnation (
	system text PRIMARY KEY,
	seal uuid NOT NULL,
	upgrade text CHECK (upgrade IN ('frozen', 'drained')),
	restored_at timestamptz
);

-- The subscribers' slots that an upgrade has replaced.  No change lies between the two positions.
CREATE TABLE repcoord.handover (
	slot_name text PRIMARY KEY,
	final_lsn pg_lsn NOT NULL,
	start_lsn pg_lsn,
	history jsonb				-- ours, at start_lsn
);

-- DSNs stand apart, so that no view or message of another table shows one.
CREATE TABLE repcoord.connection (
	id uuid PRIMARY KEY,		-- of the local node, a subscription or a cleanup
	dsn text NOT NULL,
	owner regrole NOT NULL
);

-- Each DSN that a lesser role has ever owned.  A call may still hold one that has since been replaced.
CREATE TABLE repcoord.confined_dsn (digest text PRIMARY KEY);

-- pg_read_all_data is bound by row security, but could read the statistics and the TOAST table.
ALTER TABLE repcoord.connection ENABLE ROW LEVEL SECURITY, ALTER dsn SET STATISTICS 0, ALTER dsn SET STORAGE MAIN;
ALTER TABLE repcoord.confined_dsn ENABLE ROW LEVEL SECURITY, ALTER digest SET STATISTICS 0;

-- Configuring calls take turns on this table's lock.  It has no rows.
CREATE TABLE repcoord.configuration_lock ();

CREATE TABLE repcoord.replication_set (
	name text PRIMARY KEY
);

-- publish/rule.c reads these columns by position.
CREATE TABLE repcoord.rule (
	relid regclass,
	set_name text,
	version uuid NOT NULL,		-- changes when subscribers must read the table again
	fix_identity boolean NOT NULL,
	operations text[] NOT NULL,
	row_filter text,
	route_by text,
	columns text[],
	exclude_columns text[],
	serial bigint NOT NULL,		-- on a worker: the hub's definition that the table has
	since pg_lsn NOT NULL,		-- about where it was made
	PRIMARY KEY (relid, set_name)
) WITH (user_catalog_table = true);
ALTER TABLE repcoord.rule
	ALTER set_name SET STORAGE MAIN,
	ALTER operations SET STORAGE MAIN,
	ALTER row_filter SET STORAGE MAIN,
	ALTER route_by SET STORAGE MAIN,
	ALTER columns SET STORAGE MAIN,
	ALTER exclude_columns SET STORAGE MAIN;

CREATE TABLE repcoord.subscription (
	id uuid PRIMARY KEY,
	name text NOT NULL UNIQUE,
	source text NOT NULL,
	owner regrole NOT NULL,
	sets text[] NOT NULL,
	copy_data boolean NOT NULL DEFAULT true,
	create_tables boolean NOT NULL DEFAULT true,
	ddl boolean NOT NULL DEFAULT true,
	origin text NOT NULL DEFAULT 'any',
	name_map jsonb,
	in_fleet boolean NOT NULL DEFAULT false,
	enabled boolean NOT NULL DEFAULT true,
	resumes bigint NOT NULL DEFAULT 0,
	slot_name text NOT NULL,
	start_lsn pg_lsn,			-- where the slot began, once it exists
	skip_lsn pg_lsn,			-- a commit whose changes are all to be parked
	history jsonb,				-- the source's, which our position is part of: see subscribe/30_history.sql
	may_rejoin boolean NOT NULL DEFAULT false,	-- if it has lost its place, it is to start anew
	objects text NOT NULL DEFAULT 'tables'		-- or 'all', which a fleet's has in any case
);

-- A row stays when its table is unpublished, in case that comes back.
CREATE TABLE repcoord.subscribed_table (
	subscription uuid,
	source_id oid,
	source_name text NOT NULL,
	target regclass NOT NULL,
	published boolean NOT NULL DEFAULT true,
	signature text NOT NULL,	-- the versions of its rules
	replicates_deletes boolean NOT NULL,
	size bigint NOT NULL,		-- on the source, when it became due for a copy
	scope_column text,			-- on a hub, with scope_value: the worker's own rows
	scope_value text,
	state text NOT NULL CHECK (state IN ('waiting', 'reconciling', 'ready')),
	sync_lsn pg_lsn,			-- the copy holds every commit before this
	synced_at timestamptz,
	rows_copied bigint NOT NULL DEFAULT 0,
	error text,
	failures int NOT NULL DEFAULT 0,
	retry_at timestamptz,
	conflicts_counted bigint NOT NULL DEFAULT 0,	-- among this many rows of a failed copy
	behind boolean NOT NULL DEFAULT false,	-- the stream has passed over changes after sync_lsn
	rejoining boolean NOT NULL DEFAULT false,	-- what its copy removes or overwrites goes on record
	keeps_extra boolean NOT NULL DEFAULT false,	-- it may have rows that a rewound worker has lost
	resume_lsn pg_lsn,								-- while it is due for a copy: it has had every commit before this
	partitions oid[],								-- the source's, if that copy needs no others
	edits_only boolean NOT NULL DEFAULT false,		-- on a worker: it is collected, and gets the hub's updates
	filtered boolean NOT NULL DEFAULT false,		-- the source holds some rows back
	heard boolean NOT NULL DEFAULT false,			-- the source takes its changes from this node too
	PRIMARY KEY (subscription, source_id)
);
CREATE INDEX ON repcoord.subscribed_table (target);
CREATE INDEX ON repcoord.subscribed_table (subscription) WHERE filtered;

-- Tables that we made, and may therefore give more partitions and columns.
CREATE TABLE repcoord.created_table (
	relid regclass PRIMARY KEY,
	partitions text				-- a digest of the source's, as last followed
);

-- What an ended subscription has left, until the coordinator has removed it.
CREATE TABLE repcoord.cleanup (
	id uuid PRIMARY KEY,
	node text,
	remote_slot text,
	worker_subscription uuid,	-- set if the node is to leave the fleet
	local_slot text,
	error text,
	failures int NOT NULL DEFAULT 0,
	retry_at timestamptz
);

-- On a hub, its workers.
CREATE TABLE repcoord.worker (
	name text PRIMARY KEY,
	subscription uuid NOT NULL UNIQUE,		-- ours, to the worker
	worker_subscription uuid NOT NULL,		-- the worker's, to us
	pushed_version bigint NOT NULL DEFAULT 0,
	ready_version bigint NOT NULL DEFAULT 0,	-- its partitions are attached too
	rejoin_version bigint NOT NULL DEFAULT 0,	-- the push of this one lets its stream start anew
	seal uuid,								-- of its server and edition, when we last checked its ranges
	is_drained boolean NOT NULL DEFAULT false	-- it gets no tenants unasked
);

CREATE TABLE repcoord.fleet_table (
	relid regclass PRIMARY KEY,
	hub_relid oid NOT NULL UNIQUE,
	kind text NOT NULL CHECK (kind IN ('distributed', 'collected', 'shared')),
	node_column text,
	operations text[]
);

-- On a worker, the tables that it has had in a fleet.  This outlasts the membership,
-- since each side keeps the other's rows, and would be sent them again on a return.
CREATE TABLE repcoord.fleet_history (
	relid regclass,
	subscription uuid,
	hub_system text NOT NULL,
	hub_relid oid NOT NULL,
	kind text NOT NULL,
	PRIMARY KEY (relid, subscription)
);

-- ids/refill.c reads the first columns by position.
CREATE TABLE repcoord.managed_sequence (
	seq regclass PRIMARY KEY,
	method text NOT NULL CHECK (method IN ('range', 'stripe')),
	spare_ids bigint NOT NULL DEFAULT 0,	-- in this node's spare range
	hub_seq oid NOT NULL,
	step bigint NOT NULL,		-- the increment that it had before; dumps name this column
	max_nodes int,
	entered_at timestamptz,		-- when this node took up its current range
	wanted numeric,				-- the size of range that its rate of use suggests

	-- Only where the ledger is kept.
	range_size bigint,
	next_id numeric,			-- the lowest id that no range holds, or where the stripes start
	max_id bigint,				-- the limit that it had before, if not its type's

	lent_until bigint			-- the ids of this node's spare up to here are taken: see ids/loan.c
);

-- See ids/fence.c.
CREATE TABLE repcoord.fenced_sequence (seq oid NOT NULL, last_value bigint);	-- null once it is fenced
ALTER TABLE repcoord.fenced_sequence REPLICA IDENTITY FULL;

-- On the hub, every stripe ever given.
CREATE TABLE repcoord.id_stripe (
	seq regclass,
	stripe int,
	node text NOT NULL,
	PRIMARY KEY (seq, stripe)
);

-- On the hub, every range ever given.  On a worker, its own.
CREATE TABLE repcoord.id_range (
	seq regclass NOT NULL,
	node text NOT NULL,
	low bigint NOT NULL,
	high bigint NOT NULL CHECK (high >= low),
	state text NOT NULL CHECK (state IN ('current', 'spare', 'spent', 'allocated')),
	EXCLUDE USING gist (
		pg_catalog.int8range(seq::oid::bigint, seq::oid::bigint, '[]') WITH &&,
		pg_catalog.numrange(low, high, '[]') WITH &&)
);
ALTER TABLE repcoord.id_range REPLICA IDENTITY FULL;	-- should a core publication take all tables
CREATE INDEX ON repcoord.id_range (seq, node, state);

-- On a worker, the hub's sequences that it has had a share of.  A row outlives the
-- sequence here, since the hub would send the same share to its replacement.
CREATE TABLE repcoord.accepted_share (
	hub_seq oid,
	method text,
	ledger_end numeric,			-- the hub has given out the ids below this
	PRIMARY KEY (hub_seq, method)
);

-- The hand-overs that are under way.
CREATE TABLE repcoord.adoption (
	subscription uuid PRIMARY KEY,
	core_id oid NOT NULL UNIQUE,
	core_slot text NOT NULL,
	rules_lsn pg_lsn,			-- the source's rules cover every commit after this
	stopping boolean NOT NULL DEFAULT false	-- core has passed that, and we have disabled it
);
