-- The mirror's public interface.

COMMENT ON ROUTINE repcoord.create_mirror IS 'keep sets of tables as Apache Iceberg tables';
COMMENT ON ROUTINE repcoord.alter_mirror IS 'change a mirror''s options';
COMMENT ON ROUTINE repcoord.drop_mirror IS 'end a mirror, and keep its files';
COMMENT ON ROUTINE repcoord.flush_mirror IS 'wait until a mirror has what is committed';
COMMENT ON ROUTINE repcoord.mirror_snapshot IS 'one cut across a mirror''s tables';
COMMENT ON ROUTINE repcoord.export_query IS 'write a query''s result as an Iceberg table';
COMMENT ON ROUTINE repcoord.resync_mirror IS 'copy a mirror''s table again, or all of them';
COMMENT ON ROUTINE repcoord.rejoin_mirrors IS 'start again each mirror that has lost its place';
COMMENT ON ROUTINE repcoord.clear_mirror_rejects IS 'forget values that a mirror could not hold';
COMMENT ON ROUTINE repcoord.mirror_slots IS 'the names of the mirrors'' slots';
COMMENT ON ROUTINE repcoord.mirror_health IS 'the mirrors'' part of health()';
COMMENT ON ROUTINE repcoord.mirror_metrics IS 'the mirrors'' part of metrics()';
COMMENT ON VIEW repcoord.mirrors IS 'the state and lag of each mirror';
COMMENT ON VIEW repcoord.mirror_tables IS 'the state of each mirrored table';
COMMENT ON VIEW repcoord.mirror_rejects IS 'values that a mirror has written as NULL';
COMMENT ON VIEW repcoord.iceberg_tables IS 'the mirrors'' tables, as an Iceberg JDBC catalog';
COMMENT ON VIEW repcoord.iceberg_namespace_properties IS 'the mirrors'' namespaces, as an Iceberg JDBC catalog';
