-- What an administrator may configure: that which belongs to a role that it can act as.

-- A change of the fleet reaches every worker through its link, and brings it this node's DSN.
CREATE FUNCTION repcoord.require_fleet() RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.require_owner(c.owner, format('node "%s"', l.name))
	FROM repcoord.local_node l JOIN repcoord.connection c ON c.id = l.uuid;
	SELECT repcoord.require_owner(owner, format('subscription "%s"', name)) FROM repcoord.subscription WHERE in_fleet;
$$;

CREATE FUNCTION repcoord.require_not_worker() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	worker text := (SELECT name FROM repcoord.node WHERE is_local AND role = 'worker');
BEGIN
	IF worker IS NOT NULL THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = format('node "%s" is a worker, not a hub', worker),
			HINT = format('Make this call on hub "%s".', (SELECT name FROM repcoord.node WHERE role = 'hub'));
	END IF;
END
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

-- Must a connection do without the server's own credentials?  See remote/dsn.c.
CREATE FUNCTION repcoord.is_confined(dsn text) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT NOT repcoord.is_superuser(repcoord.principal())
		OR EXISTS (SELECT FROM repcoord.confined_dsn WHERE digest = md5(dsn))
		OR (SELECT bool_or(NOT repcoord.is_superuser(c.owner)) FROM repcoord.connection c WHERE c.dsn = is_confined.dsn) IS TRUE
$$;

-- The same for all stored DSNs, in one pass.
CREATE VIEW repcoord.judged_connections AS
	SELECT id, NOT (SELECT repcoord.is_superuser(repcoord.principal())) OR pg_catalog.md5(dsn) IN (SELECT digest FROM repcoord.confined_dsn)
		OR pg_catalog.bool_or(NOT repcoord.is_superuser(owner)) OVER (PARTITION BY dsn) AS confined
	FROM repcoord.connection;

CREATE FUNCTION repcoord.confine(dsn text) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.check_dsn(dsn, confined => true);
	INSERT INTO repcoord.confined_dsn VALUES (md5(dsn)) ON CONFLICT DO NOTHING;
$$;
