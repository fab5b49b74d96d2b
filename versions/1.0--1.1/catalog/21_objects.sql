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
	system text NOT NULL
);
