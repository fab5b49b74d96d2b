-- cut_over() gains arguments.  The old routines make way, and stay until their privileges have been copied.
ALTER PROCEDURE repcoord.cut_over RENAME TO released_cut_over;
ALTER FUNCTION repcoord.cut_over_step RENAME TO released_cut_over_poll;
DROP FUNCTION repcoord.cut_over_step_body;
