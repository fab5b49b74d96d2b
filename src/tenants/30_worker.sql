-- A worker's side of a move: what it tells its hub, and removing the rows of tenants that have left.

-- One of a stream's parked changes that is, or may be, of those tenants.
CREATE FUNCTION repcoord.parked_for(subscription uuid, tenants text[]) RETURNS bigint LANGUAGE sql AS $$
	SELECT min(first) FROM (
		SELECT min(id), coalesce(remote_row, local_row, key)->>tenant_column FROM repcoord.conflict JOIN repcoord.colocated_tables ON relid = target
		WHERE id = ANY (ARRAY(SELECT conflict FROM repcoord.parked_key k WHERE k.subscription = $1)) GROUP BY 2) parked (first, tenant)
	WHERE repcoord.parse_tenant(tenant) = ANY (tenants) IS NOT FALSE
$$;

-- Wait until a stream here has reached a position.  Returns null, or what it is doing at the deadline.
CREATE FUNCTION repcoord.await_position(subscription uuid, mark pg_lsn, deadline timestamptz) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	stream record;
BEGIN
	LOOP
		SELECT s.subscription, state, reason, applied_lsn INTO STRICT stream FROM repcoord.local_streams s WHERE id = $1;
		IF stream.state = 'streaming' AND stream.applied_lsn >= mark THEN
			RETURN NULL;
		ELSIF clock_timestamp() >= deadline OR stream.state IN ('paused', 'stopped', 'retrying') THEN
			RETURN repcoord.describe_stream(to_jsonb(stream));
		END IF;
		PERFORM pg_sleep(0.003);
	END LOOP;
END
$$;

-- The same for the transactions that are writing those tenants now.
CREATE FUNCTION repcoord.await_writers(tenants text[], deadline timestamptz) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	began timestamptz := clock_timestamp();
	w record;
BEGIN
	LOOP
		SELECT * INTO w FROM repcoord.open_writers(tenants, began) LIMIT 1;
		IF NOT FOUND THEN
			RETURN NULL;
		ELSIF clock_timestamp() >= deadline THEN
			RETURN format('%s on node "%s" is writing tenant "%s"', w.writer, (SELECT name FROM repcoord.local_node), w.tenant);
		END IF;
		PERFORM pg_sleep(0.003);
	END LOOP;
END
$$;

-- For the hub.  Once we have its changes up to "mark", and with "drains", once the tenants' open writers have
-- ended: their "states", a "parked" change of theirs, and our own "mark" and "clock".  Otherwise, the "delay".
CREATE FUNCTION repcoord.report_tenants_body(tenants text[], mark pg_lsn, drains boolean, patience interval) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	deadline timestamptz := clock_timestamp() + patience;
	subscription uuid := (SELECT id FROM repcoord.subscription WHERE in_fleet);
	delay text := CASE WHEN subscription IS NULL THEN 'the worker has left the fleet' ELSE repcoord.await_position(subscription, mark, deadline) END;
	states jsonb;
BEGIN
	PERFORM repcoord.require_fleet();
	states := (SELECT jsonb_object_agg(name, coalesce((SELECT state FROM repcoord.held_tenant WHERE tenant = name), 'gone')) FROM unnest(tenants) name);
	IF delay IS NULL AND drains THEN
		delay := repcoord.await_writers(tenants, deadline);
	END IF;
	RETURN CASE WHEN delay IS NOT NULL THEN jsonb_build_object('delay', delay) ELSE jsonb_build_object('states', states,
		'parked', repcoord.parked_for(subscription, tenants), 'mark', CASE WHEN drains THEN repcoord.mark_position() END, 'clock', clock_timestamp()) END;
END
$$;
SELECT repcoord.make_gate('report_tenants');

CREATE FUNCTION repcoord.held_tenants_body() RETURNS jsonb LANGUAGE sql AS $$
	SELECT repcoord.require_fleet();
	SELECT coalesce(jsonb_agg(h), '[]') FROM (SELECT tenant, state, ordered_at, other_node FROM repcoord.held_tenant) h;
$$;
SELECT repcoord.make_gate('held_tenants');

CREATE FUNCTION repcoord.remove_tenant_rows(job uuid, tbl regclass, tenants text[], rows text, hub uuid) RETURNS bigint
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_remove_tenant_rows';

-- Those that others refer to come first.
CREATE FUNCTION repcoord.tables_of_tenants() RETURNS regclass[] STABLE LANGUAGE sql AS $$
	SELECT ARRAY(SELECT relid FROM repcoord.colocated_tables ORDER BY repcoord.reference_depth(relid), relid)
$$;

-- One transaction of removing rows.  Returns the job for the next, or null if there is nothing to remove.  A table
-- is read until it has none left, as a migration may have given them other addresses.
CREATE FUNCTION repcoord.purge_tenants(job jsonb) RETURNS jsonb LANGUAGE plpgsql SET lock_timeout = '1s' AS $$
DECLARE
	tenants text[] := ARRAY(SELECT tenant FROM repcoord.held_tenant WHERE state = 'purging' AND job->'tenants' ? tenant);
	tables regclass[] := job->>'tables';
	has_removed boolean := job->'has_removed';
	hub uuid := (SELECT uuid FROM repcoord.node WHERE role = 'hub' AND EXISTS (SELECT FROM repcoord.rule WHERE set_name <> 'repcoord_collected'));
	removed bigint;
	total bigint := 0;
BEGIN
	IF job IS NULL OR cardinality(tenants) <> jsonb_array_length(job->'tenants') THEN
		RETURN (SELECT jsonb_build_object('id', gen_random_uuid(), 'tenants', array_agg(tenant), 'tables', repcoord.tables_of_tenants()::oid[]::text)
			FROM (SELECT tenant FROM repcoord.held_tenant WHERE state = 'purging' LIMIT 100) due HAVING count(*) > 0);
	END IF;

	WHILE cardinality(tables) > 0 AND total < 10000 LOOP
		removed := repcoord.remove_tenant_rows((job->>'id')::uuid, tables[cardinality(tables)], tenants, repcoord.rows_of(tables[cardinality(tables)], tenants), hub);
		IF removed >= 0 THEN
			total := total + removed;
		ELSIF has_removed IS NOT TRUE THEN
			tables := trim_array(tables, 1);
		END IF;
		has_removed := removed >= 0;
	END LOOP;
	UPDATE repcoord.held_tenant SET state = 'gone' WHERE tenant = ANY (tenants) AND state = 'purging' AND cardinality(tables) = 0;
	RETURN job || jsonb_build_object('tables', tables::oid[]::text, 'has_removed', has_removed);
END
$$;
