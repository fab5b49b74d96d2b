-- Renamed and not made anew, so that what users have granted on them stays.
ALTER FUNCTION repcoord.wait_for_sync_step RENAME TO wait_for_sync_poll;
ALTER FUNCTION repcoord.prepare_upgrade_step RENAME TO prepare_upgrade_poll;
ALTER FUNCTION repcoord.finish_upgrade_step RENAME TO finish_upgrade_poll;
