DO $$
BEGIN
	IF to_regclass('repcoord.mirror') IS NULL THEN
		RAISE feature_not_supported USING MESSAGE = 'this node was made without the mirror, and the installed build has it',
			HINT = 'Install a build with MIRROR=no, restart, and run the update again.';
	END IF;
END
$$;

ALTER FUNCTION repcoord.flush_step RENAME TO flush_mirror_poll;
ALTER FUNCTION repcoord.flush_step_body RENAME TO flush_mirror_poll_body;
