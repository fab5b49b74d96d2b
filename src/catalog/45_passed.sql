-- Which of its hub's changes of a table a worker's stream has passed.
--
-- A rule or a numbered step has the position at which it was made, and nobody knows that of its commit.  Other
-- transactions commit in between, so the stream can be past the one and have yet to bring the other.  But a table
-- stays locked from such a change to its commit.  So the stream has passed all that precede the last one it has shown.

CREATE FUNCTION repcoord.note_passed(source_id oid, commit_lsn pg_lsn) RETURNS void LANGUAGE sql AS $$
	INSERT INTO repcoord.passed_change AS p VALUES ($1, $2) ON CONFLICT ON CONSTRAINT passed_change_pkey DO UPDATE SET lsn = $2 WHERE p.lsn < $2
$$;

-- A stream that has no start brings nothing that has committed by now.
CREATE FUNCTION repcoord.is_to_come(s repcoord.subscription, source_id oid, made_at pg_lsn) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT (made_at >= s.start_lsn) IS TRUE AND NOT EXISTS (SELECT FROM repcoord.passed_change p WHERE p.source_id = $2 AND lsn > made_at)
$$;
