-- Routines that have other arguments or results now.
DROP FUNCTION repcoord.replay_parked, repcoord.replay_change, repcoord.refresh_subscription, repcoord.track_table,
	repcoord.start_following, repcoord.partition_attached, repcoord.table_rewritten, repcoord.table_altered, repcoord.drop_column,
	repcoord.add_foreign_key, repcoord.follow_part, repcoord.check_fleet_step, repcoord.follow_types, repcoord.fleet_document,
	repcoord.send_fleet_document, repcoord.sequence_documents, repcoord.policy_definitions, repcoord.accept_sequence, repcoord.drain_worker;
