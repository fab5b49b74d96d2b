-- What the planner calls in place of setval().  See ids/setval.c.

CREATE FUNCTION repcoord.checked_setval(regclass, bigint) RETURNS bigint
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_checked_setval';

CREATE FUNCTION repcoord.checked_setval(regclass, bigint, boolean) RETURNS bigint
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_checked_setval';
