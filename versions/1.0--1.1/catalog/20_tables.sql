CREATE UNLOGGED TABLE repcoord.purge_state (state jsonb NOT NULL);

ALTER VIEW repcoord.subscription_detail RENAME source_seal TO source_run;
