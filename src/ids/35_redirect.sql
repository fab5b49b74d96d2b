-- What the planner calls in place of the sequence functions.  See ids/redirect.c.

CREATE FUNCTION repcoord.next_id(regclass) RETURNS bigint
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_nextval';

CREATE FUNCTION repcoord.next_identity(internal) RETURNS bigint
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_next_identity';

CREATE FUNCTION repcoord.current_id(regclass) RETURNS bigint
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_currval';

CREATE FUNCTION repcoord.latest_id() RETURNS bigint
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_lastval';

CREATE FUNCTION repcoord.redirect_defaults() RETURNS boolean
	STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_redirect_defaults';

CREATE FUNCTION repcoord.checked_setval(regclass, bigint) RETURNS bigint
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_checked_setval';

CREATE FUNCTION repcoord.checked_setval(regclass, bigint, boolean) RETURNS bigint
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_checked_setval';
