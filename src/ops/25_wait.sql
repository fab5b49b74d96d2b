-- Waiting for streams, for wait_for_sync() and the other procedures that do.  See node/procedure.c.
--
-- The state goes from poll to poll as JSON:
--   marks   for each subscription, its source's position, taken once it streams
--   mark    on a hub, its own position once it has all of its workers' rows
--   done    the workers that have reached that mark
--   parked  the number of parked changes of each stream seen

-- Null if the stream has reached the mark, or else what it is doing.
CREATE FUNCTION repcoord.stream_delay(stream jsonb, mark pg_lsn) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	IF stream->>'state' IN ('paused', 'stopped') THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = 'cannot wait for sync: ' || repcoord.describe_stream(stream),
			HINT = format('Call repcoord.resume() on node "%s" when it can go on.', stream->>'target');
	END IF;
	RETURN CASE WHEN stream->>'state' = 'streaming' AND (stream->>'applied_lsn')::pg_lsn >= mark THEN NULL
		ELSE repcoord.describe_stream(stream) END;
END
$$;

CREATE FUNCTION repcoord.note_parked(state jsonb, stream jsonb) RETURNS jsonb IMMUTABLE LANGUAGE sql AS $$
	SELECT state || jsonb_build_object('parked',
		coalesce(state->'parked', '{}') || jsonb_build_object(stream->>'subscription', stream->'parked'))
$$;

CREATE FUNCTION repcoord.await_sources(INOUT state jsonb, only_one uuid = NULL, OUT delay text) LANGUAGE plpgsql AS $$
DECLARE
	s record;
	mark record;
	behind text;
BEGIN
	FOR s IN SELECT l.*, c.dsn FROM repcoord.local_streams l LEFT JOIN repcoord.connection c USING (id)
			WHERE l.id = coalesce(only_one, l.id) ORDER BY l.state <> 'retrying', l.subscription LOOP
		IF s.state = 'streaming' AND NOT state->'marks' ? s.id::text THEN
			mark := repcoord.try_remote(s.dsn, s.source, 'SELECT repcoord.mark_position()');
			s.reason := mark.error;
			IF mark.value IS NOT NULL THEN
				state := jsonb_set(state, ARRAY['marks', s.id::text], to_jsonb(mark.value));
			END IF;
		END IF;
		state := repcoord.note_parked(state, to_jsonb(s));
		behind := repcoord.stream_delay(to_jsonb(s), (state->'marks'->>s.id::text)::pg_lsn);
		delay := coalesce(delay, behind);
	END LOOP;
END
$$;

CREATE FUNCTION repcoord.await_workers(INOUT state jsonb, OUT delay text) LANGUAGE plpgsql AS $$
DECLARE
	worker repcoord.worker;
	hub repcoord.local_node := (SELECT l FROM repcoord.local_node l);
	stream jsonb;
	behind text;
BEGIN
	FOR worker IN SELECT * FROM repcoord.worker WHERE NOT state->'done' ? name ORDER BY name LOOP
		IF NOT state ? 'mark' THEN
			state := state || jsonb_build_object('mark', repcoord.mark_position());
		END IF;
		stream := repcoord.worker_stream(worker, hub,
			(SELECT outcomes->'stream' FROM repcoord.ask_each(ARRAY[repcoord.stream_question(worker)], 2000) WHERE hub.is_active));
		state := repcoord.note_parked(state, stream);
		behind := repcoord.stream_delay(stream, (state->>'mark')::pg_lsn);
		IF behind IS NULL THEN
			state := jsonb_insert(state, '{done,0}', to_jsonb(worker.name));
		END IF;
		delay := coalesce(delay, behind);
	END LOOP;
END
$$;

CREATE FUNCTION repcoord.await_fleet(INOUT state jsonb, OUT delay text) LANGUAGE plpgsql AS $$
BEGIN
	IF NOT state ? 'mark' THEN
		SELECT * INTO state, delay FROM repcoord.await_sources(state);
	END IF;
	IF delay IS NULL THEN
		SELECT * INTO state, delay FROM repcoord.await_workers(state);
	END IF;
	IF delay IS NULL AND NOT repcoord.is_settled() THEN
		delay := 'the coordinator has not finished its work';
	END IF;
END
$$;

CREATE FUNCTION repcoord.begin_waiting(state jsonb) RETURNS jsonb LANGUAGE sql AS $$
	SELECT coalesce(state - 'at_once', jsonb_build_object('started', now, 'reported', now, 'marks', '{}'::jsonb, 'done', '[]'::jsonb))
	FROM extract(epoch FROM clock_timestamp()) now
$$;

CREATE FUNCTION repcoord.keep_waiting(state jsonb, delay text, timeout interval) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	now numeric := extract(epoch FROM clock_timestamp());
BEGIN
	IF delay IS NULL THEN
		RETURN state;
	ELSIF now - (state->'started')::numeric >= extract(epoch FROM timeout) THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = 'timed out waiting for sync: ' || delay,
			HINT = 'The views repcoord.status and repcoord.tables say more.';
	ELSIF now - (state->'reported')::numeric >= 2 THEN
		RAISE NOTICE 'waiting: %', delay || coalesce((
			SELECT format(' (%s, %s%%)', table_name, round(progress * 100)) FROM repcoord.tables t
			WHERE t.state <> 'ready' AND progress > 0 LIMIT 1), '');
		state := state || jsonb_build_object('reported', now);
	END IF;
	RETURN state;
END
$$;
