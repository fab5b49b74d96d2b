# What holds a stream instead of being parked, and the ways to go on.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node);
use Test::More;

my $server = start_server('held', conf => 'repcoord.max_parked_rows = 5');
my $source = new_node($server, 'source');
my $target = new_node($server, 'target');

my $parked = q{FROM repcoord.conflicts WHERE resolution = 'parked'};

$_->sql(
	q{CREATE TABLE t (id int PRIMARY KEY, v text);
	CREATE TABLE late (id int PRIMARY KEY)}
) for $source, $target;
$source->sql(
	q{SELECT repcoord.publish('main', 't'); SELECT repcoord.publish('main', 'late')});
$target->subscribe($source, 'main', 'create_tables => false', 'ddl => false')->sync;

# Errors that pass by themselves
$target->sql(
	q{CREATE TABLE fault (condition text);
	CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$
	DECLARE
		wanted text := (SELECT condition FROM public.fault);
	BEGIN
		IF wanted IS NOT NULL THEN
			RAISE USING ERRCODE = wanted, MESSAGE = 'simulated ' || wanted;
		END IF;
		RETURN NEW;
	END$$;
	CREATE TRIGGER fail BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION fail();
	ALTER TABLE t ENABLE ALWAYS TRIGGER fail}
);

my $id = 0;
for my $condition (
	qw(deadlock_detected lock_not_available serialization_failure disk_full
	out_of_memory connection_failure))
{
	$id++;
	$target->sql("INSERT INTO fault VALUES ('$condition')");
	$source->sql("INSERT INTO t VALUES ($id, '$condition')");
	$target->reports('main', 'retrying', qr/simulated $condition/,
		"$condition is retried");
	$target->sql('DELETE FROM fault');
	$target->sync;
}
$target->same_rows($source, 't', 'each row arrives once the error has passed');

# A missing column
$target->sql('ALTER TABLE t RENAME v TO other');
$source->sql(q{INSERT INTO t VALUES (10, 'needs its column')});
$target->reports('main', 'retrying', qr/column/, 'a missing column holds the stream');
$target->sql('ALTER TABLE t RENAME other TO v');
$target->sync;
$target->same_rows($source, 't', 'until it is back');
$target->returns(
	q{SELECT kind FROM repcoord.conflicts
	UNION ALL SELECT kind FROM repcoord.conflict_stats()},
	'', 'none of this is parked or counted'
);

# skip_transaction
my $skip = q{SELECT repcoord.skip_transaction('main')};

$target->refuses($skip, [qr/main/], 'a healthy stream has nothing to skip');
$target->refuses(q{SELECT repcoord.skip_transaction('nonesuch')},
	[qr/nonesuch/], 'nor has an unknown one');
$target->sql(
	q{CREATE SEQUENCE attempts;
	CREATE FUNCTION object() RETURNS trigger LANGUAGE plpgsql AS
		$$BEGIN PERFORM nextval('public.attempts'); RAISE insufficient_privilege USING MESSAGE = 'late objection'; END$$;
	CREATE CONSTRAINT TRIGGER object AFTER INSERT ON late
		INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION object();
	ALTER TABLE late ENABLE ALWAYS TRIGGER object;
	SELECT repcoord.pause()}
);

# The pause lets the three transactions arrive together.
$source->sql(
	q{INSERT INTO t VALUES (11, 'before');
	BEGIN; INSERT INTO t VALUES (12, 'within'); INSERT INTO late VALUES (1); COMMIT;
	INSERT INTO t VALUES (13, 'after')}
);
$target->sql('SELECT repcoord.resume()');
$target->eventually_returns('SELECT v FROM t WHERE id > 10',
	'before', 'what precedes a stuck transaction is applied');

# Only a later failure is sure to be that of the transaction by itself.
my $so_far = $target->sql('SELECT last_value FROM attempts');
$target->wait_until("last_value >= $so_far + 3 FROM attempts");
$target->reports('main', 'retrying', qr/late objection/,
	"an error that is not the row's fault holds the stream");
$target->sql($skip);
$target->sync;
$target->returns('SELECT v FROM t WHERE id > 10 ORDER BY id',
	'before, after', 'skip_transaction passes that transaction alone');
$target->returns(
	"SELECT table_name, key->>'id' $parked ORDER BY id",
	'public.t|12, public.late|1',
	'and parks all of its rows'
);
$target->sql(
	"DROP TRIGGER object ON late; SELECT repcoord.resolve_conflict(id, 'retry') $parked"
);
$target->same_rows($source, $_, "$_ has lost nothing") for qw(t late);

# The limit
$target->sql(q{INSERT INTO t SELECT n, 'local' FROM generate_series(21, 28) n});
$source->sql(join ';', map { "INSERT INTO t VALUES ($_, 'remote')" } 21 .. 25);
$target->sync;
$target->returns('SELECT state, parked FROM repcoord.status',
	'streaming|5', 'a stream goes on up to the limit of parked rows');

$source->sql(join ';', map { "INSERT INTO t VALUES ($_, 'remote')" } 26 .. 29);
$target->reports('main', 'stopped', qr/parked/, 'and stops past it, saying so');
$target->refuses('CALL repcoord.wait_for_sync()',
	[ qr/main/, qr/parked/ ], 'wait_for_sync gives that reason');

$target->sql("SELECT repcoord.resolve_conflict(id, 'apply_remote') $parked");
$target->sql('SELECT repcoord.resume()');
$target->sync;
$target->sql("SELECT repcoord.resolve_conflict(id, 'apply_remote') $parked");
$target->same_rows($source, 't', 'it resumes with nothing lost');
$target->returns(
	q{SELECT count FROM repcoord.conflict_stats() WHERE kind = 'insert_exists'},
	'8', 'and nothing counted twice');

done_testing();
