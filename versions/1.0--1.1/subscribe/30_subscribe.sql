-- subscribe() gains an argument.  The old one makes way, and stays until its privileges have been copied.
ALTER FUNCTION repcoord.subscribe RENAME TO released_subscribe;
DROP FUNCTION repcoord.subscribe_body;
