-- What every routine needs, given to all at once so that none can be forgotten.  Most of their queries take
-- far longer to plan than to run, so each is planned once.

-- For the scripts alone.  Privileges that an update finds stay as they are: it would
-- otherwise take a user's grants for the extension's own, and dumps would leave them out.
CREATE FUNCTION repcoord.secure_routines() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	r record;
BEGIN
	FOR r IN SELECT p.oid::regprocedure AS routine, l.lanname, p.proacl
			FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang WHERE p.pronamespace = 'repcoord'::regnamespace LOOP
		IF r.lanname <> 'c' THEN
			EXECUTE format('ALTER FUNCTION %s SET search_path = pg_catalog, pg_temp '
				'SET standard_conforming_strings = on SET quote_all_identifiers = off '
				'SET array_nulls = on SET jit = off SET plan_cache_mode = force_generic_plan', r.routine);
		END IF;
		IF r.proacl IS NULL THEN
			EXECUTE format('REVOKE ALL ON ROUTINE %s FROM PUBLIC', r.routine);
		END IF;
	END LOOP;
END
$$ SET search_path = pg_catalog, pg_temp;
SELECT repcoord.secure_routines();
