ALTER VIEW repcoord.subscription_detail RENAME source_seal TO source_run;

-- Their writers go on to write our tables, so these come first.  Waiting for one while holding another could deadlock.
DO $$
DECLARE
	names text := (SELECT pg_catalog.string_agg(relid::text, ', ') FROM (
		SELECT relid FROM repcoord.fleet_table WHERE kind = 'collected' UNION SELECT relid FROM repcoord.conflict_policy) tracked
		WHERE relid IN (SELECT oid FROM pg_catalog.pg_class));
	patience text := pg_catalog.current_setting('lock_timeout');
BEGIN
	PERFORM pg_catalog.set_config('lock_timeout', '200ms', true);
	FOR attempt IN 1..100 LOOP
		BEGIN
			EXIT WHEN names IS NULL;
			EXECUTE 'LOCK TABLE ' || names;
			EXIT;
		EXCEPTION WHEN lock_not_available THEN
			IF attempt = 100 THEN
				RAISE lock_not_available USING MESSAGE = 'could not lock tables ' || names,
					HINT = 'Let the transactions that use them end, and run the update again.';
			END IF;
			PERFORM pg_catalog.pg_sleep(0.1);
		END;
	END LOOP;
	PERFORM pg_catalog.set_config('lock_timeout', patience, true);
END
$$;

ALTER TABLE repcoord.subscribed_table ADD resume_lsn pg_lsn, ADD partitions oid[], ADD edits_only boolean NOT NULL DEFAULT false,
	ADD filtered boolean NOT NULL DEFAULT false, ADD heard boolean NOT NULL DEFAULT false;
CREATE INDEX ON repcoord.subscribed_table (subscription) WHERE filtered;
ALTER TABLE repcoord.wal_note ADD kind "char", ADD for_all boolean, ADD written bytea, ADD state bytea, ADD route bytea;
ALTER TABLE repcoord.wal_note ALTER deleted SET STORAGE EXTERNAL, ALTER written SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160);
LOCK TABLE repcoord.row_version;
CREATE UNLOGGED TABLE repcoord.released_version AS TABLE repcoord.row_version;
DROP TABLE repcoord.row_version;

CREATE TABLE repcoord.tracked_table (
	relid regclass PRIMARY KEY,
	kind text NOT NULL CHECK (kind IN ('versions', 'edits')),
	since timestamptz NOT NULL,
	settled_at timestamptz NOT NULL DEFAULT '2000-01-01 00:00+00',
	columns text[] NOT NULL DEFAULT '{}',
	has_released boolean NOT NULL DEFAULT false,
	tenant_column text,
	lists_tenants boolean NOT NULL DEFAULT false,
	places_tenants boolean NOT NULL DEFAULT false,
	distributed_to int NOT NULL DEFAULT 0,
	key_columns text[],
	key_types text[]
);

CREATE TABLE repcoord.row_version (
	relid regclass,
	key uuid,
	time timestamptz NOT NULL,
	author uuid NOT NULL,
	step bigint NOT NULL,
	stored_at timestamptz NOT NULL,
	command int NOT NULL,
	at_commit boolean NOT NULL,
	deleted boolean NOT NULL,
	key_values text[],
	former_key text[],
	details bytea,
	tenant text,
	PRIMARY KEY (relid, key)
) WITH (fillfactor = 50);

CREATE TABLE repcoord.table_peer (
	relid regclass,
	node uuid,
	seen timestamptz NOT NULL DEFAULT '2000-01-01 00:00+00',
	seen_xid bigint NOT NULL DEFAULT 0,
	went_back_at timestamptz NOT NULL DEFAULT '2000-01-01 00:00+00',
	acknowledged timestamptz NOT NULL DEFAULT '2000-01-01 00:00+00',
	passed_on timestamptz NOT NULL DEFAULT '2000-01-01 00:00+00',
	heard_at timestamptz NOT NULL DEFAULT pg_catalog.clock_timestamp(),
	PRIMARY KEY (relid, node)
);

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

CREATE TABLE repcoord.moved_partition (
	relid regclass,
	partition oid,
	left_at timestamptz NOT NULL DEFAULT '2000-01-01 00:00+00',
	joined_at timestamptz NOT NULL DEFAULT '2000-01-01 00:00+00',
	PRIMARY KEY (relid, partition)
);

CREATE TABLE repcoord.received_commits (
	relid regclass NOT NULL,
	node uuid NOT NULL,
	latest timestamptz NOT NULL,
	times timestamptz[] NOT NULL
);
CREATE INDEX received_commits_pkey ON repcoord.received_commits (relid, node);
ALTER TABLE repcoord.received_commits ALTER times SET STORAGE PLAIN;

CREATE TABLE repcoord.pruned_table (relid regclass NOT NULL);
CREATE INDEX pruned_table_pkey ON repcoord.pruned_table (relid);

CREATE TABLE repcoord.refusal (
	subscription uuid,
	subject uuid,
	error text NOT NULL,
	refused_at timestamptz NOT NULL DEFAULT pg_catalog.clock_timestamp(),
	PRIMARY KEY (subscription, subject)
);

ALTER TABLE repcoord.cleared_rows REPLICA IDENTITY FULL;
ALTER TABLE repcoord.received_commits REPLICA IDENTITY FULL;
ALTER TABLE repcoord.pruned_table REPLICA IDENTITY FULL;

-- A key had an entry for each write.  A local delete had no time but that of its commit.
INSERT INTO repcoord.row_version
SELECT DISTINCT ON (relid, key) relid, key,
	coalesce(time, pg_catalog.pg_xact_commit_timestamp(written_by::xid), pg_catalog.now()) AS written_at,
	coalesce(author, (SELECT uuid FROM repcoord.node WHERE is_local)), 0, pg_catalog.now(), 0, false, row_xid IS NULL
FROM repcoord.released_version WHERE relid IN (
	SELECT relid FROM repcoord.conflict_policy WHERE policy IN ('last_update_wins', 'first_update_wins'))
ORDER BY relid, key, written_at DESC, written_by DESC, row_xid IS NULL;
DROP TABLE repcoord.released_version;

SELECT pg_catalog.pg_extension_config_dump('repcoord.tracked_table', '');
SELECT pg_catalog.pg_extension_config_dump('repcoord.row_version', '');
SELECT pg_catalog.pg_extension_config_dump('repcoord.table_peer', '');
SELECT pg_catalog.pg_extension_config_dump('repcoord.cleared_rows', '');
SELECT pg_catalog.pg_extension_config_dump('repcoord.received_commits', '');
SELECT pg_catalog.pg_extension_config_dump('repcoord.pruned_table', '');

CREATE TRIGGER known AFTER INSERT OR DELETE OR UPDATE OF relid ON repcoord.tracked_table
	FOR EACH ROW EXECUTE FUNCTION repcoord.known_changed();
ALTER TABLE repcoord.tracked_table ENABLE ALWAYS TRIGGER known;

CREATE TABLE repcoord.passed_change (
	source_id oid PRIMARY KEY,
	lsn pg_lsn NOT NULL
);
INSERT INTO repcoord.passed_change
SELECT source_id, lsn FROM repcoord.subscription s JOIN repcoord.followed_table USING (source),
	LATERAL (SELECT pg_catalog.pg_replication_origin_progress(roname, false) FROM pg_catalog.pg_replication_origin
		WHERE roname = repcoord.origin_name(s.id)) origin (lsn)
WHERE s.in_fleet AND lsn IS NOT NULL;
