-- How a feature tells those above it what has happened, or asks them, without naming any.
--
-- A handler is a function named on_EVENT_in_LAYER.  Those of one event must not depend on their
-- order, and a build may lack some.  Arguments travel as text, and the result has each
-- handler's rows.
CREATE FUNCTION repcoord.raise_event(event text, VARIADIC arguments text[] = '{}') RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
	handler name;
BEGIN
	FOR handler IN SELECT proname FROM pg_proc
			WHERE proname > format('on_%s_in_', event)::name AND proname < format('on_%s_in`', event)::name
				AND pronamespace = 'repcoord'::regnamespace ORDER BY proname LOOP
		RETURN QUERY EXECUTE format('SELECT to_jsonb(r) FROM repcoord.%I(%s) r', handler,
			(SELECT string_agg(quote_nullable(argument), ', ') FROM unnest(arguments) argument));
	END LOOP;
END
$$;
