-- Row versions, and who wins by them.  See conflict/version.c and conflict/winner.c.

CREATE FUNCTION repcoord.lock_versions() RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_lock_versions';

CREATE FUNCTION repcoord.decide(policy text, kind text, remote_time timestamptz, remote_author uuid,
	local_time timestamptz, local_author uuid, in_stream boolean, whole boolean) RETURNS text
	STRICT IMMUTABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_decide';
