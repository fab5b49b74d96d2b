-- Who wins a conflict.  See conflict/winner.c.

CREATE FUNCTION repcoord.decide(policy text, kind text, remote_time timestamptz, remote_author uuid,
	local_time timestamptz, local_author uuid, in_stream boolean, whole boolean) RETURNS text
	STRICT IMMUTABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_decide';
