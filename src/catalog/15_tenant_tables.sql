-- The tables that say where tenants live.  A tenant goes by its name: see placement/name.c.

-- On a hub, which has node id 0.  A row outlasts its tenant, whose other rows may.  placement/lookup.c reads the first columns.
CREATE TABLE repcoord.placement (
	tenant text COLLATE pg_catalog."C" PRIMARY KEY,
	node_id int NOT NULL,
	next_node_id int,			-- a worker that it is moving to, and which gets its changes too
	is_live boolean NOT NULL,	-- the tenants' table has its row
	ordered_at timestamptz NOT NULL,	-- of the last order about it
	move uuid,
	drained jsonb				-- by the UUID of each worker that has handed it over: when, by that one's clock
);
CREATE INDEX ON repcoord.placement (node_id, is_live);
CREATE INDEX ON repcoord.placement (move) WHERE move IS NOT NULL;

-- On a hub: tenants whose rows a worker has yet to remove.  See tenants/40_leftovers.sql.
CREATE TABLE repcoord.tenant_leftover (
	node_id int,
	tenant text COLLATE pg_catalog."C",
	noted_at timestamptz,		-- by then, all could see that the tenant had left
	PRIMARY KEY (node_id, tenant)
);

-- On a hub.  See tenants/50_moves.sql.
CREATE TABLE repcoord.tenant_move (
	id uuid PRIMARY KEY,
	call uuid NOT NULL,
	source int NOT NULL,
	target int NOT NULL,
	may_lose boolean NOT NULL,
	deadline timestamptz NOT NULL,
	phase text NOT NULL,
	phase_at timestamptz,
	resumes_at timestamptz,		-- after a fence that was lifted
	tables regclass[],			-- still to be copied
	rows_copied bigint NOT NULL DEFAULT 0,
	last_step bigint,			-- of the fleet's tables, when the fence was ordered
	delay text,					-- what it waits for, or why it was undone
	delayed_at timestamptz,		-- since when it has been waiting
	driver int NOT NULL,		-- the process that took its last step, and when
	driven_at timestamptz NOT NULL
);

-- On a worker.  See placement/20_orders.sql.  placement/lookup.c reads these columns.
CREATE TABLE repcoord.held_tenant (
	tenant text COLLATE pg_catalog."C" PRIMARY KEY,
	state text NOT NULL CHECK (state IN ('arriving', 'due', 'serving', 'leaving', 'left', 'purging', 'gone')),
	since timestamptz NOT NULL,	-- by this node's clock: when it began to arrive or, once it has, when it did
	ordered_at timestamptz NOT NULL,
	other_node text				-- that serves it, or is about to
);
CREATE INDEX ON repcoord.held_tenant (state) WHERE state IN ('arriving', 'due', 'purging');

-- On a worker: with which slot it has last had the whole list of its tenants.
CREATE TABLE repcoord.tenant_listing (start_lsn pg_lsn PRIMARY KEY);

-- On a hub, the tables for which a person has chosen a rule, or none.  A managed schema leaves them alone.
CREATE TABLE repcoord.own_rule (relid regclass PRIMARY KEY);
