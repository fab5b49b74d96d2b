-- What an administrator may configure: that which belongs to a role that it can act as.
-- base/principal.c says on whose behalf we work.

-- The role is the server's, so another database may have made it, or be making it now.
DO $$
BEGIN
	CREATE ROLE repcoord_admin NOLOGIN;
EXCEPTION WHEN duplicate_object OR unique_violation THEN
	NULL;
END
$$;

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

-- A change of the fleet reaches every worker through its link, and brings it this node's DSN.
CREATE FUNCTION repcoord.require_fleet() RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.require_owner(c.owner, format('node "%s"', l.name))
	FROM repcoord.local_node l JOIN repcoord.connection c ON c.id = l.uuid;
	SELECT repcoord.require_owner(owner, format('subscription "%s"', name)) FROM repcoord.subscription WHERE in_fleet;
$$;

-- For the calls that concern all that the node has.
CREATE FUNCTION repcoord.require_everything() RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.require_fleet();
	SELECT repcoord.require_owner(owner, format('subscription "%s"', name)) FROM repcoord.subscription;
	SELECT repcoord.require_relation(relid) FROM (
		SELECT relid FROM repcoord.rule UNION SELECT relid FROM repcoord.fleet_table
		UNION SELECT relid FROM repcoord.conflict_policy UNION SELECT seq FROM repcoord.managed_sequence) known;
$$;

-- The trigger on the tables whose rows have an owner.  Its argument is a format for the row's name.
CREATE FUNCTION repcoord.guard_owned_row() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	IF NOT repcoord.is_superuser(repcoord.principal()) THEN
		PERFORM repcoord.require_owner(owner, format(TG_ARGV[0], coalesce(to_jsonb(OLD), to_jsonb(NEW))->>'name'))
		FROM unnest(ARRAY[OLD.owner, NEW.owner]) owner;
	END IF;
	RETURN NULL;
END
$$;

CREATE TRIGGER owned AFTER INSERT OR UPDATE OR DELETE ON repcoord.subscription
	FOR EACH ROW EXECUTE FUNCTION repcoord.guard_owned_row('subscription "%s"');
CREATE TRIGGER owned AFTER INSERT OR UPDATE OR DELETE ON repcoord.connection
	FOR EACH ROW EXECUTE FUNCTION repcoord.guard_owned_row('that DSN');
ALTER TABLE repcoord.subscription ENABLE ALWAYS TRIGGER owned;
ALTER TABLE repcoord.connection ENABLE ALWAYS TRIGGER owned;

-- They share what is known of the source's tables, from which each builds its statements.
CREATE FUNCTION repcoord.check_source_owners() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	mixed record;
BEGIN
	SELECT source, string_agg(DISTINCT owner::text, ' and ') AS owners INTO mixed FROM repcoord.subscription
	GROUP BY source HAVING count(DISTINCT owner) > 1 AND NOT bool_and(repcoord.is_superuser(owner));
	IF FOUND THEN
		RAISE insufficient_privilege USING
			MESSAGE = format('the subscriptions to node "%s" would have different owners, %s', mixed.source, mixed.owners),
			HINT = 'Make them all as one role.';
	END IF;
END
$$;

-- Must a connection do without the server's own credentials?  See remote/dsn.c.
CREATE FUNCTION repcoord.is_confined(dsn text) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT NOT repcoord.is_superuser(repcoord.principal())
		OR EXISTS (SELECT FROM repcoord.confined_dsn WHERE digest = md5(dsn))
		OR EXISTS (SELECT FROM repcoord.connection c WHERE c.dsn = is_confined.dsn AND NOT repcoord.is_superuser(c.owner))
$$;

CREATE FUNCTION repcoord.confine(dsn text) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.check_dsn(dsn, confined => true);
	INSERT INTO repcoord.confined_dsn VALUES (md5(dsn)) ON CONFLICT DO NOTHING;
$$;

CREATE FUNCTION repcoord.reassign_owned(old_role regrole, new_role regrole) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.require('old_role', old_role), repcoord.require('new_role', new_role), repcoord.lock_configuration();
	IF repcoord.owner_problem(new_role) IS NOT NULL THEN
		RAISE invalid_parameter_value USING
			MESSAGE = format('role %s is neither a superuser nor a member of repcoord_admin', new_role),
			HINT = 'Grant repcoord_admin to it first.';
	END IF;

	UPDATE repcoord.subscription SET owner = new_role, resumes = resumes + 1 WHERE owner = old_role;
	UPDATE repcoord.connection SET owner = new_role WHERE owner = old_role;
	IF to_regclass('repcoord.mirror') IS NOT NULL THEN
		UPDATE repcoord.mirror SET owner = new_role, version = version + 1 WHERE owner = old_role;
	END IF;
	PERFORM repcoord.confine(dsn) FROM repcoord.connection WHERE owner = new_role AND NOT repcoord.is_superuser(owner);
	PERFORM repcoord.check_source_owners();
END
$$;
