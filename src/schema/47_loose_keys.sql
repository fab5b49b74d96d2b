-- Foreign keys to rows that replication may take away.  They are made NOT VALID: such a key still
-- checks each write and runs its actions, and a dump that has it restores.

-- With "if_broken", a key that holds stays as it is.  Before 18, a partitioned table has to do without one that may not.
CREATE FUNCTION repcoord.loosen_key(key pg_constraint, if_broken boolean) RETURNS void
LANGUAGE plpgsql SET repcoord.replicate_ddl = off AS $$
DECLARE
	addition text := format('ALTER TABLE %s ADD CONSTRAINT %I %s', key.conrelid::regclass, key.conname, pg_get_constraintdef(key.oid));
	actor oid := CASE WHEN repcoord.actor(key.conrelid) = repcoord.actor(key.confrelid) THEN repcoord.actor(key.conrelid) ELSE 0 END;
BEGIN
	PERFORM repcoord.alter_table(key.conrelid, format('DROP CONSTRAINT %I', key.conname));
	IF if_broken THEN
		BEGIN
			PERFORM repcoord.run_ddl(addition, actor);
			RETURN;
		EXCEPTION WHEN foreign_key_violation THEN
			RAISE LOG 'repcoord cannot keep foreign key "%" of % valid: %', key.conname, key.conrelid::regclass, SQLERRM;
		END;
	END IF;
	PERFORM repcoord.run_ddl(addition || ' NOT VALID', actor) FROM pg_class
	WHERE oid = key.conrelid AND (relkind = 'r' OR current_setting('server_version_num')::int >= 180000);
END
$$;

-- A row that leaves a filter takes no others with it.  Outside a fleet, the user's own tables are left alone.
-- Between colocated tables, a key that could not be NOT VALID is worth more than a dump taken during a move.
CREATE FUNCTION repcoord.loosen_keys(s repcoord.subscription) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.loosen_key(key, false) FROM repcoord.subscribed_table t, repcoord.keys_to(t.target) key
	WHERE key.convalidated AND t.subscription = s.id AND t.published AND t.filtered AND NOT t.edits_only
		AND NOT (current_setting('server_version_num')::int < 180000 AND (SELECT relkind FROM pg_class WHERE oid = key.conrelid) = 'p'
			AND (SELECT count(*) FROM repcoord.colocated_tables WHERE relid IN (key.conrelid, key.confrelid)) = 2)
		AND (s.in_fleet OR key.conrelid IN (SELECT relid::oid FROM repcoord.created_table))
$$;

-- After a truncate that had to be a delete.  A source that feeds both tables has emptied both.
CREATE FUNCTION repcoord.loosen_keys_to(tbl oid) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.loosen_key(key, true) FROM repcoord.lineage(tbl) l, repcoord.keys_to(l.relid) key
	WHERE key.convalidated AND NOT EXISTS (SELECT FROM repcoord.subscribed_table child JOIN repcoord.subscribed_table parent USING (subscription)
		WHERE child.target = key.conrelid AND child.replicates_deletes AND NOT child.heard AND parent.target = l.relid)
$$;
