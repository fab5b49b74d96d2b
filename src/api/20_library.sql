-- The functions that are written in C.

-- The library looks for this name: see node/standing.c.
CREATE VIEW repcoord.catalog_version_2 AS SELECT;

CREATE FUNCTION repcoord.normalize_filter(tbl regclass, row_filter text) RETURNS text
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_normalize_filter';
CREATE FUNCTION repcoord.ensure_identity(tbl regclass) RETURNS void
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_ensure_identity';
CREATE FUNCTION repcoord.identity_serves(leaf regclass, sets text[]) RETURNS boolean
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_identity_serves';
CREATE FUNCTION repcoord.published_columns(tbl regclass, sets text[]) RETURNS text[]
	STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_published_columns';
CREATE FUNCTION repcoord.has_key(tbl regclass) RETURNS boolean
	STRICT STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_has_key';
CREATE FUNCTION repcoord.published_key(tbl regclass, sets text[]) RETURNS text[]
	STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_published_key';
CREATE FUNCTION repcoord.wire_type(type oid, typmod int) RETURNS int[]
	STRICT STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_wire_type';
CREATE FUNCTION repcoord.type_fits(wire_type oid, wire_typmod int, type oid, typmod int)
	RETURNS boolean
	STRICT STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_type_fits';
CREATE FUNCTION repcoord.rule_changed() RETURNS trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_rule_changed';
CREATE FUNCTION repcoord.await_rules() RETURNS pg_lsn
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_await_rules';
CREATE FUNCTION repcoord.read_table(tbl oid, options text[]) RETURNS SETOF bytea
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_read_table';

-- An actor of 0 is the principal.  See schema/trust.c.
CREATE FUNCTION repcoord.run_ddl(statement text, actor oid = 0) RETURNS void
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_run_ddl';
CREATE FUNCTION repcoord.query_as(query text, actor oid) RETURNS text
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_query_as';

CREATE FUNCTION repcoord.require_peer() RETURNS void
	STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_require_peer';
CREATE FUNCTION repcoord.wal_end() RETURNS pg_lsn
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_wal_end';
CREATE FUNCTION repcoord.mark_position() RETURNS pg_lsn
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_mark_position';

CREATE FUNCTION repcoord.check_dsn(dsn text, confined boolean = false) RETURNS void
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_check_dsn';
CREATE FUNCTION repcoord.host_count(dsn text) RETURNS int
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_host_count';
CREATE FUNCTION repcoord.remote_value(dsn text, label text, sql text, timeout_ms int = 0,
	standby int = 0) RETURNS text
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_remote_value';
CREATE FUNCTION repcoord.reserve_slot(dsn text, label text, slot text) RETURNS pg_lsn
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_reserve_slot';

CREATE FUNCTION repcoord.is_preloaded() RETURNS boolean
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_is_preloaded';
CREATE FUNCTION repcoord.origin_name(subscription uuid) RETURNS text
	STRICT STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_origin_name';
CREATE FUNCTION repcoord.state_changed() RETURNS trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_state_changed';
CREATE FUNCTION repcoord.known_changed() RETURNS trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_known_changed';
CREATE FUNCTION repcoord.is_settled() RETURNS boolean
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_is_settled';
CREATE FUNCTION repcoord.stream_status(subscription uuid,
	OUT state text, OUT reason text, OUT last_error text, OUT resumes bigint,
	OUT applied_lsn pg_lsn, OUT applied_time timestamptz, OUT caught_up boolean,
	OUT stuck_lsn pg_lsn, OUT changed_lsn pg_lsn)
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_stream_status';
CREATE FUNCTION repcoord.copy_status(subscription uuid) RETURNS TABLE (source_id oid, rows bigint, progress float8)
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_copy_status';
CREATE FUNCTION repcoord.conflict_counters()
	RETURNS TABLE (subscription uuid, relid oid, kind text, count bigint, last_at timestamptz)
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_conflict_counters';
CREATE FUNCTION repcoord.reset_conflict_stats() RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_reset_conflict_stats';
CREATE PROCEDURE repcoord.wait_for_sync(timeout interval = '10 min')
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_run_steps';
CREATE PROCEDURE repcoord.prepare_upgrade(timeout interval = '10 min')
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_run_steps';
CREATE PROCEDURE repcoord.finish_upgrade()
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_run_steps';
CREATE PROCEDURE repcoord.cut_over(subscription text, timeout interval = '10 min')
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_run_steps';

CREATE FUNCTION repcoord.standing() RETURNS text
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_standing';
CREATE FUNCTION repcoord.require_library() RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_require_library';
CREATE FUNCTION repcoord.seal() RETURNS uuid
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_seal';
CREATE FUNCTION repcoord.sealed_at() RETURNS pg_lsn
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_sealed_at';
CREATE FUNCTION repcoord.timelines() RETURNS TABLE (id bigint, began pg_lsn, ended pg_lsn)
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_timelines';
CREATE FUNCTION repcoord.refuse_while_upgrading() RETURNS trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_refuse_while_upgrading';

-- The value that nextval() would give next, were there no bounds.
CREATE FUNCTION repcoord.next_value(seq regclass) RETURNS numeric
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_next_value';
CREATE FUNCTION repcoord.write_step(set_name text, step text) RETURNS void
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_write_step';
CREATE FUNCTION repcoord.in_step() RETURNS boolean
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_in_step';
CREATE FUNCTION repcoord.is_constant_default(tbl regclass, attnum int) RETURNS boolean
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_is_constant_default';
CREATE FUNCTION repcoord.rename_in_filter(tbl regclass, row_filter text, old text, new text) RETURNS text
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_rename_in_filter';

CREATE FUNCTION repcoord.alter_sequence(seq regclass, options text) RETURNS void
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_alter_sequence';
CREATE FUNCTION repcoord.checked_setval(regclass, bigint) RETURNS bigint
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_checked_setval';
CREATE FUNCTION repcoord.checked_setval(regclass, bigint, boolean) RETURNS bigint
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_checked_setval';
CREATE FUNCTION repcoord.uuidv7() RETURNS uuid
	PARALLEL RESTRICTED LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_uuidv7';

CREATE FUNCTION repcoord.lock_stream(subscription uuid) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_lock_stream';
CREATE FUNCTION repcoord.lock_versions() RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_lock_versions';
CREATE FUNCTION repcoord.replay_change(subscription uuid, source_id oid, change bytea, author uuid,
	committed_at timestamptz, force boolean,
	OUT resolution text, OUT kind text, OUT error text, OUT local_row jsonb)
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_replay_change';
CREATE FUNCTION repcoord.write_for_source(tbl regclass, source uuid, statement text, parameter text)
	RETURNS text
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_write_for_source';
CREATE FUNCTION repcoord.note_delete() RETURNS trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_note_delete';
CREATE FUNCTION repcoord.decide(policy text, kind text, remote_time timestamptz, remote_author uuid,
	local_time timestamptz, local_author uuid, in_stream boolean, whole boolean) RETURNS text
	STRICT IMMUTABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_decide';
