DROP FUNCTION repcoord.worker_stream, repcoord.streams, repcoord.worker_problems;
CREATE TYPE repcoord.question AS (subscription uuid, topic text, sql text);
CREATE TYPE repcoord.seen_stream AS (s repcoord.local_streams, source jsonb, dsn text, skew interval, problems jsonb);
