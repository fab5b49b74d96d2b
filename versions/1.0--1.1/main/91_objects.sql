GRANT EXECUTE ON FUNCTION repcoord.objects TO PUBLIC;
GRANT SELECT ON repcoord.rules TO repcoord_admin;
GRANT EXECUTE ON FUNCTION repcoord.rule_columns TO repcoord_admin;
