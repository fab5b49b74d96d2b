-- How a commit reaches the background workers.  See base/registry.c.

CREATE FUNCTION repcoord.state_changed() RETURNS trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_state_changed';

CREATE FUNCTION repcoord.is_settled() RETURNS boolean
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_is_settled';

CREATE FUNCTION repcoord.coordinator_failure() RETURNS text
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_coordinator_failure';
