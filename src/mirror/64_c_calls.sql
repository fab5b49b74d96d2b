-- The calls that are written in C, and run the SQL of the parts before this one.

CREATE FUNCTION repcoord.export_query_body(mirror text, table_name text, query text) RETURNS bigint
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_export_query';
SELECT repcoord.make_gate('export_query');
COMMENT ON ROUTINE repcoord.export_query IS 'write a query''s result as an Iceberg table';

CREATE PROCEDURE repcoord.flush_mirror(name text, apply boolean = true, timeout interval = '10 min')
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_flush_mirror';
COMMENT ON ROUTINE repcoord.flush_mirror IS 'wait until a mirror has what is committed';
