-- The record of conflicts, and the queues of parked changes.

CREATE VIEW repcoord.conflicts WITH (security_barrier) AS
	SELECT id, detected_at, subscription_name AS subscription,
		coalesce(repcoord.qualified(target), source_name) AS table_name, kind, resolution, key,
		local_row, remote_row, local_committed_at, remote_committed_at, error
	FROM repcoord.conflict
	WHERE repcoord.can_act_as((SELECT relowner FROM pg_catalog.pg_class c WHERE c.oid = target));
COMMENT ON VIEW repcoord.conflicts IS 'parked changes, and rows that have lost a conflict';

CREATE FUNCTION repcoord.parked_count(subscription uuid) RETURNS bigint LANGUAGE sql AS $$
	SELECT count(DISTINCT conflict) FROM repcoord.parked_key k WHERE k.subscription = parked_count.subscription
$$;

CREATE FUNCTION repcoord.unpark(conflict bigint, resolution text) RETURNS void LANGUAGE sql AS $$
	DELETE FROM repcoord.parked_key k WHERE k.conflict = unpark.conflict;
	UPDATE repcoord.conflict SET resolution = unpark.resolution WHERE id = unpark.conflict;
$$;

-- A change that waits for its parent has a key in that one's table too.
CREATE FUNCTION repcoord.parked_in_table(subscription uuid, source_id oid) RETURNS SETOF bigint
LANGUAGE sql AS $$
	SELECT DISTINCT conflict FROM repcoord.parked_key k
	WHERE (k.subscription, k.source_id) = ($1, $2) AND (SELECT c.source_id FROM repcoord.conflict c WHERE id = k.conflict) = $2
	ORDER BY conflict
$$;

CREATE FUNCTION repcoord.supersede_parked(subscription uuid, source_id oid, before bigint = NULL)
RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.unpark(id, 'superseded') FROM repcoord.parked_in_table(subscription, source_id) id
	WHERE before IS NULL OR id < before
$$;

-- A change with a version takes the place of those of its key that the table has refused, unless any bears on another key.
CREATE FUNCTION repcoord.supersede_versions(subscription uuid, source_id oid, key uuid) RETURNS void
LANGUAGE plpgsql SET enable_sort = off AS $$
DECLARE
	queue bigint[];
	parked bigint := 0;
BEGIN
	LOOP
		SELECT conflict INTO parked FROM repcoord.parked_key k
		WHERE (k.subscription, k.source_id, k.key) = ($1, $2, $3) AND conflict > parked ORDER BY conflict LIMIT 1;
		EXIT WHEN NOT FOUND;
		IF NOT EXISTS (SELECT FROM repcoord.conflict c WHERE id = parked AND c.source_id = $2 AND error IS NOT NULL
				AND repcoord.is_versioned(target) AND (SELECT count(*) FROM repcoord.parked_key WHERE conflict = parked) = 1) THEN
			RETURN;
		END IF;
		queue := queue || parked;
	END LOOP;
	PERFORM repcoord.unpark(id, 'superseded') FROM unnest(queue) id;
END
$$;

-- A whole row takes the place of a parked insert and, if it has a key, of that row's later changes.
CREATE FUNCTION repcoord.supersede_insert(id bigint, key uuid, with_later boolean) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.unpark(k.conflict, 'superseded') FROM repcoord.conflict first
	JOIN repcoord.parked_key k ON (k.subscription, k.source_id, k.key) = (first.subscription, first.source_id, $2)
	WHERE first.id = $1 AND (k.conflict = $1 OR with_later AND (SELECT source_id FROM repcoord.conflict c WHERE c.id = k.conflict) = first.source_id)
$$;

-- The next two look one entry along the primary key.  Rows are parked in bursts that the
-- statistics know nothing of, so the queries leave the planner no slower way.

-- The parked changes just before this one, on each of its keys.  A TRUNCATE touches every
-- key, and is parked under the one of zeros.
CREATE FUNCTION repcoord.parked_ahead(id bigint) RETURNS bigint[] LANGUAGE plpgsql SET enable_sort = off AS $$
BEGIN
	RETURN ARRAY(
		SELECT p.conflict FROM repcoord.parked_key k,
			unnest(ARRAY[k.key, '00000000-0000-0000-0000-000000000000']) touched, LATERAL (
				SELECT * FROM repcoord.parked_key
				WHERE (subscription, source_id, key, conflict) < (k.subscription, k.source_id, touched, id)
				ORDER BY subscription DESC, source_id DESC, key DESC, conflict DESC LIMIT 1) p
		WHERE k.conflict = id AND (p.subscription, p.source_id, p.key) = (k.subscription, k.source_id, touched));
END
$$;

-- A parked change and all that wait behind it, through changed keys too.
CREATE FUNCTION repcoord.parked_behind(id bigint) RETURNS SETOF bigint
LANGUAGE sql SET enable_sort = off SET enable_hashjoin = off SET enable_seqscan = off AS $$
	WITH RECURSIVE queue (conflict) AS (
		SELECT id
		UNION
		SELECT p.conflict FROM queue q JOIN repcoord.parked_key k USING (conflict), LATERAL (
			SELECT * FROM repcoord.parked_key
			WHERE (subscription, source_id, key, conflict) > (k.subscription, k.source_id, k.key, k.conflict)
			ORDER BY subscription, source_id, key, conflict LIMIT 1) p
		WHERE (p.subscription, p.source_id, p.key) = (k.subscription, k.source_id, k.key))
	SELECT conflict FROM queue
$$;
