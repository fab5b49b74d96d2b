DROP FUNCTION repcoord.mirror_owners, repcoord.await_mirrors, repcoord.flush_step, repcoord.flush_step_body;
