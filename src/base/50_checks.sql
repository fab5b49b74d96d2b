-- Checks of arguments and of the server, which calls of every feature share.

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

CREATE FUNCTION repcoord.is_preloaded() RETURNS boolean
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_is_preloaded';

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
