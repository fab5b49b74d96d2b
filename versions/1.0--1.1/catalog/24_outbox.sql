-- The dispatcher takes over the workers' slots when it starts.
CREATE TABLE repcoord.outbox (
	lane int,
	commit_lsn pg_lsn,
	ordinal bigint,
	upto bigint NOT NULL,
	frame bytea NOT NULL,
	PRIMARY KEY (lane, commit_lsn, ordinal)
) WITH (autovacuum_vacuum_scale_factor = 0.02, toast.autovacuum_vacuum_scale_factor = 0.02);
ALTER TABLE repcoord.outbox ENABLE ROW LEVEL SECURITY, ALTER frame SET STATISTICS 0, ALTER frame SET STORAGE EXTERNAL;

CREATE TABLE repcoord.outbox_position (lsn pg_lsn NOT NULL);
ALTER TABLE repcoord.outbox_position REPLICA IDENTITY FULL;

CREATE TABLE repcoord.outbox_reader (
	slot_name text PRIMARY KEY,
	node_id int NOT NULL,
	kept_lsn pg_lsn NOT NULL,
	lost text,
	is_given_up boolean NOT NULL DEFAULT false,
	absent_since timestamptz
);
CREATE TRIGGER changed AFTER INSERT OR DELETE OR UPDATE OF lost ON repcoord.outbox_reader
	FOR EACH ROW EXECUTE FUNCTION repcoord.state_changed();
ALTER TABLE repcoord.outbox_reader ENABLE ALWAYS TRIGGER changed;

CREATE UNLOGGED TABLE repcoord.worker_report (
	subscription uuid PRIMARY KEY,
	taken_at timestamptz NOT NULL,
	answers jsonb NOT NULL,
	problems jsonb
);
ALTER TABLE repcoord.worker_report ENABLE ROW LEVEL SECURITY, ALTER answers SET STATISTICS 0, ALTER problems SET STATISTICS 0,
	ALTER answers SET STORAGE MAIN, ALTER problems SET STORAGE MAIN;
