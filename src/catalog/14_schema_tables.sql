-- The tables behind DDL replay.

-- Tables that are made in these schemas join the set.
CREATE TABLE repcoord.published_schema (
	schema text,
	set_name text,
	tenant_column text,			-- see tenants/25_schemas.sql
	PRIMARY KEY (schema, set_name)
);

-- The names that a set's tables have given up.
CREATE TABLE repcoord.vacated_name (
	schema text,
	name text,
	set_name text,
	PRIMARY KEY (schema, name, set_name)
);

-- On a hub, the steps of the tables that workers write, by which their old rows are read.
CREATE TABLE repcoord.fleet_step (
	relid regclass,
	serial bigint,
	step jsonb NOT NULL,
	recorded bigserial,
	turned_at pg_lsn,			-- about where the table became collected or shared, on that step only
	PRIMARY KEY (relid, serial)
);

-- On a worker, the last commit in its stream that had a rule or such a step of a table.  See catalog/45_passed.sql.
CREATE TABLE repcoord.passed_change (
	source_id oid PRIMARY KEY,
	lsn pg_lsn NOT NULL
);

-- On a target, the source's definition that a table has last been brought to.
CREATE TABLE repcoord.followed_table (
	relid regclass,
	source text,
	source_id oid NOT NULL,
	definition jsonb NOT NULL,
	taken_by uuid,				-- the subscription whose step brought it, and where
	taken_at pg_lsn,
	PRIMARY KEY (relid, source),
	UNIQUE (source, source_id)
);

-- The parts of those definitions that a table has yet to get.  See schema/49_parts.sql.
CREATE TABLE repcoord.unmade_part (
	relid regclass,
	source text,
	list text,					-- constraints, indexes, or for NOT NULL, columns
	part text,					-- its name, or the column's id
	waits_for oid,				-- the source's table that a foreign key refers to
	problem text,
	PRIMARY KEY (relid, source, list, part)
);
CREATE INDEX ON repcoord.unmade_part (waits_for);

-- The types, sequences and schemas that those definitions have named, and marks on tables:
--
--   CONVERTED HERE   a session has rewritten it
--   CONVERTED        another source's step has done this one's conversion
--   KEPT TABLE       the hub has dropped it, but lacked its rows
--   DROPPED TABLE    on a hub: it is gone, and the worker may still send rows
CREATE TABLE repcoord.followed_object (
	source text,
	source_id oid,
	kind text NOT NULL,			-- as in DROP, or DROPPED TYPE for one that is pending, or a mark
	name text NOT NULL,
	PRIMARY KEY (source, source_id)
);
CREATE INDEX ON repcoord.followed_object (source, kind) WHERE kind IN ('DROPPED TYPE', 'KEPT TABLE');

-- On a target, the source's objects other than tables.  See schema/42_follow_objects.sql.  No dump has these, as it keeps no OIDs.
CREATE TABLE repcoord.wanted_object (
	subscription uuid,
	id text,
	place bigint NOT NULL,		-- among the source's, by age
	class regclass NOT NULL,
	object oid,					-- here
	definition jsonb,
	made jsonb,					-- the definition that it has last been brought to
	made_here text,				-- and the statement for it then, as this server prints that
	problem text,
	is_due boolean NOT NULL DEFAULT true,
	PRIMARY KEY (subscription, id)
);
CREATE INDEX wanted_object_due ON repcoord.wanted_object (subscription) WHERE is_due;
CREATE INDEX wanted_object_here ON repcoord.wanted_object (object);

-- With which slot, and on which server, a subscription has last had the whole list of them.
CREATE TABLE repcoord.object_listing (
	subscription uuid PRIMARY KEY,
	start_lsn pg_lsn,
	system text NOT NULL,
	digest numeric						-- of the source's catalogs, as they were when a hub set this worker up
);

CREATE TABLE repcoord.ddl_entry (
	id bigserial PRIMARY KEY,
	logged_at timestamptz NOT NULL DEFAULT pg_catalog.clock_timestamp(),
	subscription text NOT NULL,
	step uuid NOT NULL,
	table_name text,
	state text NOT NULL CHECK (state IN ('applied', 'failed', 'skipped')),
	statements text,
	error text,
	UNIQUE (subscription, step)
);
