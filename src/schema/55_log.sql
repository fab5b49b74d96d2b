-- The log of the steps that have arrived, and what an operator can do about one that has failed.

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

CREATE FUNCTION repcoord.revisit_ddl(id bigint, new_state text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	e repcoord.ddl_entry;
BEGIN
	PERFORM repcoord.require('id', id), repcoord.require_node();
	SELECT * INTO e FROM repcoord.ddl_entry x WHERE x.id = revisit_ddl.id FOR UPDATE;
	IF NOT FOUND THEN
		RAISE undefined_object USING MESSAGE = format('entry %s of the DDL log does not exist', id),
			HINT = 'Make this call on the stream''s target, with an id from repcoord.ddl_log.';
	ELSIF e.state <> 'failed' THEN
		RAISE NOTICE 'entry % of the DDL log is already %', id, e.state;
	ELSE
		UPDATE repcoord.ddl_entry x SET state = new_state WHERE x.id = e.id;
		UPDATE repcoord.subscription SET resumes = resumes + 1 WHERE name = e.subscription;
		UPDATE repcoord.subscribed_table t SET retry_at = NULL FROM repcoord.subscription s
		WHERE s.name = e.subscription AND t.subscription = s.id AND t.retry_at IS NOT NULL;
	END IF;
END
$$;

CREATE FUNCTION repcoord.retry_ddl_body(id bigint) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.revisit_ddl(id, 'failed')
$$;
SELECT repcoord.make_gate('retry_ddl');
COMMENT ON ROUTINE repcoord.retry_ddl IS 'try a failed schema change again';

CREATE FUNCTION repcoord.skip_ddl_body(id bigint) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.revisit_ddl(id, 'skipped')
$$;
SELECT repcoord.make_gate('skip_ddl');
COMMENT ON ROUTINE repcoord.skip_ddl IS 'pass over a failed schema change';
