GRANT EXECUTE ON FUNCTION repcoord.serve_progress, repcoord.track_write, repcoord.track_edit TO PUBLIC;
SELECT repcoord.track_released_tables();
