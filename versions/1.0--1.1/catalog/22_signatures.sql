-- Routines that have other arguments or results now.
DROP FUNCTION repcoord.replay_parked, repcoord.replay_change, repcoord.refresh_subscription, repcoord.track_table,
	repcoord.start_following, repcoord.partition_attached;
