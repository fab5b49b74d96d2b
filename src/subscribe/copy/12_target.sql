-- The target's half of a copy.  See subscribe/copy/table.c.

-- What the source needs to leave out the rows that are of no use here.
CREATE FUNCTION repcoord.copy_options(subscription uuid, tbl oid, partitions text) RETURNS text[] LANGUAGE sql AS $$
	SELECT (SELECT ARRAY['seen', (1000000 * extract(epoch FROM seen - '2000-01-01 00:00+00'))::bigint::text]
			FROM repcoord.table_peer p JOIN repcoord.subscription_detail s ON s.source_uuid = p.node
			WHERE p.relid = tbl::regclass AND s.id = subscription)
		|| CASE WHEN partitions IS NOT NULL THEN ARRAY['partitions', partitions] END
$$;

CREATE FUNCTION repcoord.note_copied(subscription uuid, source_id oid, cut jsonb) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.note_seen(t.target, s.source_uuid, cut)
	FROM repcoord.subscribed_table t JOIN repcoord.subscription_detail s ON s.id = t.subscription
	WHERE (t.subscription, t.source_id) = ($1, $2);
	SELECT repcoord.after_step($1), repcoord.serve_due_tenants();
$$;
