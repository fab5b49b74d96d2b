-- What a node tells its peers about its WAL.

CREATE FUNCTION repcoord.require_peer() RETURNS void
	STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_require_peer';

CREATE FUNCTION repcoord.wal_end() RETURNS pg_lsn
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_wal_end';

CREATE FUNCTION repcoord.serve_wal_end() RETURNS pg_lsn SECURITY DEFINER LANGUAGE sql AS $$
	SELECT repcoord.require_peer();
	SELECT repcoord.wal_end();
$$;

CREATE FUNCTION repcoord.mark_position() RETURNS pg_lsn
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_mark_position';

CREATE FUNCTION repcoord.mark_for(node uuid) RETURNS pg_lsn
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_mark_position';

CREATE FUNCTION repcoord.wal_space() RETURNS bigint
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_wal_space';

-- The slots that subscribers hold here.  Those of other consumers are their own.
CREATE VIEW repcoord.subscriber_slots AS
	SELECT slot_name::text FROM pg_catalog.pg_replication_slots
	WHERE database = pg_catalog.current_database() AND slot_name ~ '^repcoord_[0-9a-f]{32}$';
