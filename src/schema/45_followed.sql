-- Which of a source's definitions each table here has.

-- A worker's rows say which of the hub's definitions they were written under.
CREATE FUNCTION repcoord.set_followed(tbl regclass, s repcoord.subscription, definition jsonb) RETURNS void
LANGUAGE sql AS $$
	DELETE FROM repcoord.followed_table WHERE source = s.source AND relid = tbl;
	DELETE FROM repcoord.followed_table WHERE source = s.source AND source_id = (set_followed.definition->>'id')::oid;
	INSERT INTO repcoord.followed_table VALUES (tbl, s.source, (definition->>'id')::oid, definition);
	SELECT repcoord.remember_objects(s.source, definition, s.name_map);
	UPDATE repcoord.rule SET serial = (definition->'serial')::bigint
	WHERE relid = tbl AND set_name = 'repcoord_collected' AND s.in_fleet AND serial <> (definition->'serial')::bigint;
$$;

-- Take the source's definition as the starting point of tables that have none.  It has the steps before "taken_at".
CREATE FUNCTION repcoord.start_following(s repcoord.subscription, entries jsonb, definitions jsonb, taken_at pg_lsn = NULL)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	t record;
BEGIN
	FOR t IN SELECT target, definitions->(e->>'id') AS definition FROM repcoord.elements(entries) e, repcoord.target_of(e) target
			WHERE s.ddl AND target IS NOT NULL AND definitions ? (e->>'id') AND NOT EXISTS (SELECT FROM repcoord.followed_table
				WHERE (relid, source, source_id) = (target, s.source, (e->>'id')::oid)) LOOP
		PERFORM repcoord.set_followed(t.target, s, t.definition);
		UPDATE repcoord.followed_table SET taken_at = $4 WHERE (relid, source) = (t.target, s.source);
	END LOOP;
END
$$;

-- May we remove rows that the source will send again, or has removed itself?
CREATE FUNCTION repcoord.is_expendable(subscription uuid, tbl regclass) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT EXISTS (SELECT FROM repcoord.subscribed_table t
		WHERE t.subscription = is_expendable.subscription AND target = tbl AND replicates_deletes
			AND NOT EXISTS (SELECT FROM repcoord.subscribed_table WHERE target = tbl AND subscription <> t.subscription))
$$;

-- The source has dropped these by cascade, and their own steps may come later.
CREATE FUNCTION repcoord.drop_keys_to(tbl regclass, index oid) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.alter_table(conrelid, format('DROP CONSTRAINT %I', conname)) FROM pg_constraint
	WHERE oid = ANY (ARRAY(SELECT objid FROM pg_depend
			WHERE (refclassid, refobjid, classid) = ('pg_class'::regclass, tbl, 'pg_constraint'::regclass)))
		AND confrelid = tbl AND conindid = coalesce(index, conindid) AND conparentid = 0
		AND conrelid IN (SELECT relid FROM repcoord.followed_table)
$$;

-- A table that other subscriptions feed too stays, with its rows.
CREATE FUNCTION repcoord.drop_from_step(s repcoord.subscription, f repcoord.followed_table) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.forget_table(s.id, f.source_id);
	DELETE FROM repcoord.followed_table WHERE (relid, source) = (f.relid, f.source);
	IF NOT EXISTS (SELECT FROM repcoord.subscribed_table WHERE target = f.relid AND published) THEN
		PERFORM repcoord.drop_keys_to(f.relid, NULL), repcoord.unmake_users('pg_class', f.relid);
		PERFORM repcoord.run_ddl(format('DROP TABLE %s', f.relid));
	END IF;
END
$$;
