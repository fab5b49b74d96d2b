GRANT EXECUTE ON FUNCTION repcoord.table_rows TO pg_monitor, repcoord_admin;
DROP FUNCTION repcoord.table_states;
