-- What the extension consists of before it has a feature.

\echo Use "CREATE EXTENSION repcoord" to load this file. \quit

-- Its owner could otherwise plant objects that our functions would call.
DO $$
BEGIN
	IF NOT (SELECT r.rolsuper FROM pg_catalog.pg_namespace n, pg_catalog.pg_roles r
			WHERE n.nspname = 'repcoord' AND r.oid = n.nspowner) THEN
		RAISE 'schema "repcoord" exists, and its owner is not a superuser'
			USING HINT = 'Drop or rename that schema.';
	END IF;
END
$$;

-- The role is the server's, so another database may have made it, or be making it now.
DO $$
BEGIN
	CREATE ROLE repcoord_admin NOLOGIN;
EXCEPTION WHEN duplicate_object OR unique_violation THEN
	NULL;
END
$$;

-- The library looks for this name: see catalog/installed.c.
CREATE VIEW repcoord.catalog_version_2 AS SELECT;
