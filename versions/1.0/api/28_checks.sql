-- Checks that several calls share.

CREATE FUNCTION repcoord.require(argument text, value anyelement) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
	IF value IS NULL THEN
		RAISE null_value_not_allowed USING
			MESSAGE = format('argument "%s" must not be null', argument),
			HINT = 'Give it a value.';
	END IF;
END
$$;

CREATE FUNCTION repcoord.check_name(what text, name text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	IF name IS NULL OR btrim(name) = '' OR octet_length(name) > 63 OR name ~ '[[:cntrl:]]' THEN
		RAISE invalid_name USING
			MESSAGE = format('invalid %s name %s', what, coalesce('"' || name || '"', 'NULL')),
			HINT = 'A name has 1 to 63 bytes, and no control characters.';
	END IF;
END
$$;

-- The line that adds us to a setting that lists libraries.
CREATE FUNCTION repcoord.list_setting_line(setting text) RETURNS text LANGUAGE sql AS $$
	SELECT format('%s = %L', setting,
		concat_ws(', ', nullif(current_setting(setting), ''), 'repcoord'))
$$;

CREATE FUNCTION repcoord.check_settings() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	lines text[];
BEGIN
	SELECT array_agg(line) INTO lines FROM (VALUES
		(current_setting('wal_level') <> 'logical', 'wal_level = logical'),
		(NOT repcoord.is_preloaded(), repcoord.list_setting_line('shared_preload_libraries')),
		(current_setting('track_commit_timestamp') <> 'on', 'track_commit_timestamp = on'),
		(current_setting('max_wal_senders') = '0', 'max_wal_senders = 10'),
		(current_setting('max_replication_slots') = '0', 'max_replication_slots = 10'),
		(current_setting('max_active_replication_origins', true) = '0',
			'max_active_replication_origins = 10')) AS checks (missing, line)
	WHERE missing;

	IF current_setting('output_plugin_libraries', true) !~ '(^|[,/"\s])repcoord($|[,"\s])' THEN
		lines := lines || repcoord.list_setting_line('output_plugin_libraries');
	END IF;

	IF lines IS NOT NULL THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = format('the server lacks settings that repcoord needs: %s',
				(SELECT string_agg(split_part(line, ' ', 1), ', ') FROM unnest(lines) line)),
			HINT = E'Add these lines to postgresql.conf, and restart the server:\n'
				|| array_to_string(lines, E'\n');
	END IF;
END
$$;

CREATE FUNCTION repcoord.lock_configuration() RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.require_library();
	LOCK TABLE repcoord.configuration_lock IN EXCLUSIVE MODE;
$$;

CREATE FUNCTION repcoord.refuse_for_standing() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	hindrance record := repcoord.hindrance();
BEGIN
	RAISE object_not_in_prerequisite_state USING MESSAGE = hindrance.problem, HINT = hindrance.fix;
END
$$;

CREATE FUNCTION repcoord.require_node() RETURNS repcoord.local_node LANGUAGE plpgsql AS $$
DECLARE
	node repcoord.local_node;
BEGIN
	SELECT * INTO node FROM repcoord.local_node;
	IF NOT FOUND THEN
		PERFORM repcoord.check_settings();
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = 'this database is not a repcoord node',
			HINT = 'Call repcoord.create_node() first.';
	ELSIF NOT node.is_active THEN
		PERFORM repcoord.refuse_for_standing();
	END IF;
	RETURN node;
END
$$;

-- How every configuring call starts.
CREATE FUNCTION repcoord.begin_configuring() RETURNS repcoord.local_node LANGUAGE sql AS $$
	SELECT repcoord.refuse_for_standing() FROM repcoord.local_node WHERE standing = 'standby';
	SELECT repcoord.lock_configuration();
	SELECT repcoord.refuse_for_standing() FROM repcoord.local_node WHERE standing = 'frozen';
	SELECT repcoord.require_node();
$$;

-- "purpose" completes the message: cannot <purpose> ...
CREATE FUNCTION repcoord.check_table(tbl regclass, purpose text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
	problem text;
	remedy text := 'Only ordinary and partitioned tables that are logged can be replicated.';
	member record;
BEGIN
	PERFORM repcoord.require('tbl', tbl);
	IF repcoord.qualified(tbl) IS NULL THEN
		RAISE undefined_table USING MESSAGE = format('relation with OID %s does not exist', tbl);
	END IF;
	PERFORM repcoord.require_relation(tbl);

	FOR member IN SELECT c.* FROM repcoord.tree(tbl) t JOIN pg_class c ON c.oid = t LOOP
		problem := CASE
			WHEN member.relkind = 'v' THEN 'a view'
			WHEN member.relkind = 'm' THEN 'a materialized view'
			WHEN member.relkind = 'S' THEN 'a sequence'
			WHEN member.relkind = 'f' THEN
				CASE WHEN member.oid = tbl OR purpose <> 'replicate into' THEN 'a foreign table' END
			WHEN member.relkind NOT IN ('r', 'p') THEN 'not a table'
			WHEN member.relpersistence = 't' THEN 'a temporary table'
			WHEN member.relpersistence = 'u' THEN 'an unlogged table'
			WHEN member.relnamespace::regnamespace::text ~ '^(pg_|(information_schema|repcoord)$)'
				THEN 'a system table' END;
		CONTINUE WHEN problem IS NULL;

		IF member.relpersistence = 'u' AND member.relkind = 'r' THEN
			remedy := format('Run ALTER TABLE %s SET LOGGED.', member.oid::regclass);
		END IF;
		RAISE wrong_object_type USING HINT = remedy,
			MESSAGE = format('cannot %s %s: %s is %s', purpose, tbl,
				CASE WHEN member.oid = tbl THEN 'it' ELSE 'partition ' || member.oid::regclass END,
				problem);
	END LOOP;
END
$$;

-- The column that a user means: by its exact name, or else as SQL would read it.
CREATE FUNCTION repcoord.column_name(tbl regclass, given text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
	names text[] := repcoord.published_columns(tbl, NULL);
	candidate text;
BEGIN
	FOREACH candidate IN ARRAY ARRAY[given, btrim(given), lower(btrim(given)),
			replace(substring(btrim(given) FROM '^"(.*)"$'), '""', '"')] LOOP
		IF candidate = ANY (names) THEN
			RETURN candidate;
		END IF;
	END LOOP;
	RAISE undefined_column USING
		MESSAGE = format('column "%s" of table %s does not exist', coalesce(given, 'NULL'), tbl),
		HINT = format('Its columns are %s.', array_to_string(names, ', '));
END
$$;

CREATE FUNCTION repcoord.column_names(tbl regclass, given text[]) RETURNS text[]
STRICT LANGUAGE sql AS $$
	SELECT ARRAY(SELECT DISTINCT repcoord.column_name(tbl, name) FROM unnest(given) name ORDER BY 1)
$$;

CREATE FUNCTION repcoord.operation_names(given text[]) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
	known CONSTANT text[] := '{insert,update,delete,truncate}';
	names text[] := ARRAY(SELECT DISTINCT lower(btrim(name)) FROM unnest(given) name ORDER BY 1);
BEGIN
	IF cardinality(names) = 0 OR NOT names <@ known THEN
		RAISE invalid_parameter_value USING
			MESSAGE = coalesce('unknown operation "' || (SELECT min(name) FROM unnest(names) name
				WHERE name <> ALL (known)) || '"', 'operations must not be empty or null'),
			HINT = 'Choose from insert, update, delete and truncate.';
	END IF;
	RETURN names;
END
$$;
