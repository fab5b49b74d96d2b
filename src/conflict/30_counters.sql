-- Conflicts counted in shared memory.  See conflict/counters.c.

CREATE FUNCTION repcoord.conflict_counters()
	RETURNS TABLE (subscription uuid, relid oid, kind text, count bigint, last_at timestamptz)
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_conflict_counters';

CREATE FUNCTION repcoord.conflict_stats()
RETURNS TABLE (subscription text, table_name text, kind text, count bigint, last_at timestamptz)
SECURITY DEFINER LANGUAGE sql AS $$
	SELECT s.name, repcoord.qualified(c.relid), c.kind, c.count, c.last_at
	FROM repcoord.conflict_counters() c JOIN repcoord.subscription s ON s.id = c.subscription
	ORDER BY 1, 2, 3
$$;
COMMENT ON ROUTINE repcoord.conflict_stats IS 'conflicts counted, by subscription, table and kind';

CREATE FUNCTION repcoord.reset_conflict_stats() RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_reset_conflict_stats';
COMMENT ON ROUTINE repcoord.reset_conflict_stats IS 'set the conflict counters to zero';
