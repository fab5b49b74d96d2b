GRANT EXECUTE ON FUNCTION repcoord.objects TO PUBLIC;
GRANT SELECT ON repcoord.rules TO repcoord_admin;
GRANT EXECUTE ON FUNCTION repcoord.rule_columns TO repcoord_admin;

GRANT EXECUTE ON FUNCTION repcoord.is_unsent, repcoord.serve_share, repcoord.fence_tables, repcoord.lift_fence TO PUBLIC;
GRANT EXECUTE ON ROUTINE repcoord.run_everywhere, repcoord.cut_over TO repcoord_admin;
