-- The tables behind conflict handling.  C code reads and writes them by position,
-- through the index named <table>_pkey: see catalog/access.c.

-- A row gives a kind of conflict its policy, or makes a column a counter.
CREATE TABLE repcoord.conflict_policy (
	relid regclass,
	subject text,				-- the kind, or the column
	policy text,				-- 'counter' for a column
	resolver text,
	PRIMARY KEY (relid, subject, policy)
) WITH (user_catalog_table = true);

CREATE TABLE repcoord.conflict (
	id bigserial PRIMARY KEY,
	detected_at timestamptz NOT NULL,
	subscription uuid NOT NULL,
	subscription_name text NOT NULL,
	source_id oid NOT NULL,
	source_name text NOT NULL,
	target regclass NOT NULL,
	kind text NOT NULL,
	resolution text NOT NULL,
	key jsonb,
	local_row jsonb,
	remote_row jsonb,
	local_committed_at timestamptz,
	remote_committed_at timestamptz,
	author uuid NOT NULL,
	error text,
	change bytea				-- see wire/stored.c
);
CREATE INDEX ON repcoord.conflict (detected_at);

CREATE TABLE repcoord.parked_key (
	subscription uuid,
	source_id oid,
	key uuid,					-- a digest
	conflict bigint,
	kind text NOT NULL,
	PRIMARY KEY (subscription, source_id, key, conflict)
);
CREATE INDEX ON repcoord.parked_key (conflict);

-- See catalog/note.c for these two.
CREATE TABLE repcoord.wal_note (
	relid oid NOT NULL,
	deleted bytea,
	author uuid,
	source uuid,
	set_name text,
	step text,
	kind "char",
	for_all boolean,
	written bytea,
	state bytea,
	route bytea
);
ALTER TABLE repcoord.wal_note ALTER deleted SET STORAGE EXTERNAL, ALTER written SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160);
CREATE TABLE repcoord.neutral_xid (relid regclass NOT NULL, xid bigint NOT NULL, subscription uuid);
CREATE INDEX neutral_xid_pkey ON repcoord.neutral_xid (relid, xid, subscription);

-- A core publication of all tables would otherwise fail our deletes.
ALTER TABLE repcoord.neutral_xid REPLICA IDENTITY FULL;
