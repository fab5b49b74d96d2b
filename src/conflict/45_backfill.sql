-- See conflict/backfill.c.

CREATE FUNCTION repcoord.is_unsent(tbl oid, place tid) RETURNS boolean
	STRICT COST 1000 LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_is_unsent';

CREATE FUNCTION repcoord.send_columns(tbl regclass, columns text[], ran_at timestamptz) RETURNS void
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_send_columns';
