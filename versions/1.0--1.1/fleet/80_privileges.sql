-- The calls that have gained an argument keep their privileges.
DO $$
DECLARE
	g record;
BEGIN
	FOR g IN SELECT pg_catalog.substr(proname, pg_catalog.length('released_') + 1) AS name, a.* FROM pg_catalog.pg_proc p, pg_catalog.aclexplode(proacl) a
			WHERE pronamespace = 'repcoord'::regnamespace AND proname IN ('released_collect', 'released_subscribe', 'released_cut_over', 'released_cut_over_poll')
				AND grantee NOT IN (proowner, 'repcoord_admin'::regrole) LOOP
		EXECUTE pg_catalog.format('GRANT EXECUTE ON ROUTINE repcoord.%I TO %s %s', g.name,
			coalesce(nullif(g.grantee, 0)::regrole::text, 'PUBLIC'), CASE WHEN g.is_grantable THEN 'WITH GRANT OPTION' END);
	END LOOP;
END
$$;
DROP ROUTINE repcoord.released_collect, repcoord.released_subscribe, repcoord.released_cut_over, repcoord.released_cut_over_poll;
