-- Routines that the new definitions do without.
DROP FUNCTION repcoord.with_mirrors, repcoord.capture_drop, repcoord.refuse_on_worker, repcoord.emit_step(text, jsonb),
	repcoord.purge(jsonb), repcoord.wait_for_sync_step, repcoord.prepare_upgrade_step, repcoord.finish_upgrade_step,
	repcoord.cut_over_step, repcoord.cut_over_step_body;
