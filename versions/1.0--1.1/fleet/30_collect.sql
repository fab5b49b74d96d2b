-- collect() gains an argument.  The old one makes way, and stays until its privileges have been copied.
ALTER FUNCTION repcoord.collect RENAME TO released_collect;
DROP FUNCTION repcoord.collect_body;
