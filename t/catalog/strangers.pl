# A role with no rights over repcoord has no effect on it.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node);
use Test::More;

my $server = start_server('strangers');
my $source = new_node($server, 'source');
my $target = new_node($server, 'target');

$source->sql('CREATE ROLE stranger');
my $stranger = 'SET SESSION AUTHORIZATION stranger;';

# Each of these would match better than the one in pg_catalog, were it in the search path.
$_->sql(
	sprintf q{GRANT CREATE ON SCHEMA public TO stranger;
	ALTER DATABASE %s SET search_path = public, pg_catalog;
	%s
	CREATE FUNCTION public.shadow() RETURNS text LANGUAGE plpgsql AS $$BEGIN RAISE LOG 'shadow called'; RETURN ''; END$$;
	CREATE FUNCTION public.lower(varchar) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT public.shadow()';
	CREATE FUNCTION public.lower(text) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT public.shadow()';
	CREATE FUNCTION public.same(varchar, varchar) RETURNS boolean IMMUTABLE LANGUAGE sql AS 'SELECT public.shadow() IS NULL';
	CREATE FUNCTION public.same(text, text) RETURNS boolean IMMUTABLE LANGUAGE sql AS 'SELECT public.shadow() IS NULL';
	CREATE OPERATOR public.= (FUNCTION = same, LEFTARG = varchar, RIGHTARG = varchar);
	CREATE OPERATOR public.= (FUNCTION = same, LEFTARG = text, RIGHTARG = text)}, $_->name, $stranger
) for $source, $target;

$source->sql(
	q{CREATE TABLE t (code varchar PRIMARY KEY, n int); INSERT INTO t VALUES ('A', 1), ('B', 1);
	GRANT ALL ON t TO stranger;
	SELECT repcoord.publish('main', 't', $$lower(code) = 'a' OR n > 1$$)}
);
$target->subscribe($source, 'main', q{origin => 'none'})->sync;
$source->sql('UPDATE t SET n = 2; ALTER TABLE t ADD more int');
$target->sync->returns('TABLE t ORDER BY 1', 'A|2|, B|2|', 'a filter, a copy and a stream use the built-in functions');
$target->returns(q{SELECT count(*) FROM repcoord.verify('t'); SELECT count(*) FROM repcoord.health()}, '0, 0', 'as do the calls');

my $offset = -s $server->logfile;
ok(!$server->log_contains('LOG:  shadow called'), 'a user\'s function or operator of the same name is never called');
$source->sql(q{SELECT lower(code) FROM t});
ok($server->log_contains('LOG:  shadow called', $offset), 'though the user\'s own queries call it');

# An apply worker's message says whose rows follow, and they are not sent back to that node.
my $uuid = $target->sql('SELECT uuid FROM repcoord.local_node');
$source->sql(
	qq{$stranger BEGIN;
	SELECT pg_logical_emit_message(true, 'repcoord', uuid_send('$uuid') || uuid_send('$uuid'));
	INSERT INTO t VALUES ('C', 3);
	SELECT pg_logical_emit_message(true, 'repcoord', 'noise'), pg_logical_emit_message(false, 'repcoord', 'noise');
	COMMIT}
);
$target->sync->returns('SELECT n FROM t WHERE n = 3', 3, 'a logical message with our prefix has no effect');

$target->refuses(
	'SELECT ' . $source->subscribe_call('main', qq{name_map => '{"public.t": "$_"}'}) =~ s/'main'/'other'/r,
	[qr/system schema/], "name_map cannot name $_"
) for qw(pg_catalog.pg_authid repcoord.connection);

# A peer names its tables as it likes.
$source->sql(
	q{CREATE SCHEMA aside; CREATE TABLE aside.pg_authid (rolname name); SELECT repcoord.publish('odd', 'aside.pg_authid');
	CREATE OR REPLACE FUNCTION repcoord.manifest(sets text[]) RETURNS jsonb LANGUAGE sql AS
	$$SELECT jsonb_build_array(repcoord.table_entry('aside.pg_authid', sets) || '{"schema": "pg_catalog"}')$$}
);
$target->refuses('SELECT ' . $source->subscribe_call('odd'), [qr/system schema "pg_catalog"/], 'nor can the source');

done_testing();
