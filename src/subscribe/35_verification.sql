-- What comparing each subscribed table with its source has found.  ops/65_background.sql keeps it.

CREATE TABLE repcoord.verification (
	subscription uuid,
	source_id oid,
	target oid NOT NULL,
	verified_at timestamptz,	-- when the last pass that found the table level began
	differing bigint NOT NULL,	-- rows that have been found to differ since
	began_at timestamptz,		-- of the current pass, or else the last
	resume_at jsonb,			-- in a pass: the key's columns, and the lowest key that is done
	seen bigint NOT NULL,		-- rows that differ in that pass
	slice_rows int NOT NULL,
	worked_at timestamptz,
	error text,
	failures int NOT NULL,		-- in a row
	PRIMARY KEY (subscription, source_id)
);
