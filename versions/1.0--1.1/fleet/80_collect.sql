DO $$
DECLARE
	g record;
BEGIN
	FOR g IN SELECT a.* FROM pg_catalog.pg_proc p, pg_catalog.aclexplode(proacl) a
			WHERE p.oid = 'repcoord.released_collect'::regproc AND grantee NOT IN (proowner, 'repcoord_admin'::regrole) LOOP
		EXECUTE pg_catalog.format('GRANT EXECUTE ON FUNCTION repcoord.collect TO %s %s',
			coalesce(nullif(g.grantee, 0)::regrole::text, 'PUBLIC'), CASE WHEN g.is_grantable THEN 'WITH GRANT OPTION' END);
	END LOOP;
END
$$;
DROP FUNCTION repcoord.released_collect;
