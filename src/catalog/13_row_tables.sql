-- The tables by which several holders of a row agree.  C code reads and writes them by position,
-- through the index named <table>_pkey: see catalog/access.c.

-- The tables whose rows have entries in row_version.  conflict/tracked.c reads the first columns.
CREATE TABLE repcoord.tracked_table (
	relid regclass PRIMARY KEY,
	kind text NOT NULL CHECK (kind IN ('versions', 'edits')),
	since timestamptz NOT NULL,
	settled_at timestamptz NOT NULL DEFAULT '2000-01-01 00:00+00',	-- entries from before may be gone
	columns text[] NOT NULL DEFAULT '{}',	-- entries name one by its place here; a dropped one is ''
	has_released boolean NOT NULL DEFAULT false,	-- it began with entries of release 1.0
	tenant_column text,							-- if it is colocated
	lists_tenants boolean NOT NULL DEFAULT false,	-- each of its rows is one
	places_tenants boolean NOT NULL DEFAULT false,	-- this node is the hub
	distributed_to int NOT NULL DEFAULT 0,	-- on a hub: the workers up to this id have had it as a distributed table
	key_columns text[],
	key_types text[]
);

-- See conflict/entry.c.  A page has room for the next version of each of its entries, which then needs no index entry.
CREATE TABLE repcoord.row_version (
	relid regclass,
	key uuid,							-- a digest
	time timestamptz NOT NULL,
	author uuid NOT NULL,
	step bigint NOT NULL,
	stored_at timestamptz NOT NULL,
	command int NOT NULL,
	at_commit boolean NOT NULL,
	deleted boolean NOT NULL,
	key_values text[],					-- null if release 1.0 made the entry
	former_key text[],
	details bytea,						-- see wire/state.c
	tenant text,						-- of a deleted row
	PRIMARY KEY (relid, key)
) WITH (fillfactor = 50);

-- How far each source of a tracked table and this node have had each other's entries.
-- A row outlasts its subscription.  The start of 2000 stands for never.
CREATE TABLE repcoord.table_peer (
	relid regclass,
	node uuid,
	seen timestamptz NOT NULL DEFAULT '2000-01-01 00:00+00',	-- by its clock, what we have had
	seen_xid bigint NOT NULL DEFAULT 0,							-- and all of its transactions below this
	went_back_at timestamptz NOT NULL DEFAULT '2000-01-01 00:00+00',	-- by our clock, when we found that it had lost commits
	acknowledged timestamptz NOT NULL DEFAULT '2000-01-01 00:00+00',	-- likewise, what it has had
	passed_on timestamptz NOT NULL DEFAULT '2000-01-01 00:00+00',		-- and what its other sources have had of it
	heard_at timestamptz NOT NULL DEFAULT pg_catalog.clock_timestamp(),
	PRIMARY KEY (relid, node)
);

-- See conflict/cleared.c.
CREATE TABLE repcoord.cleared_rows (
	relid regclass NOT NULL,
	condition text,
	time timestamptz NOT NULL,
	author uuid NOT NULL,
	step bigint NOT NULL,
	stored_at timestamptz NOT NULL,
	at_commit boolean NOT NULL
);
CREATE INDEX cleared_rows_pkey ON repcoord.cleared_rows (relid);

-- See conflict/edit.c.
CREATE TABLE repcoord.moved_partition (
	relid regclass,
	partition oid,
	left_at timestamptz NOT NULL DEFAULT '2000-01-01 00:00+00',
	joined_at timestamptz NOT NULL DEFAULT '2000-01-01 00:00+00',
	PRIMARY KEY (relid, partition)
);

-- See apply/received.c.
CREATE TABLE repcoord.received_commits (
	relid regclass NOT NULL,
	node uuid NOT NULL,
	latest timestamptz NOT NULL,
	times timestamptz[] NOT NULL
);
CREATE INDEX received_commits_pkey ON repcoord.received_commits (relid, node);
ALTER TABLE repcoord.received_commits ALTER times SET STORAGE PLAIN;

-- On a hub, the collected tables of which it has removed rows.  With a unique index, those who do so would wait for each other.
CREATE TABLE repcoord.pruned_table (relid regclass NOT NULL);
CREATE INDEX pruned_table_pkey ON repcoord.pruned_table (relid);

-- See apply/refusal.c.
CREATE TABLE repcoord.refusal (
	subscription uuid,
	subject uuid,
	error text NOT NULL,
	refused_at timestamptz NOT NULL DEFAULT pg_catalog.clock_timestamp(),
	PRIMARY KEY (subscription, subject)
);

-- A core publication of all tables would otherwise fail our deletes.
ALTER TABLE repcoord.cleared_rows REPLICA IDENTITY FULL;
ALTER TABLE repcoord.received_commits REPLICA IDENTITY FULL;
ALTER TABLE repcoord.pruned_table REPLICA IDENTITY FULL;
