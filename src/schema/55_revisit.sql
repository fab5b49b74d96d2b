-- What an operator can do about a step that has failed.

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
		PERFORM repcoord.retry_copies(s.id) FROM repcoord.subscription s WHERE s.name = e.subscription;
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
