-- All that the extension consists of, a line for each part, with no OIDs.
WITH member AS (
	SELECT classid, objid FROM pg_depend
	WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'repcoord')),
relation AS (SELECT c.* FROM pg_class c WHERE relnamespace = 'repcoord'::regnamespace),
routine AS (SELECT p.* FROM pg_proc p WHERE pronamespace = 'repcoord'::regnamespace)
SELECT concat_ws(' ', pg_describe_object(classid, objid, 0),
	(SELECT description FROM pg_description WHERE (classoid, objoid, objsubid) = (classid, objid, 0)))
FROM member
UNION ALL
SELECT concat_ws(' ', 'body', oid::regprocedure, md5(pg_get_functiondef(oid)), proowner::regrole) FROM routine
UNION ALL
SELECT concat_ws(' ', 'relation', relname, relkind, relreplident, reloptions, relowner::regrole, md5(pg_get_viewdef(oid)),
	CASE WHEN relkind = 'i' THEN pg_get_indexdef(oid) END)
FROM relation
UNION ALL
SELECT concat_ws(' ', 'column', relname, attnum, attname, format_type(atttypid, atttypmod), attnotnull, attstorage,
	attacl, pg_get_expr(adbin, adrelid))
FROM relation c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0
	LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
UNION ALL
SELECT concat_ws(' ', 'constraint', relname, conname, pg_get_constraintdef(k.oid))
FROM relation c JOIN pg_constraint k ON conrelid = c.oid
UNION ALL
SELECT concat_ws(' ', pg_get_triggerdef(t.oid), tgenabled) FROM relation c JOIN pg_trigger t ON tgrelid = c.oid
UNION ALL
SELECT concat_ws(' ', 'grant', name, item)
FROM (SELECT oid::regprocedure::text, proacl FROM routine
	UNION ALL SELECT relname, relacl FROM relation
	UNION ALL SELECT nspname, nspacl FROM pg_namespace WHERE nspname = 'repcoord') object (name, acl), unnest(acl) item
UNION ALL
SELECT concat_ws(' ', 'dumped', dumped::regclass, condition)
FROM pg_extension, unnest(extconfig, extcondition) config (dumped, condition) WHERE extname = 'repcoord';
