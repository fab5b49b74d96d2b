-- Keeping repcoord.verification, for verify(), repair() and the comparison in the background.

CREATE VIEW repcoord.stray_verifications AS
	SELECT subscription, source_id FROM repcoord.verification v WHERE NOT EXISTS (
		SELECT FROM repcoord.subscribed_table t
		WHERE (t.subscription, t.source_id, t.target::oid) = (v.subscription, v.source_id, v.target));

CREATE FUNCTION repcoord.purge_verifications() RETURNS void LANGUAGE sql SET lock_timeout = '100ms' AS $$
	DELETE FROM repcoord.verification WHERE (subscription, source_id) IN (TABLE repcoord.stray_verifications)
$$;

-- A table's record, or a new one.  A copy makes void what was found before it.
CREATE FUNCTION repcoord.verification_of(t repcoord.subscribed_table) RETURNS repcoord.verification
STABLE LANGUAGE plpgsql AS $$
DECLARE
	v repcoord.verification;
BEGIN
	SELECT * INTO v FROM repcoord.verification x
	WHERE (x.subscription, x.source_id, x.target) = (t.subscription, t.source_id, t.target::oid);
	IF FOUND AND (v.worked_at < t.synced_at) IS NOT TRUE THEN
		RETURN v;
	END IF;
	RETURN jsonb_populate_record(NULL::repcoord.verification, jsonb_build_object(
		'subscription', t.subscription, 'source_id', t.source_id, 'target', t.target::oid, 'verified_at', v.verified_at,
		'differing', 0, 'seen', 0, 'slice_rows', 10000, 'failures', 0));
END
$$;

CREATE FUNCTION repcoord.store_verification(v repcoord.verification) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	v.worked_at := clock_timestamp();
	INSERT INTO repcoord.verification VALUES (v.*) ON CONFLICT ON CONSTRAINT verification_pkey DO UPDATE
	SET (target, verified_at, differing, began_at, resume_at, seen, slice_rows, worked_at, error, failures) =
		(v.target, v.verified_at, v.differing, v.began_at, v.resume_at, v.seen, v.slice_rows, v.worked_at, v.error, v.failures);
END
$$;

-- A call has found the table level or, with "compared" false, has made it so.  It stands in for a
-- pass.  The call must not fail for this, in a read-only transaction or beside another like it.
CREATE FUNCTION repcoord.note_level(t repcoord.subscribed_table, compared boolean) RETURNS void
LANGUAGE plpgsql SET lock_timeout = '200ms' AS $$
DECLARE
	v repcoord.verification := repcoord.verification_of(t);
BEGIN
	PERFORM repcoord.store_verification(jsonb_populate_record(v, jsonb_build_object(
		'verified_at', CASE WHEN compared THEN statement_timestamp() ELSE v.verified_at END,
		'differing', 0, 'began_at', statement_timestamp(), 'resume_at', NULL, 'error', NULL, 'failures', 0)));
EXCEPTION WHEN read_only_sql_transaction OR lock_not_available OR serialization_failure THEN
	NULL;
END
$$;
