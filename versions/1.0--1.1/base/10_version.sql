\echo Use "ALTER EXTENSION repcoord UPDATE" to load this file. \quit

DO $$
BEGIN
	IF NOT EXISTS (SELECT FROM pg_settings WHERE name = 'repcoord.decode_bursts') THEN
		RAISE object_not_in_prerequisite_state
			USING MESSAGE = 'that version of repcoord needs another library than the one that is loaded',
				HINT = 'Restart the server, and then run the update.';
	END IF;
END
$$;

ALTER VIEW repcoord.catalog_version_1 RENAME TO catalog_version_2;
