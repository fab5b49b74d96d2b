-- Where a sequence stands, and whether it can be managed.

-- The value that nextval() would give next, were there no bounds.
CREATE FUNCTION repcoord.next_value(seq regclass) RETURNS numeric
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_next_value';

CREATE FUNCTION repcoord.check_sequence(seq regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	problem text;
BEGIN
	PERFORM repcoord.require('seq', seq), repcoord.require_relation(seq);
	SELECT CASE WHEN seqincrement < 0 THEN 'descends' WHEN seqcycle THEN 'cycles'
		WHEN relpersistence <> 'p' THEN 'is unlogged or temporary' END INTO problem
	FROM pg_sequence JOIN pg_class c ON c.oid = seqrelid WHERE seqrelid = seq;

	IF NOT FOUND THEN
		RAISE wrong_object_type USING MESSAGE = format('%s is not a sequence', seq),
			HINT = 'pg_get_serial_sequence() gives the sequence of a column.';
	ELSIF problem IS NOT NULL THEN
		RAISE feature_not_supported USING
			MESSAGE = format('cannot manage sequence %s, which %s', seq, problem),
			HINT = 'Make it a logged sequence with a positive INCREMENT and NO CYCLE.';
	END IF;
END
$$;
