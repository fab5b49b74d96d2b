-- The numbered steps of the tables that workers write.  The stream carries them as it does any.  The hub
-- keeps them too: to read the rows that were written under an earlier number, and for a worker that has
-- missed some.  Beside the fields in schema/70_capture.sql, such a step has:
--
--   lsn           about where it lies in the stream
--   collected     the table is, and not shared
--   turns         it has become so with this step
--   statement     one that each node runs: see fleet/35_statements.sql
--   reads         the other tables that it reads
--   filled        new columns with a volatile default, which each node fills in that way
--   had           for those two, the rows that the hub has of each worker

CREATE FUNCTION repcoord.is_constant_default(tbl regclass, attnum int) RETURNS boolean
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_is_constant_default';

CREATE FUNCTION repcoord.last_fleet_step(tbl regclass) RETURNS repcoord.fleet_step STABLE LANGUAGE sql AS $$
	SELECT * FROM repcoord.fleet_step WHERE relid = tbl ORDER BY serial DESC LIMIT 1
$$;

-- See conflict/backfill.h.  Commit times are in the stream's order but for moments, so only the latest are listed.
-- A parked row has not been had.  A worker that has been removed may return.
CREATE FUNCTION repcoord.had_rows(tbl regclass) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT jsonb_object_agg(p.node, jsonb_build_object('seen', p.seen, 'seen_xid', p.seen_xid, 'until', until,
		'later', ARRAY(SELECT DISTINCT time FROM repcoord.received_commits r, unnest(times) time
			WHERE (r.relid, r.node) = (tbl, p.node) AND latest > until AND time > until ORDER BY 1)))
	FROM repcoord.table_peer p LEFT JOIN (repcoord.worker w JOIN repcoord.node n USING (name)) ON n.uuid = p.node
	LEFT JOIN repcoord.subscribed_table t ON (t.subscription, t.target, t.state) = (w.subscription, tbl, 'ready'),
		LATERAL (SELECT greatest(p.seen, max(latest) - interval '1s') FROM repcoord.received_commits r WHERE (r.relid, r.node) = (tbl, p.node)) u (until)
	WHERE p.relid = tbl AND (w.name IS NULL OR t.target IS NOT NULL) AND (
		NOT EXISTS (SELECT FROM repcoord.parked_key k WHERE (k.subscription, k.source_id) = (t.subscription, t.source_id))
		OR EXISTS (SELECT FROM repcoord.conflict_policy WHERE relid = tbl AND policy = 'counter'))
$$;

CREATE FUNCTION repcoord.writes_back(tbl regclass) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT repcoord.has_key(tbl) AND EXISTS (SELECT FROM repcoord.rule WHERE (relid, set_name) = (tbl, 'repcoord_distributed'))
$$;

-- The fields by which a worker tells which rows to change.  The hub's own updates will reach the others, unless it has deleted some.
CREATE FUNCTION repcoord.plan_backfill(tbl regclass, deletes boolean) RETURNS jsonb LANGUAGE sql AS $$
	SELECT jsonb_build_object('ran_at', clock_timestamp(), 'had', repcoord.had_rows(tbl), 'only_unsent', repcoord.is_versioned(tbl)
		OR NOT deletes AND repcoord.writes_back(tbl) AND (NOT EXISTS (SELECT FROM repcoord.pruned_table WHERE relid = tbl)
			OR EXISTS (SELECT FROM repcoord.conflict_policy WHERE relid = tbl AND policy = 'counter')))
$$;

-- When a late row comes, an enum may have been dropped or renamed, so its values are converted as text.
CREATE FUNCTION repcoord.late_conversion(v jsonb) RETURNS jsonb STABLE LANGUAGE plpgsql AS $$
DECLARE
	late jsonb := jsonb_build_object('from', v->'from', 'to', v->'to', 'using', v->'using');
	enum text;
BEGIN
	FOR enum IN SELECT DISTINCT rtrim(name, '[]') FROM unnest(ARRAY[v->>'from', v->>'to']) name
			JOIN pg_type ON oid = to_regtype(rtrim(name, '[]')) AND typtype = 'e' ORDER BY 1 DESC LOOP
		late := (SELECT jsonb_object_agg(key, replace(value, enum, 'text')) FROM jsonb_each_text(late));
	END LOOP;
	RETURN CASE WHEN enum IS NOT NULL THEN v || jsonb_build_object('late', jsonb_strip_nulls(late)) ELSE v END;
END
$$;

-- A rewrite leaves no trace of the value that old rows got for a constant default.  An identity needs some value until it has its own.
CREATE FUNCTION repcoord.with_first_values(tbl regclass, definition jsonb, facts jsonb) RETURNS jsonb LANGUAGE sql AS $$
	SELECT definition || jsonb_build_object('columns', coalesce(jsonb_agg(CASE WHEN filled IS NULL THEN c
		WHEN c->>'identity' <> '' THEN c || '{"missing": "0"}'
		WHEN repcoord.is_constant_default(tbl, (c->'id')::int) THEN c || jsonb_build_object('missing',
			repcoord.query_as(format('SELECT (%s)::%s', c->>'expression', c->>'type'), repcoord.actor(tbl)))
		ELSE c END ORDER BY c->'id'), '[]'))
	FROM repcoord.elements(definition->'columns') c LEFT JOIN repcoord.filled_columns(definition, facts) filled ON filled->'id' = c->'id'
$$;

CREATE FUNCTION repcoord.check_fleet_step(tbl regclass, step jsonb, facts jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	IF step ?| '{rewritten,filled}' AND EXISTS (SELECT FROM repcoord.elements(facts->'conversions') v
			WHERE NOT ((v->'portable')::boolean AND jsonb_build_array(v->'name') @> (v->'reads'))) THEN
		RAISE feature_not_supported USING
			MESSAGE = format('this statement would give the rows of table %s different values on each node', tbl),
			DETAIL = 'Workers may be sending rows of this table, so USING must read only its own column, call only built-in functions, '
				'and not depend on the server or on how the session prints values.',
			HINT = 'Add a new column, fill it with repcoord.run_everywhere(), and drop this one.';
	ELSIF step ? 'filled' AND NOT (repcoord.has_key(tbl) AND step->'filled' ?| repcoord.entry_key(tbl) IS NOT TRUE) THEN
		RAISE feature_not_supported USING
			MESSAGE = format('this statement would give the rows of table %s different values on each node', tbl),
			DETAIL = 'Workers write this table, and it has no other key by which the nodes could agree on the new column''s values.',
			HINT = 'Add the column with no default, and set its default afterwards.';
	END IF;
END
$$;

-- Nor may a statement change what those rows mean in a way that column_history() cannot follow.
CREATE FUNCTION repcoord.check_old_rows(tbl regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	old jsonb := (repcoord.last_fleet_step(tbl)).step->'definition';
	affected text;
BEGIN
	SELECT a.attname INTO affected
	FROM pg_attribute a, repcoord.by_id(old->'columns', to_jsonb(a.attnum)) c
	WHERE a.attrelid = tbl AND NOT a.attisdropped AND c IS NOT NULL AND (
		EXISTS (SELECT FROM repcoord.type_definitions(a.atttypid) n, repcoord.by_id(old->'types', n->'id') o
			WHERE jsonb_path_query_array(o, '$.attributes[*].id') <> jsonb_path_query_array(n, '$.attributes[*].id')
				OR (n->>'id')::oid <> a.atttypid AND NOT n->'labels' @> (o->'labels'))
		OR c->>'generated' <> '' AND a.attgenerated = '' AND EXISTS (SELECT FROM repcoord.fleet_step
			WHERE relid = tbl AND repcoord.by_id(step #> '{definition,columns}', c->'id') IS NULL));
	IF FOUND THEN
		RAISE feature_not_supported USING
			MESSAGE = format('this statement would give column "%s" of table %s different values on each node', affected, tbl),
			DETAIL = 'Workers write this table, and the hub could not convert the rows that are on their way.',
			HINT = 'Add a new column, fill it with repcoord.run_everywhere(), and drop this one.';
	END IF;
END
$$;

-- Give a step its number, and send it.
CREATE FUNCTION repcoord.store_fleet_step(t repcoord.fleet_table, step jsonb, turned_at pg_lsn = NULL) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	next_serial bigint := coalesce((repcoord.last_fleet_step(t.relid)).serial, 0) + 1;
BEGIN
	step := jsonb_strip_nulls(jsonb_set(step, '{definition,serial}', to_jsonb(next_serial)) || jsonb_build_object('id', gen_random_uuid(),
		'lsn', coalesce(turned_at, pg_current_wal_insert_lsn()), 'collected', nullif(t.kind = 'collected', false),
		'turns', nullif(turned_at IS NOT NULL, false), 'local', nullif(NOT current_setting('repcoord.replicate_ddl')::boolean, false)));
	INSERT INTO repcoord.fleet_step VALUES (t.relid, next_serial, step, DEFAULT, turned_at);
	PERFORM repcoord.emit_step('repcoord_distributed', 'alter_table', step) WHERE t.kind <> 'distributed';
	UPDATE repcoord.rule SET serial = next_serial WHERE relid = t.relid AND operations = '{write_back}';
END
$$;

-- A statement that changes nothing for the workers gets no step, such as attaching a new worker's partition.  A table
-- that they have ceased to write counts as distributed.  Their last rows may still come, so its steps are kept.
CREATE FUNCTION repcoord.record_fleet_step(t repcoord.fleet_table, facts jsonb, turned_at pg_lsn = NULL) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
	definition jsonb := repcoord.fleet_definition(t) - 'serial' - 'shape';
	step jsonb := jsonb_strip_nulls(repcoord.build_step(t.relid, definition, facts));
	filled text[];
BEGIN
	IF turned_at IS NULL AND step = jsonb_build_object('table', t.relid::oid::bigint,
			'definition', ((repcoord.last_fleet_step(t.relid)).step->'definition') - 'serial') THEN
		RETURN;
	ELSIF step ? 'conversions' THEN
		step := jsonb_set(step, '{conversions}', (SELECT jsonb_agg(repcoord.late_conversion(v)) FROM repcoord.elements(step->'conversions') v));
	END IF;
	IF step ? 'reconcile' THEN
		filled := (SELECT array_agg(c->>'name') FROM repcoord.filled_columns(definition, facts) c
			WHERE repcoord.is_constant_default(t.relid, (c->'id')::int) IS NOT TRUE);
		step := jsonb_set(step - 'reconcile', '{definition}', repcoord.with_first_values(t.relid, definition, facts));
	END IF;
	IF filled IS NOT NULL THEN
		step := step || jsonb_build_object('filled', filled) || CASE WHEN repcoord.writes_back(t.relid)
			THEN repcoord.plan_backfill(t.relid, false) ELSE jsonb_build_object('ran_at', clock_timestamp()) END;
	END IF;

	IF current_setting('repcoord.replicate_ddl')::boolean AND EXISTS (SELECT FROM repcoord.worker w WHERE t.kind <> 'distributed'
			OR EXISTS (SELECT FROM repcoord.subscribed_table WHERE (subscription, target) = (w.subscription, t.relid) AND published)) THEN
		PERFORM repcoord.check_fleet_step(t.relid, CASE t.kind WHEN 'distributed' THEN step - 'filled' ELSE step END, facts), repcoord.check_old_rows(t.relid);
	END IF;
	PERFORM repcoord.store_fleet_step(t, step, turned_at);
	PERFORM repcoord.send_columns(t.relid, filled, (step->>'ran_at')::timestamptz)
	WHERE t.kind <> 'distributed' AND repcoord.writes_back(t.relid) AND current_setting('repcoord.replicate_ddl')::boolean
		AND EXISTS (SELECT FROM repcoord.worker);
END
$$;

-- Where a worker starts that has had the table as a distributed one, and so has no serial.
CREATE FUNCTION repcoord.first_serial(tbl regclass) RETURNS bigint STABLE LANGUAGE sql AS $$
	SELECT max(serial) FROM repcoord.fleet_step WHERE relid = tbl AND turned_at IS NOT NULL
$$;

-- Workers call this with the serial that each table is at, for the steps before a position, or with null, for those in
-- a copy's snapshot.  The copy of a shared or distributed table brings its definition, so that needs them only as far as the
-- worker has to change rows itself.
CREATE FUNCTION repcoord.fleet_steps(known jsonb, applied pg_lsn) RETURNS SETOF text
STABLE SECURITY DEFINER LANGUAGE sql AS $$
	SELECT repcoord.require_peer();
	WITH due AS (
		SELECT s.*, kind FROM jsonb_each_text(known) k JOIN repcoord.fleet_table f ON f.relid = k.key::oid::regclass
		JOIN repcoord.fleet_step s ON s.relid = f.relid AND s.serial > coalesce(k.value::bigint, repcoord.first_serial(f.relid) - 1)
		WHERE CASE kind WHEN 'distributed' THEN applied IS NULL AND k.value IS NOT NULL
			ELSE applied IS NULL OR coalesce((step->>'lsn')::pg_lsn, '0/0') < applied END)
	SELECT (step - CASE kind WHEN 'distributed' THEN '{statement,filled}' ELSE '{}'::text[] END || '{"kind": "alter_table"}')::text FROM due
	WHERE kind = 'collected' OR EXISTS (SELECT FROM due later WHERE later.relid = due.relid AND later.serial >= due.serial
		AND (later.step ?& '{conversions,rewritten}' OR kind = 'shared' AND later.step ?| '{statement,filled}'))
	ORDER BY recorded;
$$;

-- On a worker, the argument for fleet_steps(): of the table that is being copied, or of those that keep up with the stream.
CREATE FUNCTION repcoord.table_serials(subscription uuid, copied oid) RETURNS jsonb LANGUAGE sql AS $$
	SELECT jsonb_object_agg(f.source_id::text, coalesce(definition->'serial', CASE WHEN is_first THEN definition->'shape' END))
	FROM repcoord.subscription s JOIN repcoord.followed_table f USING (source) JOIN repcoord.fleet_table USING (relid),
		LATERAL (SELECT EXISTS (SELECT FROM repcoord.subscribed_table t
			WHERE (t.subscription, t.source_id, t.state) = ($1, copied, 'waiting') AND NOT edits_only)) copy (is_first)
	WHERE s.id = $1 AND (kind <> 'distributed' OR is_first AND definition ?| '{serial,shape}') AND f.source_id BETWEEN coalesce(copied, 0) AND coalesce(copied, 4294967295::oid)
		AND (copied IS NOT NULL OR kind = 'collected' AND NOT EXISTS (SELECT FROM repcoord.subscribed_table t
			WHERE (t.subscription, t.source_id) = ($1, f.source_id) AND published AND (state <> 'ready' OR behind)))
$$;
