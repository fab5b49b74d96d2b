-- Routines that the new definitions do without.
DROP FUNCTION repcoord.with_mirrors, repcoord.capture_drop, repcoord.refuse_on_worker, repcoord.emit_step(text, jsonb),
	repcoord.purge(jsonb), repcoord.purge_versions, repcoord.lock_versions, repcoord.partitions_changed,
	repcoord.join_schema_sets(oid, boolean, oid), repcoord.add_waiting_keys, repcoord.collected_serials, repcoord.check_former_writers;
