-- A worker's side of the fleet.  The hub calls these.

CREATE FUNCTION repcoord.refuse_write() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	RAISE object_not_in_prerequisite_state USING
		MESSAGE = format(CASE TG_ARGV[1]
				WHEN 'shared' THEN 'table %I.%I is shared through hub "%s", and cannot be truncated on a worker'
				ELSE 'table %I.%I is distributed by hub "%s", and is read-only on a worker' END,
			TG_TABLE_SCHEMA, TG_TABLE_NAME, TG_ARGV[0]),
		HINT = 'Make the change on the hub.';
END
$$;

-- A statement trigger does not cover writes that name a partition, so each gets one.
CREATE FUNCTION repcoord.protect_table(tbl regclass, hub text, kind text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	member regclass;
BEGIN
	FOR member IN SELECT t FROM repcoord.tree(tbl) t WHERE NOT EXISTS (
			SELECT FROM pg_trigger WHERE tgrelid = t AND tgname = 'repcoord_read_only') LOOP
		EXECUTE format('CREATE OR REPLACE TRIGGER repcoord_read_only '
			'BEFORE %s TRUNCATE ON %s FOR EACH STATEMENT EXECUTE FUNCTION repcoord.refuse_write(%L, %L)',
			CASE WHEN kind <> 'shared' THEN 'INSERT OR UPDATE OR DELETE OR' END, member, hub, kind);
	END LOOP;
END
$$;

CREATE FUNCTION repcoord.claim_node_column(tbl regclass, node_column text, node text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
	value text := repcoord.node_value(tbl, node_column, node);
	type text := (SELECT format_type(atttypid, atttypmod) FROM pg_attribute
				  WHERE attrelid = tbl AND attname = node_column);
BEGIN
	IF repcoord.query_as(format('SELECT %L::%s::text', value, type), repcoord.actor(tbl)) <> value THEN
		RAISE string_data_right_truncation USING
			MESSAGE = format('column "%s" of table %s is too short for the name of node "%s"', node_column, tbl, node),
			HINT = 'Widen the column.';
	END IF;
	PERFORM repcoord.run_ddl(format('ALTER TABLE %1$s ALTER %2$I SET DEFAULT %3$L, '
		'ADD CONSTRAINT repcoord_own_rows CHECK (%2$I IS NOT NULL AND %2$I = %3$L)', tbl, node_column, value),
		repcoord.actor(tbl));
EXCEPTION WHEN check_violation THEN
	RAISE check_violation USING
		MESSAGE = format('table %s has rows whose "%s" is not this worker''s, %s', tbl, node_column, value),
		HINT = 'Remove those rows, or add the worker with the node_id that they have.';
END
$$;

-- Undo what the fleet did to a table.  Its rows stay, and its policies are left to the caller.
CREATE FUNCTION repcoord.release_fleet_table(tbl regclass) RETURNS void
LANGUAGE plpgsql SET repcoord.replicate_ddl = off AS $$
DECLARE
	t repcoord.fleet_table;
	member regclass;
BEGIN
	DELETE FROM repcoord.fleet_table WHERE relid = tbl RETURNING * INTO t;
	DELETE FROM repcoord.rule WHERE relid = tbl AND set_name = 'repcoord_collected';
	PERFORM repcoord.set_tenancy(tbl, NULL, false);

	FOR member IN SELECT tgrelid FROM pg_trigger
			WHERE tgrelid IN (SELECT repcoord.tree(tbl)) AND tgname = 'repcoord_read_only' LOOP
		EXECUTE format('DROP TRIGGER repcoord_read_only ON %s', member);
	END LOOP;
	IF EXISTS (SELECT FROM pg_constraint WHERE conrelid = tbl AND conname = 'repcoord_own_rows') THEN
		EXECUTE format('ALTER TABLE %s DROP CONSTRAINT repcoord_own_rows', tbl);
	END IF;
END
$$;

-- Can the hub take this worker's rows, and take each only once?
CREATE FUNCTION repcoord.check_collectable(tbl regclass, entry jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
	c record;
	has_rows boolean;
BEGIN
	SELECT a.attname, format_type(a.atttypid, a.atttypmod) AS type, hub.type AS hub_type INTO c
	FROM pg_attribute a
	CROSS JOIN repcoord.wire_type(a.atttypid, a.atttypmod) sent
	LEFT JOIN jsonb_to_recordset(entry->'columns') hub (name text, type text, wire_type int[], generated text)
		ON hub.name = a.attname
	WHERE a.attrelid = tbl AND a.attnum > 0 AND NOT a.attisdropped
		AND CASE WHEN hub.name IS NULL THEN a.attgenerated = ''
			ELSE hub.generated = '' AND hub.wire_type[1] <> 0
				AND NOT repcoord.type_fits(sent[1], sent[2], hub.wire_type[1], hub.wire_type[2]) END;
	IF FOUND AND entry->'is_behind' <> 'true' THEN
		RAISE datatype_mismatch USING
			MESSAGE = format('the hub cannot take column "%s" of table %s, which has type %s here and %s there',
				c.attname, tbl, c.type, coalesce('type ' || c.hub_type, 'does not exist')),
			HINT = 'Give the table the same columns on the worker and on the hub.';
	END IF;

	IF NOT repcoord.has_key(tbl) AND EXISTS (SELECT FROM repcoord.former_fleet_table
			WHERE relid = tbl AND hub_relid = (entry->>'id')::oid) THEN
		has_rows := repcoord.query_as(format('SELECT EXISTS (SELECT FROM %s)', tbl), repcoord.reader(tbl));
	END IF;
	IF has_rows THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = format('cannot collect table %s again without doubling rows, as it has no key', tbl),
			DETAIL = 'The hub has kept the rows that this worker sent before it was removed.',
			HINT = 'Give the table a primary key on both nodes, or move its rows out of it on the worker.';
	END IF;
END
$$;

-- The hub's policies for a table.  Counters that it has renamed keep their names here until that arrives.
CREATE FUNCTION repcoord.policies_of_entry(tbl regclass, entry jsonb) RETURNS repcoord.conflict_policy[] STABLE LANGUAGE sql AS $$
	WITH sent (relid, subject, policy, resolver, is_unknown) AS (
		SELECT tbl, p->>'subject', p->>'policy', p->>'resolver',
			p->>'policy' = 'counter' AND NOT repcoord.has_column(tbl, p->>'subject') FROM repcoord.elements(entry->'policies') p),
	unsent AS (SELECT * FROM repcoord.conflict_policy
		WHERE relid = tbl AND policy = 'counter' AND (subject, policy) NOT IN (SELECT subject, policy FROM sent)),
	verdict (is_renamed) AS (SELECT (SELECT count(*) FROM unsent) = (SELECT count(*) FROM sent WHERE is_unknown))
	SELECT ARRAY(SELECT ROW(relid, subject, policy, resolver)::repcoord.conflict_policy FROM sent, verdict WHERE NOT (is_unknown AND is_renamed)
		UNION ALL SELECT ROW(unsent.*)::repcoord.conflict_policy FROM unsent, verdict WHERE is_renamed)
$$;

CREATE FUNCTION repcoord.adopt_fleet_table(entry jsonb, node text, hub text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
	t repcoord.fleet_table := ROW(repcoord.target_of(entry), entry->>'id', entry->>'kind',
		entry->>'node_column', nullif(ARRAY(SELECT o #>> '{}' FROM repcoord.elements(entry->'operations') o), '{}'));
	old repcoord.fleet_table := (SELECT f FROM repcoord.fleet_table f WHERE relid = t.relid);
BEGIN
	-- A renamed node column comes with its step, before this or after.
	IF (t.hub_relid, t.kind) = (old.hub_relid, old.kind) AND t.node_column <> old.node_column
			AND NOT (repcoord.has_column(t.relid, t.node_column) AND repcoord.has_column(t.relid, old.node_column)) THEN
		t.node_column := old.node_column;
	END IF;
	IF (t.hub_relid, t.kind, t.node_column) IS DISTINCT FROM (old.hub_relid, old.kind, old.node_column) THEN
		IF old.relid IS NOT NULL THEN
			EXECUTE format('LOCK TABLE ONLY %s IN SHARE ROW EXCLUSIVE MODE', t.relid);
		END IF;

		-- A table that follows its hub may have steps to come.
		PERFORM repcoord.check_target(entry) WHERE (old.hub_relid IS DISTINCT FROM t.hub_relid OR t.kind <> 'distributed') AND entry->'is_behind' <> 'true';
		PERFORM repcoord.check_collectable(t.relid, entry) WHERE t.kind <> 'distributed';
		PERFORM repcoord.release_fleet_table(t.relid) WHERE old.kind <> t.kind OR old.node_column IS NOT NULL;
		PERFORM repcoord.claim_node_column(t.relid, t.node_column, node) WHERE t.node_column IS NOT NULL;
	END IF;
	DELETE FROM repcoord.fleet_table WHERE relid = t.relid OR hub_relid = t.hub_relid;
	INSERT INTO repcoord.fleet_table VALUES (t.*);

	PERFORM repcoord.replace_policies(t.relid, repcoord.policies_of_entry(t.relid, entry));
	PERFORM repcoord.retrack(t.relid);

	-- So does a renamed tenant column.
	PERFORM repcoord.set_tenancy(t.relid, entry->>'tenant_column', (entry->'lists_tenants')::boolean IS TRUE)
	WHERE entry->>'tenant_column' IS NULL OR repcoord.has_column(t.relid, entry->>'tenant_column');
	PERFORM repcoord.set_rule('repcoord_collected', t.relid, t.operations) WHERE t.kind <> 'distributed';
	PERFORM repcoord.protect_table(t.relid, hub, t.kind) WHERE t.kind <> 'collected';
END
$$;

-- The sequences keep their bounds, so that this node still issues none of the fleet's ids.  Its tables
-- stay tracked, so that what it writes meanwhile counts if it returns.  For that, their numbered definitions are kept under no source.
CREATE FUNCTION repcoord.leave_fleet_body(subscription uuid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.lock_configuration();
	IF EXISTS (SELECT FROM repcoord.subscription WHERE id = $1 AND in_fleet) THEN
		PERFORM repcoord.require_fleet();
		PERFORM repcoord.replace_policies(relid, '{}') FROM repcoord.fleet_table WHERE kind <> 'shared';
		DELETE FROM repcoord.followed_table WHERE source = '';
		UPDATE repcoord.followed_table SET source = '' WHERE source = (SELECT source FROM repcoord.subscription WHERE id = $1) AND definition ? 'serial';
		PERFORM repcoord.release_fleet_table(relid) FROM repcoord.fleet_table;
		PERFORM repcoord.end_subscription(subscription);
		DELETE FROM repcoord.replication_set WHERE name = 'repcoord_collected';
		PERFORM repcoord.release_sequences(), repcoord.forget_tenants();
		UPDATE repcoord.node SET role = 'peer', node_id = 0 WHERE is_local;
	END IF;
END
$$;
SELECT repcoord.make_gate('leave_fleet');

CREATE FUNCTION repcoord.await_settled_body() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	FOR poll IN 1..250 LOOP
		EXIT WHEN repcoord.is_settled();
		PERFORM pg_sleep(0.02);
	END LOOP;
END
$$;
SELECT repcoord.make_gate('await_settled');

-- Become the node that the hub's document describes.
CREATE FUNCTION repcoord.become_worker(document jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	hub jsonb := document->'hub';
	wanted jsonb := document->'node';
	node repcoord.local_node;
	s repcoord.subscription;
BEGIN
	-- The hub may have removed us without having been able to say so yet.
	PERFORM repcoord.leave_fleet(x.id) FROM repcoord.subscription x JOIN repcoord.node n ON n.name = x.source
	WHERE x.in_fleet AND n.uuid = (hub->>'uuid')::uuid AND NOT document->'members' ? x.id::text;

	IF EXISTS (SELECT FROM repcoord.local_node) THEN
		node := repcoord.require_node();
	END IF;
	IF node.role <> 'peer' OR node.name <> wanted->>'name' AND (EXISTS (SELECT FROM repcoord.rule)
			OR EXISTS (SELECT FROM repcoord.subscription))
			OR EXISTS (SELECT FROM repcoord.managed_sequence) THEN
		RAISE duplicate_object USING
			MESSAGE = format('this database is already %s "%s"', replace(node.role, 'peer', 'node'), node.name),
			HINT = 'Use another database, or call repcoord.drop_node() in this one first.';
	END IF;

	PERFORM repcoord.require_everything(), repcoord.seal_node();
	DELETE FROM repcoord.node WHERE is_local;
	INSERT INTO repcoord.node (name, uuid, node_id, role, is_local, system)
	VALUES (wanted->>'name', (wanted->>'uuid')::uuid, (wanted->>'node_id')::int, 'worker', true,
		repcoord.this_system());
	PERFORM repcoord.remember_node(hub->>'name', (hub->>'uuid')::uuid, hub->>'system', 'hub', 0);
	UPDATE repcoord.node SET edition = (hub->>'edition')::uuid WHERE role = 'hub';
	PERFORM repcoord.make_set('repcoord_collected');

	s := repcoord.new_subscription((document->>'subscription')::uuid,
		format('%s_to_%s', hub->>'name', wanted->>'name'), hub->>'name', '{repcoord_distributed}', true);
	PERFORM repcoord.start_subscription(s, hub->>'dsn');

	-- It takes the steps that it has missed, unless it has changed the table's columns by itself.
	UPDATE repcoord.followed_table f SET source = s.source
	WHERE source = '' AND (relid, source_id) IN (SELECT relid, hub_relid FROM repcoord.former_fleet_table)
		AND NOT EXISTS (SELECT FROM repcoord.followed_table WHERE (source, source_id) = (s.source, f.source_id) OR (source, relid) = (s.source, f.relid))
		AND NOT EXISTS (SELECT FROM repcoord.followed_object WHERE (source, source_id) = ('', f.source_id))
		AND ARRAY(SELECT (c->>'name') || (c->>'type') FROM repcoord.elements(definition->'columns') c ORDER BY 1) = ARRAY(
			SELECT (attname || format_type(atttypid, atttypmod)) COLLATE "default" FROM pg_attribute WHERE attrelid = relid AND attnum > 0 AND NOT attisdropped ORDER BY 1);
	DELETE FROM repcoord.followed_table WHERE source = '';
	DELETE FROM repcoord.followed_object WHERE source = '';

	-- A worker that returns still has the objects that its hub had then.
	UPDATE repcoord.wanted_object SET subscription = s.id
	WHERE subscription NOT IN (SELECT id FROM repcoord.subscription) AND EXISTS (SELECT FROM repcoord.former_fleet_table);
	PERFORM repcoord.forget_objects(subscription) FROM (SELECT subscription FROM repcoord.wanted_object UNION SELECT subscription FROM repcoord.object_listing
		EXCEPT SELECT id FROM repcoord.subscription) former;
END
$$;

-- The hub has been restored from a dump, so its tables and sequences have other OIDs.
CREATE FUNCTION repcoord.rebind_hub(document jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	old repcoord.fleet_table[] := ARRAY(SELECT f FROM repcoord.fleet_table f);
	hub text := document #>> '{hub,name}';
BEGIN
	DELETE FROM repcoord.fleet_table;
	INSERT INTO repcoord.fleet_table
	SELECT f.relid, coalesce((e->>'id')::bigint, row_number() OVER ()), f.kind, f.node_column, f.operations
	FROM unnest(old) f LEFT JOIN repcoord.elements(document->'tables') e
		ON f.relid = to_regclass(format('%I.%I', e->>'schema', e->>'name'));

	UPDATE repcoord.managed_sequence m SET hub_seq = coalesce((
		SELECT min((d->>'id')::oid) FROM repcoord.elements(document->'sequences') d
		WHERE m.seq = to_regclass(format('%I.%I', d->>'schema', d->>'name')) OR EXISTS (
			SELECT FROM repcoord.fleet_table f JOIN repcoord.column_sequences c ON c.relid = f.relid
			JOIN pg_attribute a ON (a.attrelid, a.attnum) = (c.relid, c.attnum)
			WHERE c.seq = m.seq AND f.hub_relid = (d->>'table')::oid AND a.attname = d->>'column')), 0);
	DELETE FROM repcoord.accepted_share;
	INSERT INTO repcoord.accepted_share SELECT DISTINCT hub_seq, method FROM repcoord.managed_sequence;

	DELETE FROM repcoord.followed_table WHERE source = hub;
	DELETE FROM repcoord.followed_object WHERE source = hub;
	DELETE FROM repcoord.unmade_part WHERE source = hub;
	PERFORM repcoord.forget_objects(id) FROM repcoord.subscription WHERE source = hub;
	UPDATE repcoord.node SET edition = (document #>> '{hub,edition}')::uuid WHERE name = hub;
END
$$;

-- The document may be ahead of the stream, which is better at renaming and dropping: what lies before that may use the old names.
CREATE FUNCTION repcoord.await_free_names(s repcoord.subscription, document jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	taken regclass := (SELECT min(relid::oid) FROM repcoord.tables_in_the_way(s, document->'tables'));
BEGIN
	IF taken IS NULL OR (document->'rejoin')::boolean THEN
		RETURN;
	ELSIF repcoord.catch_up(s.id, '2 s') IS NOT NULL AND (SELECT state FROM repcoord.local_streams WHERE id = s.id) IN ('paused', 'streaming') THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = format('the worker has yet to follow a migration that gives the name of table %s to another', taken);
	END IF;
END
$$;

-- The tables that the document has workers write, while the stream has yet to bring their last changes as distributed
-- ones.  Those would undo the worker's writes, and the hub would get rows back that it has deleted.
CREATE FUNCTION repcoord.early_turns(s repcoord.subscription, document jsonb) RETURNS oid[] STABLE LANGUAGE sql AS $$
	SELECT array_agg(hub.id) FROM jsonb_to_recordset(document->'tables') hub (id oid, kind text, turned_at pg_lsn)
	LEFT JOIN repcoord.fleet_table f ON f.hub_relid = hub.id
	LEFT JOIN repcoord.subscribed_table t ON (t.subscription, t.source_id) = (s.id, hub.id)
	WHERE hub.kind <> 'distributed' AND coalesce(f.kind = 'distributed', NOT t.edits_only AND NOT t.heard) AND repcoord.is_to_come(s, hub.id, turned_at)
$$;

-- The stream is seldom far behind.
CREATE FUNCTION repcoord.await_turns(s repcoord.subscription, document jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	FOR poll IN 1..200 LOOP
		EXIT WHEN NOT s.enabled OR repcoord.early_turns(s, document) IS NULL;
		PERFORM pg_sleep(0.01);
	END LOOP;
END
$$;

-- It may also be behind, and would then bring back a table that the stream has dropped.  The hub's next one is newer.
CREATE FUNCTION repcoord.refuse_stale_document(document jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	DELETE FROM repcoord.followed_object
	WHERE CASE kind WHEN 'GONE TABLE' THEN (document->'rejoin')::boolean OR name::pg_lsn < (document->>'as_of')::pg_lsn END;
	IF EXISTS (SELECT FROM repcoord.followed_object WHERE kind = 'GONE TABLE' AND document->'table_ids' @> to_jsonb(source_id::bigint)) THEN
		RAISE serialization_failure USING MESSAGE = 'the hub has dropped a table since it described the fleet';
	END IF;
END
$$;

-- Put the hub's document into effect.  It may be repeated.  A trial returns the
-- ids in use of each sequence, by the hub's OID.  If the answer has "left_out", the hub has to try again for that table.
CREATE FUNCTION repcoord.join_fleet_body(document jsonb, trial boolean) RETURNS jsonb
LANGUAGE plpgsql SET repcoord.replicate_ddl = off AS $$
DECLARE
	hub jsonb := document->'hub';
	own_subscription uuid := document->>'subscription';
	entries jsonb;
	left_out oid[];
	s repcoord.subscription;
BEGIN
	PERFORM repcoord.await_free_names(x, document), repcoord.await_turns(x, document) FROM repcoord.subscription x, repcoord.node n
	WHERE x.id = own_subscription AND NOT trial AND n.role = 'hub' AND n.edition::text = hub->>'edition';
	PERFORM repcoord.check_dsn(hub->>'dsn'), repcoord.check_dsn(document #>> '{node,dsn}'),
		repcoord.check_settings(), repcoord.lock_configuration(), repcoord.require_fleet();
	IF trial AND repcoord.probe(hub->>'dsn', format('hub "%s"', hub->>'name'))->>'system' <> hub->>'system' THEN
		RAISE invalid_parameter_value USING
			MESSAGE = format('from here, the DSN of hub "%s" reaches another database', hub->>'name'),
			HINT = 'Call repcoord.create_node() on the hub again, with a DSN that its workers can use.';
	END IF;

	IF NOT EXISTS (SELECT FROM repcoord.subscription WHERE id = own_subscription AND in_fleet) THEN
		PERFORM repcoord.become_worker(document);
		PERFORM repcoord.require_room() WHERE trial;
	END IF;
	PERFORM repcoord.require_node(), repcoord.set_connection(own_subscription, hub->>'dsn'),
		repcoord.set_connection((document #>> '{node,uuid}')::uuid, document #>> '{node,dsn}');

	PERFORM repcoord.rebind_hub(document) FROM repcoord.node WHERE role = 'hub' AND edition::text <> hub->>'edition';
	PERFORM repcoord.refuse_stale_document(document);
	PERFORM repcoord.allow_rejoin(hub->>'name') WHERE (document->'rejoin')::boolean;
	UPDATE repcoord.node SET slot_name = document->>'hub_slot' WHERE role = 'hub' AND slot_name IS DISTINCT FROM document->>'hub_slot';

	-- The stream brings a managed schema's new tables, before the document does or after.
	SELECT * INTO s FROM repcoord.subscription WHERE id = own_subscription;
	PERFORM repcoord.release_fleet_table(relid), repcoord.replace_policies(relid, '{}'), repcoord.retrack(relid)
	FROM repcoord.fleet_table WHERE hub_relid NOT IN (SELECT id::bigint::oid FROM repcoord.elements(document->'table_ids') id)
		AND (kind <> 'distributed' OR NOT document->'schemas' ? (repcoord.home_of(relid))[1] OR document->'other_ids' @> to_jsonb(hub_relid::bigint));
	DELETE FROM repcoord.passed_change WHERE lsn < (document->>'as_of')::pg_lsn
		AND source_id NOT IN (SELECT id::bigint::oid FROM repcoord.elements(document->'table_ids') id);

	left_out := CASE WHEN NOT trial THEN repcoord.early_turns(s, document) END;
	PERFORM repcoord.make_way(s, document->'tables');
	SELECT coalesce(jsonb_agg(repcoord.place_entry(e, coalesce(f.relid, followed.relid), NULL) || jsonb_build_object('is_behind',
		(followed.definition->'serial')::bigint < coalesce(document #> ARRAY['definitions', e->>'id', 'serial'], document #> ARRAY['definitions', e->>'id', 'shape'])::bigint
			OR nullif(trial AND f.kind = 'distributed' AND followed.definition->'columns' <> document #> ARRAY['definitions', e->>'id', 'columns'], false))), '[]')
	INTO entries FROM repcoord.elements(document->'tables') e
	LEFT JOIN repcoord.fleet_table f ON f.hub_relid = (e->>'id')::oid
	LEFT JOIN repcoord.followed_table followed ON (followed.source, followed.source_id) = (s.source, (e->>'id')::oid)
	WHERE (trial OR s.start_lsn IS NULL OR f.relid IS NOT NULL OR e->>'kind' <> 'distributed' OR NOT document->'schemas' ? (e->>'schema'))
		AND ((e->>'id')::oid = ANY (left_out)) IS NOT TRUE;
	INSERT INTO repcoord.object_listing SELECT s.id, NULL, repcoord.this_system(), (document->>'catalogs')::numeric
	WHERE s.start_lsn IS NULL AND NOT EXISTS (SELECT FROM repcoord.wanted_object WHERE subscription = s.id) ON CONFLICT DO NOTHING;
	PERFORM repcoord.want_objects(s, document->'objects', true);
	PERFORM repcoord.settle_objects(s);
	PERFORM repcoord.provide_tables(entries, document->'definitions', NULL, s.owner);
	UPDATE repcoord.subscription SET resumes = resumes + 1 WHERE id = own_subscription AND EXISTS (SELECT FROM repcoord.elements(entries) e
		JOIN repcoord.fleet_table f ON f.hub_relid = (e->>'id')::oid WHERE (f.operations @> '{by_tenant}') <> (e ? 'tenant_column'));
	PERFORM repcoord.adopt_fleet_table(e, document #>> '{node,name}', hub->>'name')
	FROM repcoord.elements(entries) e;

	-- The hub may have taken steps since it wrote this, which the next round fetches.
	PERFORM repcoord.start_following(s, entries, document->'definitions');
	UPDATE repcoord.rule r SET serial = coalesce(f.definition->>'serial', e->>'first_serial')::bigint
	FROM repcoord.followed_table f JOIN repcoord.elements(entries) e ON (e->>'id')::oid = f.source_id
	WHERE r.relid = f.relid AND f.source = hub->>'name' AND r.set_name = 'repcoord_collected' AND r.serial = 0;
	UPDATE repcoord.subscription SET resumes = resumes + FOUND::int WHERE id = own_subscription;
	PERFORM repcoord.drop_key(key) FROM repcoord.fleet_table f, repcoord.keys_to(f.relid) key
	WHERE f.kind = 'collected' AND repcoord.binds_own_rows(key.conrelid, f.relid);
	PERFORM repcoord.loosen_keys(s), repcoord.settle_objects(s), repcoord.make_waiting_parts(s), repcoord.announce_unsettled(s.id);

	INSERT INTO repcoord.fleet_history
	SELECT relid, own_subscription, hub->>'system', hub_relid, kind FROM repcoord.fleet_table
	WHERE hub_relid IN (SELECT (e->>'id')::oid FROM repcoord.elements(entries) e)
	ON CONFLICT ON CONSTRAINT fleet_history_pkey
		DO UPDATE SET hub_relid = excluded.hub_relid, kind = excluded.kind;

	RETURN (
		SELECT coalesce(jsonb_object_agg(sequence, used), '{}')
			|| jsonb_build_object('left_out', left_out[1]::bigint)
		FROM (
			SELECT d->>'id', jsonb_agg(repcoord.accept_sequence(d,
				(SELECT relid FROM repcoord.fleet_table WHERE hub_relid = (d->>'table')::oid), s.owner))
			FROM repcoord.elements(document->'sequences') d

			-- One that a step has yet to bring gets its share then.
			WHERE ((d->>'table')::oid = ANY (left_out)) IS NOT TRUE AND NOT EXISTS (SELECT FROM repcoord.followed_table f WHERE (f.source, f.source_id) = (s.source, (d->>'table')::oid)
				AND f.definition->'serial' < document #> ARRAY['definitions', d->>'table', 'serial']
				AND NOT jsonb_path_query_array(f.definition, '$.columns[*].sequences[*].id') @> (d->'id'))
			GROUP BY 1) marks (sequence, used));
END
$$;
SELECT repcoord.make_gate('join_fleet');
