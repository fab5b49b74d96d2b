-- A script with the mirror's parts has renamed this function by now.
DO $$
BEGIN
	IF to_regproc('repcoord.flush_step') IS NOT NULL THEN
		RAISE feature_not_supported USING MESSAGE = 'this node was made with the mirror, and the installed build lacks it',
			HINT = 'Install a build with the mirror, restart, and run the update again.';
	END IF;
END
$$;
