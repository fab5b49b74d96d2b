GRANT EXECUTE ON ROUTINE repcoord.inspect_reader, repcoord.open_reader, repcoord.await_snapshot_turn, repcoord.feed TO PUBLIC;
DROP FUNCTION repcoord.restart_subscription(uuid, jsonb, jsonb);
