-- On whose behalf a call works, and what that role may touch.  See base/principal.c.

CREATE FUNCTION repcoord.principal() RETURNS regrole
	STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_principal';

CREATE FUNCTION repcoord.session_caller() RETURNS regrole
	STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_session_caller';

CREATE FUNCTION repcoord.can_act_as(role oid, member oid = repcoord.principal()) RETURNS boolean
	STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_can_act_as';

CREATE FUNCTION repcoord.is_superuser(role oid) RETURNS boolean
	STRICT STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_is_superuser';

CREATE FUNCTION repcoord.owner_problem(role oid) RETURNS text
	STRICT STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_owner_problem';

-- For a table with its partitions, or a sequence.
CREATE FUNCTION repcoord.require_relation(rel regclass, member regrole = repcoord.principal()) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
	other record;
BEGIN
	IF repcoord.is_superuser(member) THEN
		RETURN;
	END IF;
	SELECT t AS name, CASE relkind WHEN 'S' THEN 'sequence' ELSE 'table' END AS kind, relowner::regrole AS owner INTO other
	FROM repcoord.tree(rel) t JOIN pg_class c ON c.oid = t WHERE NOT repcoord.can_act_as(relowner, member);
	IF FOUND THEN
		RAISE insufficient_privilege USING
			MESSAGE = format('role %s cannot act as %s, who owns %s %s', member, other.owner, other.kind, other.name),
			HINT = format('Give the %s an owner of which %s is a member.', other.kind, member);
	END IF;
END
$$;

-- For an object of ours.
CREATE FUNCTION repcoord.require_owner(owner regrole, object text) RETURNS void STRICT LANGUAGE plpgsql AS $$
BEGIN
	IF NOT repcoord.can_act_as(owner) THEN
		RAISE insufficient_privilege USING
			MESSAGE = format('role %s cannot act as %s, who owns %s', repcoord.principal(), owner, object),
			HINT = 'Make this call as that role, or have a superuser call repcoord.reassign_owned().';
	END IF;
END
$$;
