CREATE TABLE repcoord.verification (
	subscription uuid,
	source_id oid,
	target oid NOT NULL,
	verified_at timestamptz,
	differing bigint NOT NULL,
	began_at timestamptz,
	resume_at jsonb,
	seen bigint NOT NULL,
	slice_rows int NOT NULL,
	worked_at timestamptz,
	error text,
	failures int NOT NULL,
	PRIMARY KEY (subscription, source_id)
);

-- It gains an argument.
DROP FUNCTION repcoord.catch_up;
