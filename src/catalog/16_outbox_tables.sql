-- On a hub, what its workers are sent, and what they report.  None of this is dumped.

-- What the dispatcher has decoded for the workers, until they have it.  outbox/row.h gives a frame's layout.
CREATE TABLE repcoord.outbox (
	lane int,					-- a worker's node_id, or 0 for all
	commit_lsn pg_lsn,			-- with the next, the place of its last entry
	ordinal bigint,
	upto bigint NOT NULL,		-- the lane's bytes so far, these included
	frame bytea NOT NULL,
	PRIMARY KEY (lane, commit_lsn, ordinal)
) WITH (autovacuum_vacuum_scale_factor = 0.02, toast.autovacuum_vacuum_scale_factor = 0.02);
ALTER TABLE repcoord.outbox ENABLE ROW LEVEL SECURITY, ALTER frame SET STATISTICS 0, ALTER frame SET STORAGE EXTERNAL;

-- At most one row, while the dispatcher's slot can be trusted.  The outbox has the commits before this.
CREATE TABLE repcoord.outbox_position (lsn pg_lsn NOT NULL);
ALTER TABLE repcoord.outbox_position REPLICA IDENTITY FULL;

-- A reader is to a worker what a slot is to another subscriber.  outbox/feed.c reads the first columns by position.
CREATE TABLE repcoord.outbox_reader (
	slot_name text PRIMARY KEY,
	node_id int NOT NULL,
	kept_lsn pg_lsn NOT NULL,	-- the outbox keeps its commits from here on
	lost text,					-- why it no longer does
	is_given_up boolean NOT NULL DEFAULT false,	-- that was for its size
	absent_since timestamptz	-- while it is too large
);

-- What each worker of a large fleet has last said of itself.  See ops/18_reports.sql.
CREATE UNLOGGED TABLE repcoord.worker_report (
	subscription uuid PRIMARY KEY,	-- the hub's, to the worker
	taken_at timestamptz NOT NULL,
	answers jsonb NOT NULL,		-- by topic
	problems jsonb				-- rows of health()
);
ALTER TABLE repcoord.worker_report ENABLE ROW LEVEL SECURITY, ALTER answers SET STATISTICS 0, ALTER problems SET STATISTICS 0,
	ALTER answers SET STORAGE MAIN, ALTER problems SET STORAGE MAIN;
