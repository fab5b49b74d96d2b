CREATE TABLE repcoord.known_rollback (
	run uuid PRIMARY KEY,
	lsn pg_lsn NOT NULL
);
