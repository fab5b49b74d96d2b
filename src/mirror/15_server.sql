-- What the server knows of itself, and of the mirrors' workers.

CREATE FUNCTION repcoord.timeline() RETURNS bigint
	STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_timeline';

CREATE FUNCTION repcoord.directory_hash() RETURNS bigint
	STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_directory_hash';

-- Why this server must not go on from where the mirror is, or null.
CREATE FUNCTION repcoord.mirror_problem(m repcoord.mirror) RETURNS text STABLE LANGUAGE sql AS $$
	SELECT CASE
		WHEN m.system <> repcoord.this_system()
			THEN 'this database is a copy or an upgrade of the one that wrote the mirror''s files'
		WHEN repcoord.timeline() IS NULL
			THEN 'this server is a standby'
		WHEN m.timeline <> repcoord.timeline()
			THEN 'this server has been promoted or restored since the mirror''s files were written'
		WHEN m.directory <> repcoord.directory_hash()
			THEN 'this server''s data directory is not the one from which the mirror''s files were written'
		WHEN m.captured_lsn IS NULL
			THEN NULL
		WHEN s.slot_name IS NULL
			THEN format('replication slot "%s" is missing', slot)
		WHEN s.wal_status = 'lost' OR to_jsonb(s)->>'invalidation_reason' IS NOT NULL
			THEN format('replication slot "%s" has been invalidated', slot) END
	FROM concat('repcoord_mirror_', m.generation) slot
	LEFT JOIN pg_replication_slots s ON s.slot_name = slot AND s.database = current_database()
$$;

CREATE FUNCTION repcoord.hurry_mirror(mirror uuid, lsn pg_lsn, apply boolean) RETURNS void
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_hurry_mirror';

CREATE FUNCTION repcoord.mirror_status(mirror uuid, version bigint, OUT state text, OUT reason text,
	OUT detail text, OUT hint text, OUT lost boolean, OUT behind boolean, OUT errors bigint)
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_mirror_status';
