-- Keeping a worker's writes out while its hub takes the last of them.
--
-- The hub locks the tables that the worker sends, in a transaction there that lasts as long as
-- its own.  A write that was open has then ended, and the hub can wait for it.  One that comes
-- later waits for the lock: it is canceled if the hub commits, and goes on if it does not.

-- See fleet/hold.c.
CREATE FUNCTION repcoord.hold_remote(key text, dsn text, label text, statement text, last_statement text) RETURNS void
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_hold_remote';

CREATE FUNCTION repcoord.release_remote(key text) RETURNS void
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_release_remote';

-- On a worker, the locks on the tables that it sends which conflict with SHARE.
CREATE VIEW repcoord.writers_locks AS
	SELECT l.pid, l.relation::regclass, l.granted, a.backend_type, a.xact_start
	FROM pg_catalog.pg_locks l LEFT JOIN pg_catalog.pg_stat_activity a USING (pid)
	WHERE l.locktype = 'relation' AND l.mode NOT IN ('AccessShareLock', 'RowShareLock', 'ShareLock')
		AND l.database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = pg_catalog.current_database())
		AND l.relation IN (SELECT repcoord.tree(relid) FROM repcoord.fleet_table WHERE kind <> 'distributed');

-- On a worker, for its hub.  Writers queue behind us while we wait, so we first try briefly, and let
-- them through between attempts.
CREATE FUNCTION repcoord.hold_writes_body() RETURNS void LANGUAGE plpgsql SET lock_timeout = 0 AS $$
DECLARE
	patience text;
	tbl regclass;
	blocker text;
BEGIN
	PERFORM repcoord.require_fleet();
	FOREACH patience IN ARRAY '{500ms,1500ms,8s}'::text[] LOOP
		DECLARE
			deadline timestamptz := clock_timestamp() + patience::interval;
		BEGIN
			FOR tbl IN SELECT relid FROM repcoord.fleet_table WHERE kind <> 'distributed' ORDER BY relid LOOP
				PERFORM repcoord.require_relation(tbl), set_config('lock_timeout',
					greatest(ceil(1000 * extract(epoch FROM deadline - clock_timestamp())), 1)::text, true);
				EXECUTE format('LOCK TABLE %s IN SHARE MODE', tbl);
			END LOOP;
			RETURN;
		EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
			NULL;
		END;
	END LOOP;

	SELECT coalesce('process ' || pid, 'a prepared transaction') INTO blocker FROM repcoord.writers_locks
	WHERE granted AND relation IN (SELECT repcoord.tree(tbl)) ORDER BY xact_start NULLS FIRST LIMIT 1;
	RAISE lock_not_available USING
		MESSAGE = format('cannot drain the worker, as %s is still writing to table %s', coalesce(blocker, 'a transaction'), tbl),
		HINT = 'Let that transaction end, or end it, and try again.';
END
$$;
SELECT repcoord.make_gate('hold_writes');

-- On a worker, as its hub commits.  What waits for hold_writes() would not be sent any more.
CREATE FUNCTION repcoord.cancel_held_writes_body() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.require_fleet(), pg_stat_clear_snapshot();
	PERFORM pg_cancel_backend(pid) FROM repcoord.writers_locks
	WHERE NOT granted AND backend_type NOT LIKE 'repcoord %' AND pg_backend_pid() = ANY (pg_blocking_pids(pid));
END
$$;
SELECT repcoord.make_gate('cancel_held_writes');
