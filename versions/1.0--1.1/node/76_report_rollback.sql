GRANT EXECUTE ON FUNCTION repcoord.report_rollback TO PUBLIC;
