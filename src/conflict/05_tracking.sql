-- Which tables have entries for their rows, and the triggers that keep those.
--
--   kind       for a table                  trigger             see
--   versions   whose policy compares times  repcoord_version    conflict/version.c
--                                           repcoord_truncate   conflict/bulk.c
--              and is colocated             !repcoord_tenant    placement/guard.c
--   edits      that is collected            ~repcoord_edit      conflict/edit.c
--                                           repcoord_pruned     on the hub
--
-- They fire whatever session_replication_role is, and the guard puts back one that is disabled or
-- dropped.  BEFORE triggers fire in the order of their names, and the one for edits must be last.

CREATE FUNCTION repcoord.track_write() RETURNS trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_track_write';

CREATE FUNCTION repcoord.guard_tenant() RETURNS trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_guard_tenant';

CREATE FUNCTION repcoord.track_truncate() RETURNS trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_track_truncate';

CREATE FUNCTION repcoord.track_edit() RETURNS trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_track_edit';

-- A dump of release 1.0 has triggers that name this one.
CREATE FUNCTION repcoord.note_delete() RETURNS trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_note_delete';

CREATE FUNCTION repcoord.entry_key(tbl regclass) RETURNS text[]
	STRICT STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_entry_key';

CREATE FUNCTION repcoord.key_digest(tbl regclass, key_values text[]) RETURNS uuid
	STRICT STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_key_digest';

-- From now on, a row that the hub lacks of a collected table may be one that it has had.
CREATE FUNCTION repcoord.mark_pruned(tbl regclass) RETURNS void LANGUAGE sql AS $$
	INSERT INTO repcoord.pruned_table SELECT relid FROM repcoord.lineage(tbl) l JOIN repcoord.tracked_table USING (relid)
	WHERE kind = 'edits' AND NOT EXISTS (SELECT FROM repcoord.pruned_table p WHERE p.relid = l.relid)
$$;

CREATE FUNCTION repcoord.track_pruning() RETURNS trigger SECURITY DEFINER LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.mark_pruned(TG_RELID);
	RETURN NULL;
END
$$;

-- The time of a version that this transaction has stored, as rc_time_at_commit() has it.
CREATE FUNCTION repcoord.version_time(floor timestamptz, at_commit boolean, writer xid) RETURNS timestamptz LANGUAGE sql AS $$
	SELECT greatest(floor, (SELECT committed FROM pg_xact_commit_timestamp(writer) committed
		WHERE at_commit AND NOT EXISTS (SELECT FROM repcoord.incarnation WHERE restored_at >= committed)))
$$;

CREATE FUNCTION repcoord.edit_trigger_name(tbl regclass) RETURNS text STABLE LANGUAGE plpgsql AS $$
DECLARE
	own CONSTANT name := '~repcoord_edit';
	before_row_update CONSTANT int := 19;
	last name := (SELECT max(tgname::text) FROM repcoord.tree(tbl) member JOIN pg_trigger ON tgrelid = member
		WHERE tgtype & before_row_update = before_row_update AND tgname > own AND tgfoid <> 'repcoord.track_edit'::regproc);
BEGIN
	IF concat(last, own)::name::text <> concat(last, own) THEN
		RAISE name_too_long USING
			MESSAGE = format('trigger "%s" of collected table %s would fire after the one that tracks its updates', last, tbl),
			HINT = 'Give it a shorter name, or one that begins with an ASCII letter.';
	END IF;
	RETURN concat(last, own);
END
$$;

-- Our triggers that a table and its partitions should have.  Those for rows reach partitions by themselves.
CREATE FUNCTION repcoord.wanted_triggers(t repcoord.tracked_table) RETURNS TABLE (member regclass, name text, definition text)
STABLE LANGUAGE sql AS $$
	SELECT member, name, format('%s ON %s FOR EACH %s EXECUTE FUNCTION repcoord.%s()', events, member, level, function)
	FROM repcoord.tree(t.relid) member JOIN pg_class c ON c.oid = member, LATERAL (VALUES
		('versions', 'repcoord_version', 'AFTER INSERT OR UPDATE OR DELETE', 'ROW', 'track_write', member = t.relid),
		('versions', '!repcoord_tenant', 'AFTER INSERT OR UPDATE OR DELETE', 'ROW', 'guard_tenant', member = t.relid AND t.tenant_column IS NOT NULL),
		('versions', 'repcoord_truncate', 'BEFORE TRUNCATE', 'STATEMENT', 'track_truncate', relkind = 'r'),
		('edits', CASE WHEN member = t.relid AND t.kind = 'edits' THEN repcoord.edit_trigger_name(member) END,
			'BEFORE UPDATE', 'ROW', 'track_edit', member = t.relid),
		('edits', 'repcoord_pruned', 'AFTER DELETE OR TRUNCATE', 'STATEMENT', 'track_pruning',
			relkind <> 'f' AND EXISTS (SELECT FROM repcoord.node WHERE is_local AND role = 'hub'))
		) triggers (kind, name, events, level, function, applies)
	WHERE kind = t.kind AND applies
$$;

CREATE FUNCTION repcoord.tracking_triggers(tbl regclass) RETURNS SETOF pg_trigger STABLE LANGUAGE sql AS $$
	SELECT g FROM repcoord.tree(tbl) member JOIN pg_trigger g ON tgrelid = member
	WHERE tgname IN ('repcoord_version', '!repcoord_tenant', 'repcoord_truncate', 'repcoord_pruned', 'repcoord_tombstone') OR tgfoid = 'repcoord.track_edit'::regproc
$$;

-- Give a table and its partitions the triggers for the tracking of "t", which may be null, and no others.
CREATE FUNCTION repcoord.set_triggers(tbl regclass, t repcoord.tracked_table) RETURNS void
LANGUAGE plpgsql SET repcoord.replicate_ddl = off SET client_min_messages = warning AS $$
DECLARE
	g record;
BEGIN
	FOR g IN SELECT member, name, definition
			FROM repcoord.wanted_triggers(t) FULL JOIN (
				SELECT tgrelid::regclass, tgname::text FROM repcoord.tracking_triggers(tbl) WHERE tgparentid = 0) present (member, name)
				USING (member, name)
			WHERE definition IS NULL OR present.name IS NULL LOOP
		EXECUTE coalesce(format('CREATE OR REPLACE TRIGGER %I ', g.name) || g.definition,
			format('DROP TRIGGER IF EXISTS %I ON %s', g.name, g.member));
	END LOOP;
	FOR g IN SELECT tgrelid::regclass AS member, tgname FROM repcoord.tracking_triggers(tbl) WHERE tgenabled <> 'A' LOOP
		EXECUTE format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER %I', g.member, g.tgname);
	END LOOP;
END
$$;

-- File a table's entries under the digests that its keys have now.
CREATE FUNCTION repcoord.rekey_entries(tbl regclass) RETURNS void LANGUAGE sql AS $$
	UPDATE repcoord.row_version SET key = repcoord.key_digest(tbl, key_values), time = repcoord.version_time(time, at_commit, xmin),
		at_commit = at_commit AND pg_xact_commit_timestamp(xmin) IS NULL
	WHERE relid = tbl AND key <> repcoord.key_digest(tbl, key_values)
$$;

-- An expression that prints those columns of a row as an entry has its key.
CREATE FUNCTION repcoord.key_in_print(columns text[]) RETURNS text IMMUTABLE LANGUAGE sql AS $$
	SELECT format('ARRAY[%s]', string_agg(format('concat(%I) COLLATE "C"', name), ', ' ORDER BY n)) FROM unnest(columns) WITH ORDINALITY k (name, n)
$$;

-- Move a table's entries to its new key, as peers may not have had them.  Each counts as stored anew: a peer that has
-- deleted the row can no longer say so, and must take it again.  An entry is dropped unless what is left of its key
-- names one row.
CREATE FUNCTION repcoord.refile_entries(tbl regclass, old_key text[], new_key text[]) RETURNS void LANGUAGE plpgsql
SET DateStyle = 'ISO, YMD' SET IntervalStyle = postgres SET TimeZone = 'UTC'
SET extra_float_digits = 3 SET lc_monetary = 'C' SET bytea_output = hex SET row_security = off AS $$
DECLARE
	left_over text[] := ARRAY(SELECT name FROM unnest(old_key) name WHERE name = ANY (repcoord.published_columns(tbl, NULL)));
	e record;
BEGIN
	IF left_over = '{}' OR NOT EXISTS (SELECT FROM repcoord.row_version WHERE relid = tbl) THEN
		DELETE FROM repcoord.row_version WHERE relid = tbl;
		RETURN;
	END IF;
	FOR e IN EXECUTE format('WITH former AS (DELETE FROM repcoord.row_version WHERE relid = $1 RETURNING *, xmin AS writer)
			SELECT * FROM former JOIN (SELECT %s, min(%s) FROM %s GROUP BY 1 HAVING count(*) = 1) stored (old_values, new_values)
				ON old_values = ARRAY[%s] WHERE NOT deleted ORDER BY time DESC',
			repcoord.key_in_print(left_over), repcoord.key_in_print(new_key), repcoord.own_rows(tbl),
			(SELECT string_agg(format('key_values[%s]', array_position(old_key, name)), ', ') FROM unnest(left_over) name)) USING tbl LOOP
		INSERT INTO repcoord.row_version (relid, key, time, author, step, stored_at, command, at_commit, deleted, key_values, details)
		VALUES (tbl, repcoord.key_digest(tbl, e.new_values), repcoord.version_time(e.time, e.at_commit, e.writer), e.author, e.step,
			greatest(e.stored_at, clock_timestamp()), e.command, e.at_commit AND pg_xact_commit_timestamp(e.writer) IS NULL, false, e.new_values, e.details)
		ON CONFLICT DO NOTHING;
	END LOOP;
END
$$;

-- Bring a tracked table's record, entries and triggers into line with its definition.
CREATE FUNCTION repcoord.keep_tracking(tbl regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	old repcoord.tracked_table := (SELECT t FROM repcoord.tracked_table t WHERE relid = tbl);
	new repcoord.tracked_table := old;
	present text[] := repcoord.published_columns(tbl, NULL);
BEGIN
	new.columns := ARRAY(SELECT CASE WHEN name = ANY (present) THEN name ELSE '' END FROM unnest(old.columns) name)
		|| ARRAY(SELECT name FROM unnest(present) name WHERE name <> ALL (old.columns));

	-- A migration may drop a key and add it again, so the entries stay until another key comes.
	new.key_columns := coalesce(repcoord.entry_key(tbl), old.key_columns);
	new.key_types := CASE WHEN repcoord.entry_key(tbl) IS NULL THEN old.key_types ELSE ARRAY(
		SELECT concat_ws(' ', format_type(atttypid, atttypmod), nullif(attcollation, 0)::regcollation) FROM pg_attribute
		WHERE attrelid = tbl AND attname = ANY (new.key_columns) ORDER BY attnum) END;

	-- A worker can get the step that drops it before it hears that the table is no longer colocated.
	new.tenant_column := CASE WHEN old.tenant_column = ANY (present) THEN old.tenant_column END;
	IF new IS DISTINCT FROM old THEN
		UPDATE repcoord.tracked_table SET (columns, key_columns, key_types, tenant_column) = (new.columns, new.key_columns, new.key_types, new.tenant_column)
		WHERE relid = tbl;
	END IF;

	IF new.key_columns <> old.key_columns THEN
		PERFORM repcoord.refile_entries(tbl, old.key_columns, new.key_columns);
		UPDATE repcoord.tracked_table SET since = clock_timestamp() WHERE relid = tbl AND kind = 'versions';
	ELSIF new.key_types <> old.key_types THEN
		PERFORM repcoord.rekey_entries(tbl);
	END IF;
	PERFORM repcoord.set_triggers(tbl, new);
END
$$;

-- Have a table with versions colocated by that column, or with null, no longer.
CREATE FUNCTION repcoord.set_tenancy(tbl regclass, column_name text, lists boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	IF EXISTS (SELECT FROM repcoord.tracked_table WHERE relid = tbl AND (tenant_column, lists_tenants) IS DISTINCT FROM (column_name, lists)) THEN
		EXECUTE format('LOCK TABLE %s IN SHARE ROW EXCLUSIVE MODE', tbl);
		UPDATE repcoord.tracked_table SET tenant_column = column_name, lists_tenants = lists,
			places_tenants = EXISTS (SELECT FROM repcoord.node WHERE is_local AND role = 'hub') WHERE relid = tbl;
		PERFORM repcoord.keep_tracking(tbl);
	END IF;
END
$$;

CREATE FUNCTION repcoord.forget_entries(tbl oid) RETURNS void LANGUAGE sql AS $$
	DELETE FROM repcoord.tracked_table WHERE relid = tbl::regclass;
	DELETE FROM repcoord.row_version WHERE relid = tbl::regclass;
	DELETE FROM repcoord.cleared_rows WHERE relid = tbl::regclass;
	DELETE FROM repcoord.moved_partition WHERE relid = tbl::regclass;
$$;

-- Which rows a hub has had outlasts unmanage(), so that collecting the table again brings back none that it has deleted.
CREATE FUNCTION repcoord.forget_peers(tbl oid) RETURNS void LANGUAGE sql AS $$
	DELETE FROM repcoord.table_peer WHERE relid = tbl::regclass;
	DELETE FROM repcoord.received_commits WHERE relid = tbl::regclass;
	DELETE FROM repcoord.pruned_table WHERE relid = tbl::regclass;
$$;

-- Start, change or end a table's tracking, after a change of its policies or of its place in the fleet.
-- A worker that has left its fleet goes on, so that its edits count if it returns.
CREATE FUNCTION repcoord.retrack(tbl regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	old text := (SELECT kind FROM repcoord.tracked_table WHERE relid = tbl);
	new text := CASE WHEN repcoord.is_versioned(tbl) THEN 'versions'
		WHEN EXISTS (SELECT FROM repcoord.fleet_table WHERE relid = tbl AND kind = 'collected') THEN 'edits'
		WHEN old = 'edits' AND EXISTS (SELECT FROM repcoord.node WHERE is_local AND role = 'peer') THEN old END;
BEGIN
	IF new IS NOT DISTINCT FROM old THEN
		RETURN;
	END IF;

	EXECUTE format('LOCK TABLE %s IN SHARE ROW EXCLUSIVE MODE', tbl);
	PERFORM repcoord.forget_entries(tbl) WHERE old IS NOT NULL;
	IF NOT EXISTS (SELECT FROM repcoord.node WHERE is_local AND role = 'hub') OR old = 'versions' AND new IS NULL THEN
		PERFORM repcoord.forget_peers(tbl);
	ELSIF new = 'versions' THEN
		-- The first copy from each worker needs to know which rows the hub has had: see apply/received.c.
		WITH peers AS (DELETE FROM repcoord.table_peer WHERE relid = tbl RETURNING *)
		INSERT INTO repcoord.received_commits SELECT relid, node, seen, '{}' FROM peers WHERE seen > '2000-01-01 00:00+00';
	END IF;
	IF new IS NULL THEN
		PERFORM repcoord.set_triggers(tbl, NULL);
	ELSE
		INSERT INTO repcoord.tracked_table (relid, kind, since, has_released)
		VALUES (tbl, new, clock_timestamp(), EXISTS (SELECT FROM repcoord.row_version WHERE relid = tbl));
		PERFORM repcoord.keep_tracking(tbl);
		PERFORM repcoord.mark_pruned(tbl) FROM repcoord.node WHERE old = 'versions' AND is_local AND role = 'hub';
	END IF;
END
$$;

CREATE FUNCTION repcoord.rename_tracked_column(tbl oid, old text, new text) RETURNS void LANGUAGE sql AS $$
	UPDATE repcoord.tracked_table SET columns = array_replace(columns, old, new), key_columns = array_replace(key_columns, old, new),
		tenant_column = CASE tenant_column WHEN old THEN new ELSE tenant_column END
	WHERE relid = tbl::regclass;
	UPDATE repcoord.cleared_rows SET condition = repcoord.rename_in_filter(tbl, condition, old, new),
		time = repcoord.version_time(time, at_commit, xmin), at_commit = at_commit AND pg_xact_commit_timestamp(xmin) IS NULL
	WHERE relid = tbl::regclass AND condition IS NOT NULL;
$$;

-- Record that a tracked table has had all that a source stored before "cut": see repcoord.cut().
CREATE FUNCTION repcoord.note_seen(tbl regclass, node uuid, cut jsonb) RETURNS void LANGUAGE sql AS $$
	INSERT INTO repcoord.table_peer AS p (relid, node, seen, seen_xid)
	SELECT relid, $2, (cut->>'time')::timestamptz, (cut->>'xid')::bigint FROM repcoord.tracked_table
	WHERE relid = tbl AND cut->>'time' IS NOT NULL
	ON CONFLICT ON CONSTRAINT table_peer_pkey
	DO UPDATE SET seen = greatest(p.seen, excluded.seen), seen_xid = excluded.seen_xid, heard_at = excluded.heard_at
$$;
