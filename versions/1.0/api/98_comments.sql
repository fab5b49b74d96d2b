-- The public interface.  What has no comment is internal.

COMMENT ON ROUTINE repcoord.create_node IS 'make this database a node';
COMMENT ON ROUTINE repcoord.set_dsn IS 'change how a node is reached';
COMMENT ON ROUTINE repcoord.drop_node IS 'end this node''s subscriptions, rules and fleet';
COMMENT ON ROUTINE repcoord.rejoin IS 'take up work after a restore, or after a stream has lost its place';
COMMENT ON ROUTINE repcoord.reassign_owned IS 'give one role''s subscriptions, mirrors and DSNs to another';
COMMENT ON ROUTINE repcoord.prepare_upgrade IS 'bring this node to rest for pg_upgrade';
COMMENT ON ROUTINE repcoord.finish_upgrade IS 'take up work after pg_upgrade';

COMMENT ON ROUTINE repcoord.distribute IS 'send a table from the hub to its workers';
COMMENT ON ROUTINE repcoord.collect IS 'bring a table''s rows from the workers to the hub';
COMMENT ON ROUTINE repcoord.share IS 'let every node of the fleet write a table';
COMMENT ON ROUTINE repcoord.unmanage IS 'take a table out of the fleet';
COMMENT ON ROUTINE repcoord.add_worker IS 'set up a database as a worker of this hub';
COMMENT ON ROUTINE repcoord.remove_worker IS 'take a worker out of the fleet, and keep its rows';

COMMENT ON ROUTINE repcoord.publish IS 'put a table in a set, or replace its rule there';
COMMENT ON ROUTINE repcoord.publish_schema IS 'put a schema''s present and future tables in a set';
COMMENT ON ROUTINE repcoord.unpublish IS 'take a table out of a set';
COMMENT ON ROUTINE repcoord.subscribe IS 'copy and follow sets of another node';
COMMENT ON ROUTINE repcoord.adopt IS 'take over a running core subscription';
COMMENT ON ROUTINE repcoord.unsubscribe IS 'end a subscription, and keep its tables';
COMMENT ON ROUTINE repcoord.cut_over IS 'drain and end a subscription, and set the sequences past the source''s';
COMMENT ON ROUTINE repcoord.pause IS 'hold one subscription, or all';
COMMENT ON ROUTINE repcoord.resume IS 'let one subscription go on, or all';
COMMENT ON ROUTINE repcoord.wait_for_sync IS 'wait until what the sources have committed is applied';
COMMENT ON ROUTINE repcoord.retry_ddl IS 'try a failed schema change again';
COMMENT ON ROUTINE repcoord.skip_ddl IS 'pass over a failed schema change';
COMMENT ON VIEW repcoord.ddl_log IS 'schema changes that have arrived, and how they went';

COMMENT ON ROUTINE repcoord.manage_sequence IS 'give each node its own values of a sequence';
COMMENT ON ROUTINE repcoord.allocate_range IS 'take a block of ids that no node will issue';
COMMENT ON ROUTINE repcoord.reserve_ids IS 'wait until this node''s range holds that many ids';
COMMENT ON ROUTINE repcoord.id_owner IS 'the node that an id was given to';
COMMENT ON ROUTINE repcoord.uuidv7 IS 'a UUID that rises with time';
COMMENT ON VIEW repcoord.id_ranges IS 'the ranges of managed sequences';

COMMENT ON ROUTINE repcoord.set_conflict_policy IS 'choose how a table''s conflicts are decided';
COMMENT ON ROUTINE repcoord.set_counter_column IS 'let concurrent increments of a column add up';
COMMENT ON ROUTINE repcoord.resolve_conflict IS 'settle a parked change, and those behind it';
COMMENT ON ROUTINE repcoord.skip_transaction IS 'park the transaction on which a stream is stuck';
COMMENT ON ROUTINE repcoord.conflict_stats IS 'conflicts counted, by subscription, table and kind';
COMMENT ON ROUTINE repcoord.reset_conflict_stats IS 'set the conflict counters to zero';
COMMENT ON ROUTINE repcoord.verify IS 'compare a table with its source''s';
COMMENT ON ROUTINE repcoord.repair IS 'mend what verify finds';
COMMENT ON VIEW repcoord.conflicts IS 'parked changes, and rows that have lost a conflict';
COMMENT ON VIEW repcoord.conflict_policies IS 'the policies that have been set';

COMMENT ON ROUTINE repcoord.health IS 'this node''s problems, each with its fix';
COMMENT ON ROUTINE repcoord.metrics IS 'figures in the Prometheus text format';
COMMENT ON ROUTINE repcoord.topology IS 'the nodes and streams as a Mermaid graph';
COMMENT ON VIEW repcoord.status IS 'the state and lag of each stream';
COMMENT ON VIEW repcoord.nodes IS 'this node, and those that it knows';
COMMENT ON VIEW repcoord.tables IS 'the state of each subscribed table';
COMMENT ON VIEW repcoord.leftovers IS 'slots of ended subscriptions that are yet to be dropped';
