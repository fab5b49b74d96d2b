-- Which of a source's definitions each table here has.

-- A worker's rows say which of the hub's definitions they were written under.
-- Once a table holds a domain inside another type, the source's checks of it that are not valid would refuse its own rows.
CREATE FUNCTION repcoord.withdraw_domain_checks(source text, definition jsonb) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.run_ddl(format('ALTER DOMAIN %s DROP CONSTRAINT %I', contypid::regtype, conname))
	FROM repcoord.elements(definition->'types') t JOIN pg_constraint ON contypid = CASE WHEN t ? 'domain' THEN to_regtype(t->>'name') END
	WHERE CASE WHEN NOT convalidated THEN repcoord.is_held_nested(contypid) AND EXISTS (
		SELECT FROM repcoord.followed_table f WHERE f.source = $1 AND repcoord.by_id(f.definition->'types', t->'id')->'checks' ? conname
		UNION ALL
		SELECT FROM repcoord.subscription s JOIN repcoord.wanted_object w ON w.subscription = s.id
		WHERE s.source = $1 AND w.id = 'pg_type/' || (t->>'id') AND w.made #> '{type,checks}' ? conname) END
$$;

CREATE FUNCTION repcoord.set_followed(tbl regclass, s repcoord.subscription, definition jsonb) RETURNS void
LANGUAGE sql AS $$
	SELECT repcoord.withdraw_domain_checks(s.source, definition) WHERE definition @? '$.types[*].domain';
	DELETE FROM repcoord.followed_table WHERE source = s.source AND relid = tbl;
	DELETE FROM repcoord.followed_table WHERE source = s.source AND source_id = (set_followed.definition->>'id')::oid;
	INSERT INTO repcoord.followed_table VALUES (tbl, s.source, (definition->>'id')::oid, definition);
	SELECT repcoord.remember_objects(s.source, definition, s.name_map);
	UPDATE repcoord.rule SET serial = number FROM CAST(coalesce(definition->'serial', definition->'shape') AS bigint) number
	WHERE relid = tbl AND set_name = 'repcoord_collected' AND s.in_fleet AND serial <> number;
$$;

-- May the table have rows that the source has never seen, or has no longer?
CREATE FUNCTION repcoord.has_own_rows(tbl regclass) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT repcoord.workers_write(tbl) OR EXISTS (SELECT FROM repcoord.subscribed_table WHERE target = tbl AND NOT replicates_deletes)
$$;

CREATE FUNCTION repcoord.part_key(list text, part jsonb) RETURNS text IMMUTABLE LANGUAGE sql AS $$
	SELECT part->>CASE list WHEN 'columns' THEN 'id' ELSE 'name' END
$$;

-- See schema/49_parts.sql.
CREATE FUNCTION repcoord.defer_part(tbl regclass, source text, list text, part jsonb, problem text = NULL) RETURNS void LANGUAGE sql AS $$
	INSERT INTO repcoord.unmade_part VALUES (tbl, source, list, repcoord.part_key(list, part), (part->>'references')::oid, problem)
	ON CONFLICT ON CONSTRAINT unmade_part_pkey DO UPDATE SET waits_for = excluded.waits_for, problem = excluded.problem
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
		PERFORM repcoord.defer_part(t.target, s.source, 'constraints', key) FROM repcoord.elements(t.definition->'constraints') key
		WHERE key->>'type' = 'f' AND EXISTS (SELECT FROM repcoord.created_table WHERE relid = t.target)
			AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = t.target AND conname = key->>'name');
	END LOOP;
END
$$;

-- May we remove rows that the source will send again, or has removed itself?
CREATE FUNCTION repcoord.is_expendable(subscription uuid, tbl regclass) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT EXISTS (SELECT FROM repcoord.subscribed_table t
		WHERE t.subscription = is_expendable.subscription AND target = tbl AND replicates_deletes
			AND NOT EXISTS (SELECT FROM repcoord.subscribed_table WHERE target = tbl AND subscription <> t.subscription))
$$;

CREATE FUNCTION repcoord.keys_to(tbl oid) RETURNS SETOF pg_constraint STABLE LANGUAGE sql AS $$
	SELECT * FROM pg_constraint WHERE oid = ANY (ARRAY(SELECT objid FROM pg_depend
			WHERE (refclassid, refobjid, classid) = ('pg_class'::regclass, tbl, 'pg_constraint'::regclass)))
		AND confrelid = tbl AND conparentid = 0
$$;

-- It is made again when it can be, if the source still has it then.
CREATE FUNCTION repcoord.drop_key(key pg_constraint) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.alter_table(key.conrelid, format('DROP CONSTRAINT %I', key.conname));
	SELECT repcoord.defer_part(relid, source, 'constraints', part) FROM repcoord.followed_table, repcoord.elements(definition->'constraints') part
	WHERE relid = key.conrelid::regclass AND part->>'name' = key.conname;
$$;

-- The source may have dropped these by cascade, and then their own steps come later.
CREATE FUNCTION repcoord.drop_keys_to(tbl regclass, index oid) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.drop_key(key) FROM repcoord.tree(tbl) member, repcoord.keys_to(member) key
	WHERE (conindid = coalesce(index, conindid) OR index IN (SELECT pg_partition_ancestors(conindid))) AND EXISTS (SELECT FROM repcoord.lineage(conrelid) JOIN repcoord.followed_table USING (relid))
$$;

-- Likewise for other tables' defaults that draw from the sequences of a table, or of one of its columns.
CREATE FUNCTION repcoord.drop_defaults_from(tbl regclass, attnums int[] = NULL) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.alter_table(adrelid, format('ALTER %I DROP DEFAULT', (repcoord.attribute_names(adrelid, ARRAY[adnum]))[1]))
	FROM repcoord.owned_sequences(tbl, attnums) s JOIN pg_depend ON (refclassid, refobjid) = ('pg_class'::regclass, s.oid)
	JOIN pg_attrdef d ON (d.tableoid, d.oid) = (classid, objid)
	WHERE adrelid <> tbl AND adrelid::regclass IN (SELECT relid FROM repcoord.followed_table)
$$;

-- And for the columns, checks and indexes of other tables that use a table's row type.
CREATE FUNCTION repcoord.drop_uses_of_type(tbl regclass) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.drop_parts_using('pg_type', type, 0) FROM pg_class c JOIN pg_type t ON t.oid = c.reltype, unnest(ARRAY[t.oid, t.typarray]) type WHERE c.oid = tbl;
	SELECT repcoord.unmake_users('pg_class', attrelid, ARRAY[attname]), repcoord.alter_table(attrelid, format('DROP IF EXISTS %I', attname))
	FROM pg_class c JOIN pg_type t ON t.oid = c.reltype
	JOIN pg_depend d ON refclassid = 'pg_type'::regclass AND refobjid IN (t.oid, t.typarray) AND classid = 'pg_class'::regclass
	JOIN pg_attribute ON (attrelid, attnum) = (objid, objsubid)
	WHERE c.oid = tbl AND attinhcount = 0 AND attrelid::regclass IN (SELECT relid FROM repcoord.followed_table);
$$;

-- A table whose policy reads this one may be about to go too, and its policies then no longer count as the source's.  It
-- loses all of them, so that it shows no rows if it stays.
CREATE FUNCTION repcoord.drop_policies_on(tbl regclass) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.run_ddl(format('DROP POLICY %I ON %s', polname, polrelid::regclass)) FROM pg_policy WHERE polrelid = ANY (ARRAY(
		SELECT polrelid FROM pg_depend JOIN pg_policy p ON (p.tableoid, p.oid) = (classid, objid), repcoord.lineage(polrelid) JOIN repcoord.followed_table f USING (relid)
		WHERE (refclassid, refobjid) = ('pg_class'::regclass, tbl) AND polrelid <> tbl
			AND EXISTS (SELECT FROM repcoord.subscription s JOIN repcoord.wanted_object w ON w.subscription = s.id
				WHERE s.source = f.source AND w.id = 'pg_class/' || f.source_id AND w.definition IS NULL)))
$$;

CREATE FUNCTION repcoord.has_rows(tbl regclass, condition text = 'true') RETURNS boolean LANGUAGE sql AS $$
	SELECT repcoord.query_as(format('SELECT EXISTS (SELECT FROM %s WHERE %s)', repcoord.own_rows(tbl), condition), repcoord.reader(tbl))::boolean
$$;

CREATE FUNCTION repcoord.mark_table(source text, source_id oid, mark text, name text) RETURNS void LANGUAGE sql AS $$
	INSERT INTO repcoord.followed_object VALUES (source, source_id, mark, name)
	ON CONFLICT ON CONSTRAINT followed_object_pkey DO UPDATE SET kind = excluded.kind, name = excluded.name
$$;

-- A table that other subscriptions feed too stays, with its rows.
CREATE FUNCTION repcoord.drop_from_step(s repcoord.subscription, f repcoord.followed_table) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.forget_table(s.id, f.source_id);
	DELETE FROM repcoord.followed_table WHERE (relid, source) = (f.relid, f.source);

	-- It may have gone with a table that it had become a partition of.
	IF repcoord.qualified(f.relid) IS NOT NULL AND NOT EXISTS (SELECT FROM repcoord.subscribed_table WHERE target = f.relid AND published) THEN
		PERFORM repcoord.set_apart(f.relid), repcoord.drop_keys_to(f.relid, NULL), repcoord.unmake_users('pg_class', f.relid), repcoord.drop_uses_of_type(f.relid),
			repcoord.drop_defaults_from(f.relid), repcoord.drop_policies_on(f.relid);
		PERFORM repcoord.run_ddl(format('DROP TABLE %s', f.relid));
	END IF;
END
$$;

-- See apply/checks.c and apply/domain.c.
CREATE FUNCTION repcoord.source_has_check(tbl oid, source text, name text) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT EXISTS (SELECT FROM repcoord.followed_table f
		WHERE (f.relid, f.source) = (tbl::regclass, $2) AND f.definition->'constraints' @> jsonb_build_array(jsonb_build_object('name', $3)))
$$;

CREATE FUNCTION repcoord.source_has_domain_check(tbl oid, source text, name text) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT EXISTS (SELECT FROM repcoord.followed_table f, repcoord.elements(f.definition->'types') t
		WHERE (f.relid, f.source) = (tbl::regclass, $2) AND t->'checks' ? $3)
$$;
