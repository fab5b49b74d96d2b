ALTER TABLE repcoord.subscription ADD objects text NOT NULL DEFAULT 'tables';

CREATE TABLE repcoord.wanted_object (
	subscription uuid,
	id text,
	place bigint NOT NULL,
	class regclass NOT NULL,
	object oid,
	definition jsonb,
	made jsonb,
	made_here text,
	problem text,
	is_due boolean NOT NULL DEFAULT true,
	PRIMARY KEY (subscription, id)
);
CREATE INDEX wanted_object_due ON repcoord.wanted_object (subscription) WHERE is_due;
CREATE INDEX wanted_object_here ON repcoord.wanted_object (object);

CREATE TABLE repcoord.object_listing (
	subscription uuid PRIMARY KEY,
	start_lsn pg_lsn,
	system text NOT NULL,
	digest numeric						-- of the source's catalogs, as they were when a hub set this worker up
);

CREATE TABLE repcoord.unmade_part (
	relid regclass,
	source text,
	list text,
	part text,
	waits_for oid,
	problem text,
	PRIMARY KEY (relid, source, list, part)
);
CREATE INDEX ON repcoord.unmade_part (waits_for);
SELECT pg_catalog.pg_extension_config_dump('repcoord.unmade_part', '');

DROP INDEX repcoord.followed_object_source_kind_idx;
CREATE INDEX ON repcoord.followed_object (source, kind) WHERE kind IN ('DROPPED TYPE', 'KEPT TABLE');

CREATE TRIGGER known AFTER INSERT OR DELETE OR UPDATE OF relid ON repcoord.fleet_step FOR EACH ROW EXECUTE FUNCTION repcoord.known_changed();
ALTER TABLE repcoord.fleet_step ENABLE ALWAYS TRIGGER known;

-- A worker fetches the steps that lie before its position.  Old ones count as lying where their table last changed direction.
UPDATE repcoord.fleet_step s SET step = step || pg_catalog.jsonb_build_object('lsn',
	(SELECT pg_catalog.max(turned_at) FROM repcoord.fleet_step WHERE relid = s.relid AND serial <= s.serial));

CREATE TABLE repcoord.vacated_name (
	schema text,
	name text,
	set_name text,
	PRIMARY KEY (schema, name, set_name)
);
SELECT pg_catalog.pg_extension_config_dump('repcoord.vacated_name', '');
