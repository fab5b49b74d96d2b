GRANT EXECUTE ON FUNCTION repcoord.wait_for_sync_poll TO repcoord_admin;
