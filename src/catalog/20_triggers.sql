-- The triggers by which a change of our tables reaches the workers and the caches.

CREATE FUNCTION repcoord.known_changed() RETURNS trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_known_changed';

CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE ON repcoord.node
	FOR EACH ROW EXECUTE FUNCTION repcoord.state_changed();
CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE ON repcoord.subscription
	FOR EACH ROW EXECUTE FUNCTION repcoord.state_changed();
CREATE TRIGGER changed AFTER INSERT OR UPDATE ON repcoord.connection
	FOR EACH ROW EXECUTE FUNCTION repcoord.state_changed();
CREATE TRIGGER changed AFTER INSERT ON repcoord.cleanup
	FOR EACH ROW EXECUTE FUNCTION repcoord.state_changed();
CREATE TRIGGER changed AFTER INSERT ON repcoord.managed_sequence
	FOR EACH ROW EXECUTE FUNCTION repcoord.state_changed();
ALTER TABLE repcoord.managed_sequence ENABLE ALWAYS TRIGGER changed;
ALTER TABLE repcoord.node ENABLE ALWAYS TRIGGER changed;
ALTER TABLE repcoord.subscription ENABLE ALWAYS TRIGGER changed;
ALTER TABLE repcoord.connection ENABLE ALWAYS TRIGGER changed;
ALTER TABLE repcoord.cleanup ENABLE ALWAYS TRIGGER changed;

CREATE TRIGGER changed AFTER INSERT OR DELETE OR UPDATE OF lost ON repcoord.outbox_reader
	FOR EACH ROW EXECUTE FUNCTION repcoord.state_changed();
ALTER TABLE repcoord.outbox_reader ENABLE ALWAYS TRIGGER changed;

-- See catalog/known.c and node/standing.c.
DO $$
DECLARE
	t record;
BEGIN
	FOR t IN SELECT attrelid::regclass AS name, attname AS key FROM pg_catalog.pg_attribute
			WHERE attnum = 1 AND attrelid = ANY ('{repcoord.rule, repcoord.fleet_table, repcoord.fleet_history,
				repcoord.conflict_policy, repcoord.tracked_table, repcoord.managed_sequence, repcoord.created_table,
				repcoord.followed_table, repcoord.fleet_step, repcoord.published_schema, repcoord.node}'::regclass[]) LOOP
		EXECUTE pg_catalog.format('CREATE TRIGGER known AFTER INSERT OR DELETE OR UPDATE OF %2$I ON %1$s '
			'FOR EACH ROW EXECUTE FUNCTION repcoord.known_changed(); '
			'ALTER TABLE %1$s ENABLE ALWAYS TRIGGER known', t.name, t.key);
	END LOOP;
END
$$;
CREATE TRIGGER known AFTER INSERT OR UPDATE OR DELETE ON repcoord.incarnation
	FOR EACH ROW EXECUTE FUNCTION repcoord.known_changed();
CREATE TRIGGER changed AFTER INSERT OR UPDATE ON repcoord.incarnation
	FOR EACH ROW EXECUTE FUNCTION repcoord.state_changed();
ALTER TABLE repcoord.incarnation ENABLE ALWAYS TRIGGER known, ENABLE ALWAYS TRIGGER changed;
