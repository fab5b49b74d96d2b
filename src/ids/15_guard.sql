-- What the planner calls in place of setval(), and our own way past the guard.  See ids/guard.c.

CREATE FUNCTION repcoord.checked_setval(regclass, bigint) RETURNS bigint
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_checked_setval';

CREATE FUNCTION repcoord.checked_setval(regclass, bigint, boolean) RETURNS bigint
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_checked_setval';

CREATE FUNCTION repcoord.alter_sequence(seq regclass, options text) RETURNS void
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_alter_sequence';
