-- Colocated tables: shared ones whose rule has each row go to its tenant's worker alone.

CREATE FUNCTION repcoord.tenants_table() RETURNS regclass STABLE LANGUAGE plpgsql AS $$
DECLARE
	tbl regclass := (SELECT relid FROM repcoord.colocated_tables WHERE lists_tenants);
BEGIN
	IF tbl IS NULL THEN
		RAISE object_not_in_prerequisite_state USING MESSAGE = 'the fleet has no table of tenants', HINT = 'Call repcoord.set_tenants() on the hub first.';
	END IF;
	RETURN tbl;
END
$$;

CREATE FUNCTION repcoord.workers_have_tenants() RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT EXISTS (SELECT FROM repcoord.placement WHERE node_id > 0) OR EXISTS (SELECT FROM repcoord.placement WHERE move IS NOT NULL)
$$;

-- Why a table cannot be colocated by that column, or nulls.
CREATE FUNCTION repcoord.colocation_obstacle(tbl regclass, column_name text, OUT code text, OUT problem text, OUT fix text) STABLE LANGUAGE sql AS $$
	SELECT code, problem, fix FROM pg_attribute a, LATERAL (
		SELECT repcoord.tenant_kind(relid, tenant_column) FROM repcoord.colocated_tables WHERE relid <> tbl ORDER BY lists_tenants DESC LIMIT 1) tenants (kind), LATERAL (VALUES
		(1, repcoord.tenant_kind(tbl, column_name) <> kind, 'datatype_mismatch',
			format('its column "%s" has type %s, and a tenant''s key is %s', column_name, format_type(atttypid, atttypmod),
				CASE kind WHEN 'int8'::regtype THEN 'an integer' ELSE 'of type ' || kind END),
			'Name the column that has the tenant''s key, or give it that type.'),
		(2, attgenerated <> '', 'feature_not_supported', format('its column "%s" is generated', column_name), 'Make it an ordinary column, which a trigger fills.'),
		(3, NOT repcoord.has_key(tbl), 'invalid_table_definition', 'it has no key, by which the nodes could pair its rows', 'Give it a primary key.'))
		obstacles (rank, applies, code, problem, fix)
	WHERE (attrelid, attname) = (tbl, column_name) AND applies ORDER BY rank LIMIT 1
$$;

-- Has each table that stores rows an index that starts with that column?  Those of at most "least_size" bytes need none.
CREATE FUNCTION repcoord.lacks_tenant_index(tbl regclass, column_name text, least_size bigint) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT coalesce(sum(pg_relation_size(member)) > least_size, false) FROM repcoord.tree(tbl) member
	WHERE (SELECT relkind FROM pg_class WHERE oid = member) = 'r' AND NOT EXISTS (SELECT FROM pg_index
		WHERE indrelid = member AND indisvalid AND indkey[0] = (SELECT attnum FROM pg_attribute WHERE (attrelid, attname) = (member, column_name))
			AND (indpred IS NULL OR pg_get_expr(indpred, indrelid) = format('(%I IS NOT NULL)', column_name)))
$$;

CREATE FUNCTION repcoord.note_missing_indexes(tables regclass[], least_size bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	lacking text := (SELECT string_agg(format('%s (%I)', relid, tenant_column), ', ' ORDER BY relid::text) FROM repcoord.colocated_tables
		WHERE CASE WHEN relid = ANY (tables) IS NOT FALSE THEN repcoord.lacks_tenant_index(relid, tenant_column, least_size) END);
BEGIN
	IF lacking IS NOT NULL THEN
		RAISE NOTICE 'no index starts with the tenant column of %', lacking
			USING DETAIL = 'Each move reads all of such a table.', HINT = 'Create one, on the hub.';
	END IF;
END
$$;

-- Rows whose tenant has no row of its own stay on the hub, and so does that tenant if it is made later.
CREATE FUNCTION repcoord.place_orphans(tbl regclass, column_name text) RETURNS void LANGUAGE sql AS $$
	INSERT INTO repcoord.placement SELECT tenant, 0, NULL, false, clock_timestamp() FROM repcoord.tenants_in(tbl, column_name) tenant
	WHERE NOT EXISTS (SELECT FROM pg_constraint k JOIN repcoord.colocated_tables c ON c.relid = confrelid AND lists_tenants
		WHERE conrelid = tbl AND contype = 'f' AND convalidated AND repcoord.attribute_names(tbl, conkey) = ARRAY[column_name]
			AND repcoord.attribute_names(confrelid, confkey) = ARRAY[c.tenant_column])
	ON CONFLICT DO NOTHING
$$;

CREATE FUNCTION repcoord.set_colocated(tbl regclass, column_name text, hidden text[], lists boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	obstacle record;
	shown text[] := (SELECT repcoord.published_columns(tbl, ARRAY[set_name]) FROM repcoord.rule WHERE relid = tbl AND set_name = 'repcoord_distributed');
	old text := (SELECT tenant_column FROM repcoord.colocated_tables WHERE relid = tbl);
	t repcoord.fleet_table := ROW(tbl, tbl, 'shared', NULL, '{by_tenant,delete,insert,update}');
	needed text;
BEGIN
	SELECT * INTO obstacle FROM repcoord.colocation_obstacle(tbl, column_name);
	IF obstacle.problem IS NOT NULL THEN
		RAISE USING ERRCODE = obstacle.code, MESSAGE = format('cannot colocate table %s: %s', tbl, obstacle.problem), HINT = obstacle.fix;
	END IF;
	PERFORM repcoord.place_orphans(tbl, column_name) WHERE old IS DISTINCT FROM column_name AND NOT lists;

	PERFORM repcoord.set_rule('repcoord_distributed', tbl, '{by_tenant,insert,update,delete,truncate}', NULL, column_name, NULL, hidden);
	IF NOT EXISTS (SELECT FROM repcoord.fleet_table WHERE relid = tbl AND kind = 'shared') OR NOT repcoord.is_versioned(tbl) THEN
		PERFORM repcoord.amend_policies(tbl, repcoord.conflict_kinds(), false, 'last_update_wins');
	END IF;
	PERFORM repcoord.set_tenancy(tbl, column_name, lists), repcoord.set_fleet_table(t), repcoord.manage_sequences_of(tbl);

	SELECT min(attname) INTO needed FROM pg_attribute
	WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped AND attname <> ALL (repcoord.published_columns(tbl, '{repcoord_distributed}'))
		AND (attname = ANY (repcoord.entry_key(tbl) || column_name) OR attnotnull AND NOT atthasdef AND attidentity = '');
	IF needed IS NOT NULL THEN
		RAISE invalid_column_reference USING MESSAGE = format('cannot keep column "%s" of table %s from the workers, whose rows need it', needed, tbl),
			HINT = 'Exclude only columns that have a default or may be null, outside the key and the tenant column.';
	ELSIF old IS NOT NULL AND repcoord.workers_have_tenants() AND (old <> column_name OR NOT repcoord.published_columns(tbl, '{repcoord_distributed}') <@ shown) THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = format('cannot change the tenant column of table %s, or show a hidden one, while workers have tenants', tbl),
			HINT = 'Move the tenants to the hub first. To show a column, copy its values to a new one.';
	END IF;
	PERFORM repcoord.record_fleet_step(t, '{}'), repcoord.fleet_changed() WHERE old IS NOT NULL
		AND (old <> column_name OR shown <> repcoord.published_columns(tbl, '{repcoord_distributed}'));
END
$$;

CREATE FUNCTION repcoord.colocate_body(tbl regclass, tenant_column name, exclude_columns text[] = NULL) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	hub repcoord.local_node := repcoord.begin_as_hub();
	name text;
BEGIN
	PERFORM repcoord.check_table(tbl, 'colocate'), repcoord.require('tenant_column', tenant_column);
	name := repcoord.column_name(tbl, tenant_column);
	IF tbl = repcoord.tenants_table() AND NOT repcoord.entry_key(tbl) = ARRAY[name] THEN
		RAISE invalid_column_reference USING MESSAGE = format('table %s has the tenants, and is colocated by its key', tbl),
			HINT = format('Name column "%s".', (repcoord.entry_key(tbl))[1]);
	END IF;
	PERFORM repcoord.set_colocated(tbl, name, exclude_columns, tbl = repcoord.tenants_table());
	INSERT INTO repcoord.own_rule VALUES (tbl) ON CONFLICT DO NOTHING;
	PERFORM repcoord.try_fleet_change(hub.fleet_version, tbl), repcoord.note_missing_indexes(ARRAY[tbl], -1);
END
$$;
SELECT repcoord.make_gate('colocate');
COMMENT ON ROUTINE repcoord.colocate IS 'keep each row of a table on the hub and on its tenant''s worker';

CREATE FUNCTION repcoord.set_tenants_body(tbl regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	hub repcoord.local_node := repcoord.begin_as_hub();
	present regclass := (SELECT relid FROM repcoord.colocated_tables WHERE lists_tenants);
	key text[];
BEGIN
	PERFORM repcoord.check_table(tbl, 'take tenants from');
	key := (SELECT repcoord.attribute_names(tbl, conkey) FROM pg_constraint WHERE conrelid = tbl AND contype = 'p');
	IF present = tbl THEN
		RETURN;
	ELSIF present IS NOT NULL THEN
		RAISE duplicate_object USING MESSAGE = format('the fleet has its tenants in table %s', present),
			HINT = 'A fleet has one such table. Use repcoord.colocate() for the others.';
	ELSIF cardinality(key) IS DISTINCT FROM 1 THEN
		RAISE invalid_table_definition USING MESSAGE = format('table %s needs a primary key of one column to name its tenants', tbl),
			HINT = 'Give it one.';
	ELSIF EXISTS (SELECT FROM pg_attribute JOIN pg_collation c ON c.oid = attcollation WHERE (attrelid, attname) = (tbl, key[1]) AND NOT collisdeterministic) THEN
		RAISE feature_not_supported USING MESSAGE = format('the key of table %s has a nondeterministic collation, so a tenant would have several names', tbl),
			HINT = 'Use a deterministic one, or citext.';
	END IF;

	PERFORM repcoord.set_colocated(tbl, key[1], NULL, true);
	INSERT INTO repcoord.own_rule VALUES (tbl) ON CONFLICT DO NOTHING;
	UPDATE repcoord.placement SET is_live = false WHERE is_live;
	INSERT INTO repcoord.placement SELECT tenant, 0, NULL, true, clock_timestamp() FROM repcoord.tenants_in(tbl, key[1]) tenant
	ON CONFLICT ON CONSTRAINT placement_pkey DO UPDATE SET is_live = true;
	PERFORM repcoord.try_fleet_change(hub.fleet_version, tbl);
END
$$;
SELECT repcoord.make_gate('set_tenants');
COMMENT ON ROUTINE repcoord.set_tenants IS 'make each row of a table a tenant';

CREATE FUNCTION repcoord.on_table_leaves_tenants_in_tenants(tbl oid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	IF EXISTS (SELECT FROM repcoord.colocated_tables WHERE relid = tbl::regclass AND lists_tenants) THEN
		IF repcoord.workers_have_tenants() OR EXISTS (SELECT FROM repcoord.colocated_tables WHERE NOT lists_tenants) THEN
			RAISE dependent_objects_still_exist USING MESSAGE = format('table %s has the fleet''s tenants, and must stay colocated', tbl::regclass),
				HINT = 'Move the tenants to the hub, and give the other colocated tables another rule first.';
		END IF;
		UPDATE repcoord.published_schema SET tenant_column = NULL;
		DELETE FROM repcoord.placement WHERE tenant NOT IN (SELECT tenant FROM repcoord.tenant_leftover);
		UPDATE repcoord.placement SET is_live = false;
	END IF;
	PERFORM repcoord.set_tenancy(tbl, NULL, false);

	-- A worker has had only its tenants' entries, whatever time it has got to.
	UPDATE repcoord.row_version SET stored_at = clock_timestamp() WHERE relid = tbl::regclass;
END
$$;

-- Another type, or an enum's new label, can print the same key otherwise.
CREATE FUNCTION repcoord.on_tables_altered_in_tenants(tables regclass[], facts jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	t record;
BEGIN
	FOR t IN SELECT relid, tenant_column FROM repcoord.colocated_tables JOIN pg_attribute ON (attrelid, attname) = (relid, tenant_column)
			WHERE relid = ANY (tables) AND places_tenants AND (facts->'conversions' @> jsonb_build_array(jsonb_build_object('name', attname))
				OR (SELECT typtype FROM pg_type WHERE oid = repcoord.base_type(atttypid)) = 'e') LOOP
		IF EXISTS (SELECT FROM repcoord.tenants_in(t.relid, t.tenant_column) name WHERE NOT EXISTS (SELECT FROM repcoord.placement WHERE tenant = name)) THEN
			RAISE feature_not_supported USING MESSAGE = format('this statement would give the tenants in table %s other names', t.relid),
				HINT = 'Choose a type that prints each key as before.';
		END IF;
	END LOOP;
END
$$;
