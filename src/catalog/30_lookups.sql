-- Views and small functions over our tables.

CREATE FUNCTION repcoord.slot_name(subscription uuid) RETURNS text STRICT IMMUTABLE LANGUAGE sql AS $$
	SELECT 'repcoord_' || replace(subscription::text, '-', '')
$$;

CREATE FUNCTION repcoord.origin_name(subscription uuid) RETURNS text
	STRICT STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_origin_name';

-- As apply workers read it.
CREATE VIEW repcoord.subscription_detail AS
	SELECT s.id, s.name, s.owner, s.enabled, s.ddl, s.resumes, s.source, n.uuid AS source_uuid,
		s.history->>'run' AS source_run, s.may_rejoin, s.slot_name, s.start_lsn, s.skip_lsn, s.sets,
		ARRAY['sets', (SELECT string_agg('"' || replace(x, '"', '""') || '"', ',')
					   FROM unnest(s.sets) x),
			  'origin', s.origin, 'node_uuid', l.uuid::text, 'node_name', l.name]
			|| CASE WHEN l.role = 'worker' THEN ARRAY['node_id', l.node_id::text] END AS options,
		coalesce(w.ready_version < l.fleet_version, false) AS worker_outdated,
		s.in_fleet, w.name IS NOT NULL AS from_worker, coalesce(n.node_id, 0) AS source_node_id
	FROM repcoord.subscription s
	JOIN repcoord.node n ON n.name = s.source
	JOIN repcoord.node l ON l.is_local
	LEFT JOIN repcoord.worker w ON w.subscription = s.id;

-- On a worker, what the tables were when it last belonged to its present hub.
CREATE VIEW repcoord.former_fleet_table AS
	SELECT h.relid, h.hub_relid, h.kind
	FROM repcoord.fleet_history h
	JOIN repcoord.node n ON n.role = 'hub' AND n.system = h.hub_system
	WHERE h.subscription NOT IN (SELECT id FROM repcoord.subscription);

-- Is this subscription all that we know to write the rows in its scope?
CREATE FUNCTION repcoord.is_sole_writer(t repcoord.subscribed_table) RETURNS boolean
STABLE LANGUAGE sql AS $$
	SELECT t.scope_column IS NOT NULL OR NOT (
		EXISTS (SELECT FROM repcoord.subscribed_table other
				WHERE other.target = t.target AND other.subscription <> t.subscription)
		OR EXISTS (SELECT FROM repcoord.rule r JOIN repcoord.lineage(t.target) USING (relid))
		OR EXISTS (SELECT FROM repcoord.fleet_table
				   WHERE relid = t.target AND kind = 'collected'))
$$;

CREATE FUNCTION repcoord.workers_write(tbl regclass) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT EXISTS (SELECT FROM repcoord.fleet_table WHERE relid = tbl AND kind <> 'distributed')
$$;

-- Is the table list-partitioned by this column alone?
CREATE FUNCTION repcoord.is_split_by(tbl regclass, node_column text) RETURNS boolean
STABLE LANGUAGE sql AS $$
	SELECT EXISTS (SELECT FROM pg_partitioned_table p
		JOIN pg_attribute a ON (a.attrelid, a.attnum) = (p.partrelid, p.partattrs[0])
		WHERE p.partrelid = tbl AND p.partstrat = 'l' AND a.attname = node_column)
$$;

-- On a worker, a table that the hub splits by node is a plain one.
CREATE FUNCTION repcoord.goes_unsplit(tbl regclass, sets text[]) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT EXISTS (SELECT FROM repcoord.fleet_table WHERE relid = tbl AND sets = '{repcoord_distributed}' AND repcoord.is_split_by(relid, node_column))
$$;

CREATE FUNCTION repcoord.is_versioned(tbl regclass) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT EXISTS (SELECT FROM repcoord.conflict_policy
				   WHERE relid = tbl AND policy IN ('last_update_wins', 'first_update_wins'))
$$;

-- Is a copy unable to stand in for the changes before it?  It has neither the rows that the source has
-- purged, nor the keys that rows have had, nor increments.  Versions tell all that by themselves.
CREATE FUNCTION repcoord.needs_history(t repcoord.subscribed_table) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT t.partitions IS NOT NULL OR NOT t.edits_only AND NOT repcoord.is_versioned(t.target) AND (NOT t.replicates_deletes
		OR EXISTS (SELECT FROM repcoord.worker WHERE subscription = t.subscription)
		OR EXISTS (SELECT FROM repcoord.conflict_policy WHERE relid = t.target AND policy = 'counter'))
$$;

-- Of two tables, the one that the other refers to has the lower depth, unless their keys form a circle.
CREATE FUNCTION repcoord.reference_depth(tbl oid) RETURNS bigint STABLE LANGUAGE sql AS $$
	WITH RECURSIVE reached (relid) AS (
		SELECT tbl
		UNION
		SELECT confrelid FROM reached JOIN pg_constraint ON conrelid = relid AND contype = 'f')
	SELECT count(*) FROM reached
$$;
