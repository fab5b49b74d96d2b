-- The fence that cut_over() puts around its source's tables.  Replicated rows pass it, so that they can be streamed back.

CREATE FUNCTION repcoord.refuse_fenced() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	RAISE object_not_in_prerequisite_state USING
		MESSAGE = format('table %I.%I has moved to node "%s", and takes no writes here', TG_TABLE_SCHEMA, TG_TABLE_NAME, TG_ARGV[0]),
		HINT = 'Write there. To undo this, have the table''s owner call repcoord.lift_fence() here.';
END
$$;

CREATE FUNCTION repcoord.fence(tbl regclass, destination text) RETURNS void LANGUAGE plpgsql SET repcoord.replicate_ddl = off AS $$
BEGIN
	EXECUTE format('CREATE OR REPLACE TRIGGER repcoord_fence BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s '
		'FOR EACH STATEMENT EXECUTE FUNCTION repcoord.refuse_fenced(%L)', tbl, destination);
END
$$;

-- The subscriber calls this until it returns null, and not what it has to wait for.  Its role must own the tables.
-- Each call commits what it could get, as it would deadlock with writers if it held on for the rest.
CREATE FUNCTION repcoord.fence_tables(sets text[], destination text) RETURNS text
SECURITY DEFINER LANGUAGE plpgsql SET lock_timeout = '200ms' AS $$
DECLARE
	member regclass;
BEGIN
	PERFORM repcoord.require_peer();
	PERFORM repcoord.require_relation(relid, repcoord.session_caller()) FROM repcoord.published_tables(sets);
	FOR member IN SELECT m FROM repcoord.published_tables(sets), repcoord.tree(relid) m
			WHERE NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = m AND tgname = 'repcoord_fence') LOOP
		BEGIN
			PERFORM repcoord.fence(member, destination);
		EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
			RETURN format('a transaction on the source is still writing to table %s', member);
		END;
	END LOOP;
	RETURN NULL;
END
$$;

CREATE FUNCTION repcoord.unfence(tbl regclass) RETURNS void LANGUAGE plpgsql SET repcoord.replicate_ddl = off AS $$
BEGIN
	EXECUTE format('DROP TRIGGER repcoord_fence ON %s', tbl);
END
$$;

CREATE VIEW repcoord.fenced_tables AS
	SELECT tgrelid::regclass AS relid FROM pg_catalog.pg_trigger WHERE tgfoid = 'repcoord.refuse_fenced'::regproc;

-- What a stream adds to fenced tables is fenced too.
CREATE FUNCTION repcoord.extend_fence(subscription uuid, tbl regclass) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.fence(member, s.source) FROM repcoord.subscription s, repcoord.tree(tbl) member
	WHERE s.id = $1 AND NOT s.in_fleet AND NOT EXISTS (SELECT FROM pg_trigger WHERE (tgrelid, tgname) = (member, 'repcoord_fence'))
		AND EXISTS (SELECT FROM pg_depend JOIN pg_trigger g ON (g.tableoid, g.oid) = (classid, objid)
			JOIN repcoord.subscribed_table t ON (t.subscription, t.target) = ($1, tgrelid::regclass)
			WHERE (refclassid, refobjid) = ('pg_proc'::regclass, 'repcoord.refuse_fenced'::regproc))
$$;

CREATE FUNCTION repcoord.on_tables_provided_in_ops(subscription uuid, entries jsonb) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.extend_fence($1, repcoord.target_of(e)) FROM repcoord.elements(entries) e
$$;

CREATE FUNCTION repcoord.on_partitions_followed_in_ops(tbl oid, subscription uuid) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.extend_fence($2, tbl)
$$;

-- Returns the number of tables.
CREATE FUNCTION repcoord.lift_fence() RETURNS bigint SECURITY DEFINER LANGUAGE sql AS $$
	SELECT repcoord.require_relation(relid, repcoord.session_caller()) FROM repcoord.fenced_tables;
	SELECT count(*) FROM (SELECT repcoord.unfence(relid) FROM repcoord.fenced_tables) lifted;
$$;
COMMENT ON ROUTINE repcoord.lift_fence IS 'let the tables that cut_over() has fenced be written again';
