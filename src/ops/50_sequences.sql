-- Setting a subscriber's sequences past its source's, for cut_over().

-- The source's half: the last value of each sequence that feeds a published column, or is
-- in a published table's schema.  A ledger knows of ids that other nodes hold, too.
CREATE FUNCTION repcoord.sequence_positions(sets text[]) RETURNS jsonb SECURITY DEFINER LANGUAGE sql AS $$
	SELECT repcoord.require_peer();
	SELECT coalesce(jsonb_agg(jsonb_build_object('schema', n.nspname, 'name', c.relname, 'table', f.relid::bigint,
		'column', f.attname, 'limit', CASE WHEN m.seq IS NOT NULL THEN repcoord.last_id(m) END,
		'last', CASE WHEN m.method = 'range' AND m.next_id IS NOT NULL THEN m.next_id - 1
			ELSE repcoord.next_value(s.seqrelid) - s.seqincrement END)), '[]')
	FROM pg_sequence s JOIN pg_class c ON c.oid = s.seqrelid JOIN pg_namespace n ON n.oid = c.relnamespace
	LEFT JOIN repcoord.managed_sequence m ON m.seq = s.seqrelid
	LEFT JOIN (SELECT cs.seq, cs.relid, a.attname FROM repcoord.published_tables(sets) t
		JOIN repcoord.column_sequences cs ON cs.relid = t.relid
		JOIN pg_attribute a ON (a.attrelid, a.attnum) = (cs.relid, cs.attnum)
		WHERE a.attname = ANY (repcoord.published_columns(t.relid, sets))) f ON f.seq = s.seqrelid
	WHERE f.seq IS NOT NULL OR NOT EXISTS (SELECT FROM repcoord.column_sequences WHERE seq = s.seqrelid)
		AND n.oid IN (SELECT relnamespace FROM repcoord.published_tables(sets) JOIN pg_class t ON t.oid = relid);
$$;

-- Have the sequence issue only values beyond "last", and beyond those that its columns hold.
CREATE FUNCTION repcoord.advance_sequence(seq regclass, last numeric, source_limit bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
	s pg_sequence := (SELECT s FROM pg_sequence s WHERE seqrelid = seq);
BEGIN
	-- Its bounds are a copy of those of the source's ID range.
	IF source_limit IS NOT NULL THEN
		s.seqmax := greatest(s.seqmax, least(source_limit, repcoord.type_limit(s.seqtypid)));
		PERFORM repcoord.alter_sequence(seq, format('MAXVALUE %s', s.seqmax));
	END IF;
	IF s.seqincrement > 0 AND NOT s.seqcycle THEN
		last := greatest(last, repcoord.highest_stored(seq, s.seqmin, s.seqmax));
	END IF;

	IF sign(s.seqincrement) * (last - repcoord.next_value(seq)) < 0 THEN
		RETURN;
	ELSIF last NOT BETWEEN s.seqmin AND s.seqmax THEN
		RAISE numeric_value_out_of_range USING
			MESSAGE = format('the source has reached %s, which is out of the bounds of sequence %s here', last, seq),
			HINT = 'Widen the sequence, and call repcoord.cut_over() again.';
	END IF;
	PERFORM setval(seq, last::bigint);
END
$$;

-- A sequence that repcoord manages here has ids of its own.
CREATE FUNCTION repcoord.advance_sequences(s repcoord.subscription) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.require_relation(local.seq, s.owner), repcoord.advance_sequence(local.seq, p.last, p."limit")
	FROM jsonb_to_recordset(repcoord.remote_value(repcoord.dsn_of(s.id, s.source), format('node "%s"', s.source),
		format('SELECT repcoord.sequence_positions(%L)', s.sets))::jsonb)
		p (schema text, name text, "table" oid, "column" name, last numeric, "limit" bigint),
	LATERAL (
		SELECT c.seq FROM repcoord.subscribed_table t JOIN repcoord.column_sequences c ON c.relid = t.target
		JOIN pg_attribute a ON (a.attrelid, a.attnum) = (c.relid, c.attnum)
		WHERE t.subscription = s.id AND t.source_id = p."table" AND a.attname = p."column"
		UNION
		SELECT seqrelid FROM pg_sequence
		WHERE seqrelid = to_regclass(format('%I.%I', VARIADIC repcoord.mapped_name(s.name_map, p.schema, p.name)))) local
	WHERE local.seq NOT IN (SELECT seq::oid FROM repcoord.managed_sequence)
$$;
