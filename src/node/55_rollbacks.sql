-- A node that was rolled back to a volume's snapshot cannot tell, and would issue ids again.
-- A subscriber can, and tells it.  The node then goes the way of a restored one: its incarnation
-- is unconfirmed, so its sequences are fenced, until its coordinator has taken over with new ranges.

-- The runs of this server in which that has been done, and how far the WAL was.
CREATE TABLE repcoord.known_rollback (
	run uuid PRIMARY KEY,
	lsn pg_lsn NOT NULL
);

-- Subscribers call this, each of them and at every connection, with the run in which they have
-- found WAL missing.  A run can go back more than once, with a machine's memory: "since" is then
-- a position at which the subscriber knows that all was well.
CREATE FUNCTION repcoord.report_rollback(run uuid, since pg_lsn) RETURNS void SECURITY DEFINER LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.require_peer(), repcoord.require_library();
	IF NOT EXISTS (SELECT FROM repcoord.runs() WHERE id = $1) OR NOT EXISTS (SELECT FROM repcoord.managed_sequence) THEN
		RETURN;
	END IF;

	INSERT INTO repcoord.known_rollback AS k VALUES ($1, greatest(repcoord.wal_end(), since))
	ON CONFLICT ON CONSTRAINT known_rollback_pkey DO UPDATE SET lsn = excluded.lsn WHERE k.lsn < since;
	IF FOUND THEN
		UPDATE repcoord.incarnation SET seal = gen_random_uuid();
		DELETE FROM repcoord.known_rollback k WHERE k.run NOT IN (SELECT id FROM repcoord.runs());
		RAISE LOG 'repcoord gives up this node''s ID ranges, as a subscriber has found it rolled back';
	END IF;
END
$$;
