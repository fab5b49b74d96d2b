-- Copying one table with several processes.  See apply/stage.c.

-- A trigger would have to see the rows that came before, and another plugin would see none.
CREATE FUNCTION repcoord.can_stage(subscription uuid, source_id oid) RETURNS boolean LANGUAGE sql AS $$
	SELECT repcoord.is_sole_writer(t) AND NOT EXISTS (SELECT FROM repcoord.tracked_table WHERE relid = t.target)
		AND NOT EXISTS (SELECT FROM repcoord.tree(t.target) member JOIN pg_class c ON c.oid = member
			WHERE pg_relation_size(member) > 0 OR c.relkind = 'f' OR member IN (SELECT relid FROM repcoord.rule)
				OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = member AND tgenabled IN ('A', 'R')))
		AND NOT EXISTS (SELECT FROM repcoord.rule JOIN repcoord.lineage(t.target) USING (relid))
		AND NOT EXISTS (SELECT FROM pg_replication_slots WHERE database = current_database() AND plugin <> 'repcoord')
	FROM repcoord.subscribed_table t WHERE (t.subscription, t.source_id) = (can_stage.subscription, can_stage.source_id)
$$;

-- What an interrupted copy has left.
CREATE FUNCTION repcoord.drop_stages(subscription uuid) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	stage oid;
	name text;
BEGIN
	FOR stage, name IN SELECT c.oid, c.oid::regclass FROM pg_class c
			WHERE relname >= 'repcoord_stage_' AND relname < 'repcoord_stage`' AND relrewrite <> 0 AND EXISTS (
				SELECT FROM repcoord.subscribed_table t JOIN repcoord.lineage(c.relrewrite) l ON l.relid = t.target
				WHERE t.subscription = drop_stages.subscription) LOOP
		PERFORM pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
		WHERE relation = stage AND datname = current_database() AND backend_type = 'repcoord load';
		EXECUTE format('DROP TABLE IF EXISTS %s', name);
	END LOOP;
END
$$;
