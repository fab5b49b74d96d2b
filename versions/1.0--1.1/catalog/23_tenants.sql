ALTER TABLE repcoord.worker ADD is_drained boolean NOT NULL DEFAULT false;
ALTER TABLE repcoord.published_schema ADD tenant_column text;
ALTER TABLE repcoord.managed_sequence ADD lent_until bigint;

CREATE TABLE repcoord.placement (
	tenant text COLLATE pg_catalog."C" PRIMARY KEY,
	node_id int NOT NULL,
	next_node_id int,
	is_live boolean NOT NULL,
	ordered_at timestamptz NOT NULL,
	move uuid,
	drained jsonb
);
CREATE INDEX ON repcoord.placement (node_id, is_live);
CREATE INDEX ON repcoord.placement (move) WHERE move IS NOT NULL;

CREATE TABLE repcoord.tenant_leftover (
	node_id int,
	tenant text COLLATE pg_catalog."C",
	noted_at timestamptz,
	PRIMARY KEY (node_id, tenant)
);

CREATE TABLE repcoord.tenant_move (
	id uuid PRIMARY KEY,
	call uuid NOT NULL,
	source int NOT NULL,
	target int NOT NULL,
	may_lose boolean NOT NULL,
	deadline timestamptz NOT NULL,
	phase text NOT NULL,
	phase_at timestamptz,
	resumes_at timestamptz,
	tables regclass[],
	rows_copied bigint NOT NULL DEFAULT 0,
	last_step bigint,
	delay text,
	delayed_at timestamptz,
	driver int NOT NULL,
	driven_at timestamptz NOT NULL
);

CREATE TABLE repcoord.held_tenant (
	tenant text COLLATE pg_catalog."C" PRIMARY KEY,
	state text NOT NULL CHECK (state IN ('arriving', 'due', 'serving', 'leaving', 'left', 'purging', 'gone')),
	since timestamptz NOT NULL,
	ordered_at timestamptz NOT NULL,
	other_node text
);
CREATE INDEX ON repcoord.held_tenant (state) WHERE state IN ('arriving', 'due', 'purging');

CREATE TABLE repcoord.tenant_listing (start_lsn pg_lsn PRIMARY KEY);

CREATE TABLE repcoord.own_rule (relid regclass PRIMARY KEY);

CREATE TRIGGER changed AFTER INSERT ON repcoord.tenant_move
	FOR EACH ROW EXECUTE FUNCTION repcoord.state_changed();
CREATE TRIGGER changed AFTER INSERT ON repcoord.tenant_leftover
	FOR EACH ROW EXECUTE FUNCTION repcoord.state_changed();
CREATE TRIGGER changed AFTER INSERT OR UPDATE ON repcoord.held_tenant
	FOR EACH ROW WHEN (NEW.state = 'purging') EXECUTE FUNCTION repcoord.state_changed();
ALTER TABLE repcoord.tenant_move ENABLE ALWAYS TRIGGER changed;
ALTER TABLE repcoord.tenant_leftover ENABLE ALWAYS TRIGGER changed;
ALTER TABLE repcoord.held_tenant ENABLE ALWAYS TRIGGER changed;

INSERT INTO repcoord.own_rule SELECT relid FROM repcoord.fleet_table, repcoord.node WHERE is_local AND role = 'hub';
SELECT pg_catalog.pg_extension_config_dump('repcoord.own_rule', 'WHERE relid IN (SELECT oid FROM pg_catalog.pg_class)');
SELECT pg_catalog.pg_extension_config_dump('repcoord.placement', '');
SELECT pg_catalog.pg_extension_config_dump('repcoord.tenant_leftover', '');
SELECT pg_catalog.pg_extension_config_dump('repcoord.tenant_move', '');
SELECT pg_catalog.pg_extension_config_dump('repcoord.held_tenant', '');
