CREATE UNLOGGED TABLE repcoord.purge_state (state jsonb NOT NULL);
