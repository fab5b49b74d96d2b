GRANT EXECUTE ON ROUTINE repcoord.inspect_reader, repcoord.open_reader, repcoord.await_snapshot_turn, repcoord.feed TO PUBLIC;
