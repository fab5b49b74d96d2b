-- The log of the DDL steps that have arrived.  See schema/log.c.

CREATE VIEW repcoord.ddl_log WITH (security_barrier) AS
	SELECT id, logged_at, subscription, table_name, state, statements, error FROM repcoord.ddl_entry e
	WHERE repcoord.can_act_as((SELECT owner FROM repcoord.subscription WHERE name = e.subscription));
COMMENT ON VIEW repcoord.ddl_log IS 'schema changes that have arrived, and how they went';

CREATE FUNCTION repcoord.log_step(subscription text, step jsonb, state text, statements text, error text) RETURNS void
LANGUAGE sql AS $$
	INSERT INTO repcoord.ddl_entry AS e (subscription, step, table_name, state, statements, error)
	SELECT subscription, (step->>'id')::uuid, coalesce(
			quote_ident(step #>> '{definition,schema}') || '.' || quote_ident(step #>> '{definition,name}'),
			quote_ident(step #>> '{moved,schema}') || '.' || quote_ident(step #>> '{moved,name}'), step->>'name'),
		state, statements, error
	WHERE statements <> '' OR error IS NOT NULL
		OR EXISTS (SELECT FROM repcoord.ddl_entry x WHERE (x.subscription, x.step) = (log_step.subscription, (log_step.step->>'id')::uuid))
	ON CONFLICT ON CONSTRAINT ddl_entry_subscription_step_key DO UPDATE
	SET state = excluded.state, statements = excluded.statements, error = excluded.error
	WHERE e.state = 'failed' AND (e.state, e.error) IS DISTINCT FROM (excluded.state, excluded.error)
$$;
