-- What the DDL guard does to our tables, and asks of them.  See schema/guard.c.

CREATE FUNCTION repcoord.forget_relation(dropped oid) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.emit_table_drop(set_name, dropped) FROM repcoord.rule
	WHERE relid = dropped AND NOT (set_name = 'repcoord_distributed' AND repcoord.workers_write(dropped));
	SELECT repcoord.raise_event('relation_dropped', dropped::text);
	DELETE FROM repcoord.followed_table WHERE relid = dropped;
	DELETE FROM repcoord.unmade_part WHERE relid = dropped::regclass;
	DELETE FROM repcoord.rule WHERE relid = dropped;
	DELETE FROM repcoord.conflict_policy WHERE relid = dropped;
	DELETE FROM repcoord.neutral_xid WHERE relid = dropped;
	SELECT repcoord.forget_entries(dropped), repcoord.forget_peers(dropped);
	DELETE FROM repcoord.created_table WHERE relid = dropped;
$$;

-- A listed column may be dropped, but not one that decides where a row goes.  Returns whether the table has policies to check.
CREATE FUNCTION repcoord.table_altered(tbl oid) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
	present text[] := repcoord.published_columns(tbl, NULL);
	named record;
BEGIN
	SELECT * INTO named FROM (
		SELECT route_by, format('routes the rows of set "%s"', set_name) FROM repcoord.rule
		WHERE relid = tbl AND operations <> '{write_back}'

		UNION ALL
		SELECT node_column, 'is the node column' FROM repcoord.fleet_table WHERE relid = tbl) names (name, purpose)
	WHERE name IS NOT NULL AND name <> ALL (present);

	IF FOUND THEN
		RAISE dependent_objects_still_exist USING
			MESSAGE = format('cannot drop column "%s" of table %s, because it %s',
				named.name, tbl::regclass, named.purpose),
			HINT = 'Change the table''s rule first.';
	ELSIF (repcoord.home_of(tbl))[1] = 'pg_catalog' THEN
		RAISE wrong_object_type USING MESSAGE = format('table %s cannot be both replicated and a system table', tbl::regclass),
			HINT = 'Keep it in a schema of your own, or take it out of replication.';
	END IF;
	PERFORM repcoord.keep_tracking(relid) FROM repcoord.lineage(tbl) JOIN repcoord.tracked_table USING (relid);
	RETURN EXISTS (SELECT FROM repcoord.conflict_policy WHERE relid = tbl::regclass);
END
$$;

-- A rewrite gives every row the statement's own commit time and origin.
CREATE FUNCTION repcoord.table_rewritten(tbl oid, xid bigint, by_session boolean) RETURNS void LANGUAGE sql AS $$
	INSERT INTO repcoord.neutral_xid SELECT relid, $2 FROM repcoord.lineage(tbl)
	WHERE relid IN (SELECT target FROM repcoord.subscribed_table UNION ALL SELECT relid FROM repcoord.tracked_table);
	SELECT repcoord.mark_table(source, source_id, 'CONVERTED HERE', relid::text)
	FROM repcoord.lineage(tbl) JOIN repcoord.followed_table USING (relid) WHERE by_session;
$$;
