-- Building tables on a target from their definitions.

-- "object" is as in ALTER ... OWNER TO.  The fallback stands in for a role that is missing or out of reach.
CREATE FUNCTION repcoord.give_owner(object text, source_owner text, fallback regrole) RETURNS void
LANGUAGE sql AS $$
	SELECT repcoord.run_ddl(format('ALTER %s OWNER TO %s', object,
		coalesce((SELECT oid::regrole FROM pg_roles WHERE rolname = source_owner AND repcoord.can_act_as(oid)), fallback)))
$$;

CREATE FUNCTION repcoord.give_grants(object text, grants jsonb, column_name text = NULL)
RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	g jsonb;
BEGIN
	-- The source's default privileges are here too, but its object may be older than they are.
	IF column_name IS NULL AND object !~ '^SCHEMA' AND EXISTS (SELECT FROM pg_default_acl) THEN
		PERFORM repcoord.run_ddl(format('REVOKE ALL ON %s FROM %s', object, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC')))
		FROM (SELECT DISTINCT grantee FROM pg_default_acl d JOIN repcoord.wanted_object w ON (w.class, w.object) = (d.tableoid, d.oid), aclexplode(defaclacl)
			WHERE defaclobjtype IN ('r', 'S')) defaults, pg_class
		WHERE oid = to_regclass(substring(object FROM ' (.*)')) AND relacl IS NOT NULL AND grantee <> relowner;
	END IF;
	FOR g IN SELECT repcoord.elements(grants) LOOP
		IF g->>'grantee' IS NULL OR EXISTS (SELECT FROM pg_roles WHERE rolname = g->>'grantee') THEN
			PERFORM repcoord.try_ddl(format('GRANT %s%s ON %s TO %s%s', g->>'privilege',
				' (' || quote_ident(column_name) || ')', object,
				coalesce(quote_ident(g->>'grantee'), 'PUBLIC'),
				CASE WHEN (g->'grantable')::boolean THEN ' WITH GRANT OPTION' END),
				format('a grant on %s', lower(object)));
		END IF;
	END LOOP;
END
$$;

-- "model" is the definition of something in the source's schema.
CREATE FUNCTION repcoord.provide_schema(schema text, model jsonb, owner regrole) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.check_target_schema(schema);
	IF to_regnamespace(quote_ident(schema)) IS NULL THEN
		PERFORM repcoord.run_ddl(format('CREATE SCHEMA %I', schema));
		PERFORM repcoord.give_owner(format('SCHEMA %I', schema),
			coalesce(model->>'schema_owner', model->>'owner'), owner);
		PERFORM repcoord.give_grants(format('SCHEMA %I', schema), model->'schema_grants');
	END IF;
END
$$;

-- "object" starts an ALTER statement.  The two steps may pass a name that is taken.
CREATE FUNCTION repcoord.move_object(kind text, was text[], now text[], model jsonb, owner regrole)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.check_target_schema(was[1]);
	IF was[2] <> now[2] THEN
		PERFORM repcoord.run_ddl(format('ALTER %s %I.%I RENAME TO %I', kind, was[1], was[2], now[2]));
	END IF;
	IF was[1] <> now[1] THEN
		PERFORM repcoord.provide_schema(now[1], model, owner);
		PERFORM repcoord.run_ddl(format('ALTER %s %I.%I SET SCHEMA %I', kind, was[1], now[2], now[1]));
	END IF;
END
$$;

CREATE FUNCTION repcoord.provide_type(t jsonb, owner regrole) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	kind text := CASE WHEN t ? 'domain' THEN 'DOMAIN' ELSE 'TYPE' END;
	name text := t->>'name';
BEGIN
	IF to_regtype(name) IS NOT NULL THEN
		RETURN;
	ELSIF NOT t ? 'body' THEN
		RAISE undefined_object USING
			MESSAGE = format('type %s does not exist here, and repcoord cannot create it', name),
			HINT = CASE WHEN t ? 'extension'
				THEN format('Run CREATE EXTENSION %I SCHEMA %I here first.', t->>'extension', t->>'schema')
				ELSE 'Create it here first.' END;
	END IF;

	PERFORM repcoord.provide_schema(t->>'schema', t, owner);
	PERFORM repcoord.run_ddl(format('CREATE %s %s AS %s', kind, name, t->>'body'));
	PERFORM repcoord.give_owner(kind || ' ' || name, t->>'owner', owner);
	IF t ? 'default' THEN
		PERFORM repcoord.try_ddl(format('ALTER DOMAIN %s SET DEFAULT %s', name, t->>'default'),
			'the default of domain ' || name);
	END IF;
	PERFORM repcoord.try_ddl(format('ALTER DOMAIN %s ADD CONSTRAINT %I %s', name, key, value),
		'a constraint of domain ' || name,
		CASE WHEN has_schema_privilege(typowner, typnamespace, 'USAGE') THEN typowner ELSE 0 END)
	FROM jsonb_each_text(t->'checks'), pg_type WHERE oid = to_regtype(name);
	PERFORM repcoord.follow_comment(kind || ' ' || name, NULL, t);
END
$$;

-- Servers before 18 have no virtual columns, and store them instead.
CREATE FUNCTION repcoord.column_clause(c jsonb, with_generation boolean) RETURNS text
STABLE LANGUAGE sql AS $$
	SELECT format('%I %s%s%s', c->>'name', c->>'type', c->>'collate',
		CASE WHEN c->>'generated' = 'v' OR c->>'generated' = 's' AND with_generation THEN
			format(' GENERATED ALWAYS AS (%s) %s', c->>'expression',
				CASE WHEN c->>'generated' = 'v' AND current_setting('server_version_num')::int >= 180000
					THEN 'VIRTUAL' ELSE 'STORED' END) END)
$$;

-- Give a column its sequences, and its default or identity.
CREATE FUNCTION repcoord.finish_column(tbl regclass, c jsonb, name_map jsonb, owner regrole)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	alter_column text := format('ALTER TABLE %s ALTER %I ', tbl, c->>'name');
	home record;
	expression text := c->>'expression';
	s jsonb;
	schema text;
	seq text;
BEGIN
	SELECT nspname, pg_get_userbyid(relowner) AS owner INTO home
	FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE pg_class.oid = tbl;

	FOR s IN SELECT repcoord.elements(c->'sequences') LOOP
		schema := CASE WHEN (s->'owned')::boolean THEN home.nspname
			ELSE (repcoord.mapped_name(name_map, s->>'schema', s->>'name'))[1] END;
		seq := format('%I.%I', schema, CASE WHEN c->>'identity' = '' THEN s->>'name'
			ELSE repcoord.free_name(schema, s->>'name') END);

		IF c->>'identity' <> '' THEN
			PERFORM repcoord.run_ddl(alter_column || format(
				'ADD GENERATED %s AS IDENTITY (SEQUENCE NAME %s %s)',
				CASE c->>'identity' WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, seq, s->>'options'));
			PERFORM repcoord.give_grants('SEQUENCE ' || seq, s->'grants'), repcoord.follow_comment('SEQUENCE ' || seq, NULL, s);
		ELSIF to_regclass(seq) IS NULL THEN
			PERFORM repcoord.provide_schema(schema, s, owner);
			PERFORM repcoord.run_ddl(format('CREATE SEQUENCE %s AS %s %s', seq, s->>'type', s->>'options'));
			PERFORM repcoord.give_owner('SEQUENCE ' || seq,
				CASE WHEN (s->'owned')::boolean THEN home.owner ELSE s->>'owner' END, owner);
			PERFORM repcoord.give_grants('SEQUENCE ' || seq, s->'grants'), repcoord.follow_comment('SEQUENCE ' || seq, NULL, s);
			PERFORM repcoord.run_ddl(format('ALTER SEQUENCE %s OWNED BY %s.%I', seq, tbl, c->>'name'))
			WHERE (s->'owned')::boolean;
		END IF;
		expression := replace(expression, s->>'literal' || '::regclass', quote_literal(seq) || '::regclass');
	END LOOP;

	-- The usual defaults need nothing that could be missing, and so no subtransaction.
	IF expression IN ('now()', 'CURRENT_TIMESTAMP', format('nextval(%L::regclass)', seq)) AND c->>'generated' = '' THEN
		PERFORM repcoord.run_ddl(alter_column || 'SET DEFAULT ' || expression);
	ELSIF expression IS NOT NULL AND c->>'generated' = '' THEN
		PERFORM repcoord.try_ddl(alter_column || 'SET DEFAULT ' || expression,
			format('the default of %s.%I', tbl, c->>'name'));
	END IF;
	IF c ? 'storage' THEN
		PERFORM repcoord.run_ddl(alter_column || 'SET STORAGE ' || CASE c->>'storage'
			WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' ELSE 'EXTENDED' END);
	END IF;
	PERFORM repcoord.give_grants('TABLE ' || tbl, c->'grants', c->>'name');
END
$$;

-- Servers before 18 have no constraint that is not enforced.
CREATE FUNCTION repcoord.can_have(part jsonb) RETURNS boolean STRICT STABLE LANGUAGE sql AS $$
	SELECT NOT part ? 'enforced' OR current_setting('server_version_num')::int >= 180000
$$;

CREATE FUNCTION repcoord.add_constraints(tbl regclass, schema text, definition jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
	part jsonb;
BEGIN
	FOR part IN SELECT repcoord.elements(definition->'constraints') LOOP
		IF part->>'type' <> 'f' AND repcoord.can_have(part) THEN
			PERFORM repcoord.try_ddl(format('ALTER TABLE %s ADD CONSTRAINT %I %s', tbl,
				CASE WHEN part->>'type' = 'c' THEN part->>'name'
					ELSE repcoord.free_name(schema, part->>'name') END, part->>'body'),
				format('constraint "%s" of %s', part->>'name', tbl),
				repcoord.actor(tbl, CASE WHEN part->>'type' = 'c' THEN 'USAGE' ELSE 'CREATE' END));
		END IF;
	END LOOP;

	FOR part IN SELECT repcoord.elements(definition->'indexes') LOOP
		PERFORM repcoord.try_ddl(format('CREATE %s INDEX %I ON %s %s',
			CASE WHEN (part->'unique')::boolean THEN 'UNIQUE' END,
			repcoord.free_name(schema, part->>'name'), tbl, part->>'body'),
			format('index "%s" of %s', part->>'name', tbl), repcoord.actor(tbl, 'CREATE'));
	END LOOP;
END
$$;

-- If a policy cannot come, none does, so that the table shows too little rather than too much.
CREATE FUNCTION repcoord.add_policies(tbl regclass, definition jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.run_ddl(format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY%s', tbl, CASE WHEN definition ? 'forced' THEN ', FORCE ROW LEVEL SECURITY' END));
	BEGIN
		PERFORM repcoord.run_ddl(format('CREATE POLICY %I ON %s %s', p->>'name', tbl, p->>'body'))
		FROM repcoord.elements(definition->'policies') p;
	EXCEPTION WHEN syntax_error_or_access_rule_violation OR invalid_schema_name THEN
		RAISE NOTICE 'left out the policies of %: %', tbl, SQLERRM;
	END;
END
$$;

CREATE FUNCTION repcoord.create_table(schema text, name text, definition jsonb, name_map jsonb,
	owner regrole)
RETURNS regclass LANGUAGE plpgsql AS $$
DECLARE
	target text := format('%I.%I', schema, name);
	statements text[];
	actor oid;
BEGIN
	PERFORM repcoord.provide_schema(schema, definition, owner);
	PERFORM repcoord.provide_type(t, owner) FROM repcoord.elements(definition->'types') t;

	-- A stored column whose expression fails here can take the source's values instead.
	SELECT array_agg(format('CREATE TABLE %s (%s)%s', target,
		(SELECT string_agg(repcoord.column_clause(c, with_generation)
			|| CASE WHEN (c->'not_null')::boolean THEN ' NOT NULL' ELSE '' END, ', ')
		 FROM repcoord.elements(definition->'columns') c),
		' PARTITION BY ' || (definition #>> '{tree,0,key}')) ORDER BY NOT with_generation)
	INTO statements FROM unnest('{t,f}'::boolean[]) with_generation;
	IF statements[1] = statements[2] THEN
		PERFORM repcoord.run_ddl(statements[1]);
	ELSE
		BEGIN
			PERFORM repcoord.run_ddl(statements[1]);
		EXCEPTION WHEN syntax_error_or_access_rule_violation OR invalid_schema_name OR feature_not_supported THEN
			-- The owner may call functions that a superuser will not.
			actor := (SELECT oid FROM pg_roles WHERE rolname = definition->>'owner' AND repcoord.can_act_as(oid)
				AND has_schema_privilege(oid, schema, 'CREATE'));
			IF NOT repcoord.try_ddl(statements[1], 'the generation expressions of ' || target, coalesce(actor, 0)) THEN
				PERFORM repcoord.run_ddl(statements[2]);
			END IF;
		END;
	END IF;

	PERFORM repcoord.give_owner('TABLE ' || target, definition->>'owner', owner);
	PERFORM repcoord.give_grants('TABLE ' || target, definition->'grants');
	PERFORM repcoord.finish_column(target::regclass, c, name_map, owner)
	FROM repcoord.elements(definition->'columns') c WHERE c ?| '{sequences,expression,storage,grants}';
	PERFORM repcoord.add_constraints(target::regclass, schema, definition);
	PERFORM repcoord.follow_comments(target::regclass, NULL, definition);
	PERFORM repcoord.follow_comment(format('COLUMN %s.%I', target, c->>'name'), NULL, c)
	FROM repcoord.elements(definition->'columns') c WHERE c ? 'comment';
	IF (definition->'row_security')::boolean THEN
		PERFORM repcoord.add_policies(target::regclass, definition);
	END IF;
	IF definition ? 'unsent' THEN
		RAISE NOTICE 'left out of %: %', target,
			(SELECT string_agg(part #>> '{}', ', ') FROM repcoord.elements(definition->'unsent') part);
	END IF;

	DELETE FROM repcoord.created_table WHERE relid = target::regclass;
	INSERT INTO repcoord.created_table VALUES (target::regclass);
	RETURN target::regclass;
END
$$;

-- The columns that a widened rule brings.  They are empty until the table is reconciled.
CREATE FUNCTION repcoord.add_columns(tbl regclass, definition jsonb, name_map jsonb, owner regrole)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	c jsonb;
BEGIN
	FOR c IN SELECT e FROM repcoord.elements(definition->'columns') e
			WHERE e->>'name' <> ALL (repcoord.published_columns(tbl, NULL)) LOOP
		PERFORM repcoord.provide_type(t, owner) FROM repcoord.elements(definition->'types') t;
		PERFORM repcoord.run_ddl(format('ALTER TABLE %s ADD %s', tbl, repcoord.column_clause(c, true)),
			repcoord.actor(tbl));
		PERFORM repcoord.finish_column(tbl, c, name_map, owner) WHERE c->>'identity' = '';
	END LOOP;
END
$$;

-- Catch the rows of a partition that overlaps one that the source has since given up.
CREATE FUNCTION repcoord.add_default_partition(parent regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	name text;
	owner name;
BEGIN
	SELECT format('%I.%I', nspname, repcoord.free_name(nspname, relname || '_default')), pg_get_userbyid(relowner)
	INTO name, owner
	FROM pg_partitioned_table JOIN pg_class c ON c.oid = partrelid JOIN pg_namespace n ON n.oid = relnamespace
	WHERE partrelid = parent AND partdefid = 0 AND partstrat <> 'h';

	IF FOUND THEN
		PERFORM repcoord.run_ddl(format('CREATE TABLE %s PARTITION OF %s DEFAULT', name, parent),
			repcoord.actor(parent, 'CREATE'));
		PERFORM repcoord.give_owner('TABLE ' || name, owner, NULL);
	END IF;
END
$$;

-- Partitions are matched by their bounds.  One that would overlap another is left out, as is one that "is_old".
CREATE FUNCTION repcoord.add_partitions(tbl regclass, definition jsonb, name_map jsonb, owner regrole)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	parents jsonb := jsonb_build_object(definition->>'id', tbl::oid::bigint);
	present jsonb := (SELECT coalesce(jsonb_object_agg(
			t.parentrelid::oid || pg_get_expr(c.relpartbound, c.oid), c.oid::bigint), '{}')
		FROM pg_partition_tree(tbl) t JOIN pg_class c ON c.oid = t.relid WHERE t.level > 0);
	p jsonb;
	parent regclass;
	partition regclass;
	mapped text[];
	name text;
BEGIN
	FOR p IN SELECT repcoord.elements(definition->'tree') OFFSET 1 LOOP
		parent := (parents->>(p->>'parent'))::oid;
		CONTINUE WHEN NOT EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = parent);

		partition := (present->>(parent::oid || (p->>'bound')))::oid;
		CONTINUE WHEN partition IS NULL AND p ? 'is_old';
		IF partition IS NULL THEN
			mapped := repcoord.mapped_name(name_map, p->>'schema', p->>'name');
			PERFORM repcoord.provide_schema(mapped[1], p, owner);
			name := format('%I.%I', mapped[1], repcoord.free_name(mapped[1], mapped[2]));
			BEGIN
				PERFORM repcoord.run_ddl(format('CREATE TABLE %s PARTITION OF %s %s %s%s', name, parent,
					(SELECT '(' || string_agg(format('%I GENERATED ALWAYS AS (%s) STORED', key, value), ', ') || ')' FROM jsonb_each_text(p->'generated')),
					p->>'bound', ' PARTITION BY ' || (p->>'key')),
					repcoord.actor(parent, 'CREATE', to_regnamespace(quote_ident(mapped[1]))));
			EXCEPTION WHEN invalid_object_definition OR check_violation THEN
				RAISE NOTICE 'left out partition %: %', name, SQLERRM;
				PERFORM repcoord.add_default_partition(parent);
				CONTINUE;
			END;
			PERFORM repcoord.give_owner('TABLE ' || name, p->>'owner', owner);
			PERFORM repcoord.give_grants('TABLE ' || name, p->'grants'), repcoord.follow_comment('TABLE ' || name, NULL, p);
			partition := name::regclass;
		END IF;
		IF p ? 'key' THEN
			parents := parents || jsonb_build_object(p->>'id', partition::oid::bigint);
		END IF;
	END LOOP;
END
$$;

-- "targets" maps the source's table ids to ours.
CREATE FUNCTION repcoord.add_foreign_keys(tbl regclass, definition jsonb, targets jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
	key jsonb;
	referenced regclass;
BEGIN
	FOR key IN SELECT c FROM repcoord.elements(definition->'constraints') c WHERE c->>'type' = 'f' AND repcoord.can_have(c) LOOP
		referenced := (targets->>(key->>'references'))::oid;
		IF key ? 'to_partition' THEN
			referenced := (SELECT member FROM repcoord.tree(referenced) member WHERE member = to_regclass(key->>'references_text'));
		END IF;
		IF referenced IS NULL THEN
			RAISE NOTICE 'left out foreign key "%" of %: table % is not replicated here',
				key->>'name', tbl, key->>'references_text';
		ELSE
			PERFORM repcoord.try_ddl(format('ALTER TABLE %s ADD CONSTRAINT %I %s', tbl, key->>'name',
				replace(key->>'body', format(') REFERENCES %s(', key->>'references_text'),
					format(') REFERENCES %s(', referenced))),
				format('foreign key "%s" of %s', key->>'name', tbl),
				CASE WHEN repcoord.actor(tbl) = repcoord.actor(referenced) THEN repcoord.actor(tbl) ELSE 0 END);
		END IF;
	END LOOP;
END
$$;
