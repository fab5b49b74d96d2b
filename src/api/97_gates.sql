-- The calls that are open to repcoord_admin, and need our tables.
--
-- Each is renamed to NAME_body, and the gate of base/gate.c takes its place.  A body thus
-- runs as a superuser, and cannot qualify its arguments by its name.  It must pass what its
-- caller names to a check of api/27_rights.sql, and leave SQL that holds a user's text or
-- reaches a user's code to run_ddl() or query_as().

DO $$
DECLARE
	f record;
BEGIN
	FOR f IN SELECT oid::regprocedure AS signature, proname, pg_catalog.pg_get_function_arguments(oid) AS arguments,
				pg_catalog.pg_get_function_result(oid) AS result
			FROM pg_catalog.pg_proc WHERE pronamespace = 'repcoord'::regnamespace AND proname IN (
				'create_node', 'set_dsn', 'drop_node', 'rejoin', 'reassign_owned',
				'distribute', 'collect', 'share', 'unmanage', 'add_worker', 'remove_worker', 'manage_sequence',
				'publish', 'publish_schema', 'unpublish', 'subscribe', 'unsubscribe', 'pause', 'resume', 'cut_over_step',
				'set_conflict_policy', 'set_counter_column', 'resolve_conflict', 'skip_transaction', 'verify', 'repair',
				'retry_ddl', 'skip_ddl',

				-- What a hub calls on its workers.
				'join_fleet', 'leave_fleet', 'await_settled', 'learn_dsns', 'held_ranges', 'abandon_ranges', 'id_positions',

				'create_mirror', 'alter_mirror', 'drop_mirror', 'resync_mirror', 'rejoin_mirrors', 'export_query',
				'clear_mirror_rejects', 'flush_step', 'mirror_rows') LOOP
		EXECUTE pg_catalog.format('ALTER FUNCTION %s RENAME TO %I', f.signature, f.proname || '_body');
		EXECUTE pg_catalog.format('CREATE FUNCTION repcoord.%1$I(%2$s) RETURNS %3$s LANGUAGE c AS %4$L, ''repcoord_gate''; '
			'GRANT EXECUTE ON FUNCTION repcoord.%1$I TO repcoord_admin', f.proname, f.arguments, f.result, 'MODULE_PATHNAME');
	END LOOP;
END
$$;
