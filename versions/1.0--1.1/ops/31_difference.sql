CREATE TYPE repcoord.difference AS (object text, problem text, fix text, tbl regclass, list text, definition jsonb);
