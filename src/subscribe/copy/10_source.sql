-- The source's half of a copy.  See subscribe/copy/scan.c.

CREATE FUNCTION repcoord.read_table(tbl oid, options text[]) RETURNS SETOF bytea
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_read_table';
