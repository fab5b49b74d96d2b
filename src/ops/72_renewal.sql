-- Renewing a large fleet's reports: by an errand, in ops/reports.c, and as the last step of wait_for_sync().

-- Renew some of the reports that are due, or were taken before "since".  Returns whether there were any.  Whether a stream
-- would survive a failover is judged now too, as that asks standbys.
CREATE FUNCTION repcoord.renew_reports(since timestamptz = NULL) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
	due uuid[];
	reports repcoord.worker_report[];
BEGIN
	IF NOT repcoord.keeps_reports() THEN
		RETURN false;
	END IF;
	due := ARRAY(SELECT subscription FROM repcoord.report_schedule()
		WHERE CASE WHEN since IS NULL THEN due_at <= clock_timestamp() ELSE (taken_at >= since) IS NOT TRUE END ORDER BY due_at LIMIT 8);
	IF due = '{}' THEN
		RETURN false;
	END IF;

	PERFORM repcoord.survey(ARRAY(SELECT dsn FROM repcoord.connection WHERE id = ANY (due) OR id = (SELECT uuid FROM repcoord.local_node)));
	reports := ARRAY(SELECT repcoord.ask_workers(due));
	INSERT INTO repcoord.worker_report
	SELECT r.subscription, r.taken_at, r.answers || (
		SELECT jsonb_build_object('obstacles', jsonb_object_agg((x.s).subscription, repcoord.failover_obstacle(dsn, (x.s).source, source, (x.s).applied_lsn)))
		FROM repcoord.reported_streams(ARRAY[r::repcoord.worker_report], is_fresh => true) x), e.problems
	FROM unnest(reports) r LEFT JOIN repcoord.examine_workers(ARRAY(SELECT subscription FROM unnest(reports) WHERE answers #>> '{source,value}' IS NOT NULL)) e USING (subscription)
	ORDER BY 1
	ON CONFLICT (subscription) DO UPDATE SET (taken_at, answers, problems) = (excluded.taken_at, excluded.answers, excluded.problems)
	WHERE worker_report.taken_at < excluded.taken_at;
	DELETE FROM repcoord.worker_report WHERE ctid = ANY (ARRAY(
		SELECT ctid FROM repcoord.worker_report WHERE subscription NOT IN (SELECT subscription FROM repcoord.worker) FOR UPDATE SKIP LOCKED));
	PERFORM repcoord.survey('{}');
	RETURN true;
END
$$;

-- ops/25_wait.sql describes the state.  Its "level" is when all streams had caught up.
CREATE FUNCTION repcoord.wait_for_sync_poll(state jsonb, timeout interval) RETURNS jsonb SECURITY DEFINER LANGUAGE plpgsql AS $$
DECLARE
	delay text;
	leftover record;
BEGIN
	IF EXISTS (SELECT FROM repcoord.local_node l JOIN repcoord.connection c ON c.id = l.uuid
			WHERE CASE WHEN l.standing = 'unconfirmed' THEN (repcoord.misdirection(c.dsn)).problem IS NULL END) THEN
		RETURN repcoord.keep_waiting(repcoord.begin_waiting(state), 'the promoted node is taking up its work', timeout);
	END IF;

	state := repcoord.begin_waiting(state);
	IF NOT state ? 'level' THEN
		SELECT * INTO state, delay FROM repcoord.await_fleet(state);
		IF delay IS NOT NULL THEN
			RETURN repcoord.keep_waiting(state, delay, timeout);
		END IF;
		state := state || jsonb_build_object('level', clock_timestamp());
	END IF;
	IF repcoord.renew_reports((state->>'level')::timestamptz) THEN
		RETURN repcoord.keep_waiting(state, 'the workers are reporting', timeout) || '{"at_once": true}';
	END IF;

	FOR leftover IN SELECT * FROM repcoord.leftovers WHERE error IS NOT NULL LOOP
		RAISE WARNING 'replication slot "%" is not yet removed: %', leftover.slot_name, leftover.error;
	END LOOP;
	FOR leftover IN SELECT * FROM jsonb_each_text(state->'parked') WHERE value <> '0' LOOP
		RAISE WARNING 'stream "%" has % parked changes', leftover.key, leftover.value
			USING HINT = 'The view repcoord.conflicts on its target shows them.';
	END LOOP;
	RETURN NULL;
END
$$;

CREATE PROCEDURE repcoord.wait_for_sync(timeout interval = '10 min')
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_run_steps';
COMMENT ON ROUTINE repcoord.wait_for_sync IS 'wait until what the sources have committed is applied';
