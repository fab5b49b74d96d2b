# However long one side is busy, the connection outlives wal_sender_timeout.
#
# Otherwise a transaction that takes longer than the timeout is begun again for
# ever.  The three cases run side by side, since each must outlast the timeout.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node);
use Test::More;

my $server = start_server('timeout', conf => 'wal_sender_timeout = 2s');
my $source = new_node($server, 'source');
my $target = new_node($server, 'target');
my @tables = qw(locked huge filtered);

# The filter is costly on purpose: a few rows keep the sender busy for seconds.
$source->sql("CREATE TABLE $_ (n int, v text)") for @tables;
$source->sql(
	q{SELECT repcoord.publish('locked', 'locked');
	SELECT repcoord.publish('huge', 'huge');
	SELECT repcoord.publish('filtered', 'filtered',
		row_filter => $$n = 0 OR md5(repeat(v, 20000)) = ''$$)}
);
$target->subscribe($source, $_) for @tables;
$target->sync;

my $senders = q{SELECT active_pid FROM pg_replication_slots
	WHERE active AND NOT temporary ORDER BY slot_name};
$source->wait_until("count(*) = 3 FROM ($senders) s");
my $first_senders = $source->rows($senders);

# The trigger stretches the transaction over two timeouts on any machine.
$target->sql(
	q{CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS
		$$BEGIN PERFORM pg_sleep(0.02); RETURN NEW; END$$;
	CREATE TRIGGER dawdle BEFORE INSERT ON huge
		FOR EACH ROW WHEN (NEW.n % 1000 = 0) EXECUTE FUNCTION dawdle();
	ALTER TABLE huge ENABLE ALWAYS TRIGGER dawdle}
);

my $locker = $target->session;
$locker->query_safe('BEGIN; LOCK locked');
$source->sql(q{INSERT INTO locked VALUES (1, 'waits')});
$target->wait_until(
	q{count(*) > 0 FROM pg_locks WHERE relation = 'locked'::regclass AND NOT granted}
);
my $blocked_at = $source->sql('SELECT now()');

$source->sql(
	q{INSERT INTO huge SELECT n, md5(n::text) FROM generate_series(1, 200000) n;
	INSERT INTO filtered SELECT n, md5(n::text) FROM generate_series(1, 3000) n;
	INSERT INTO filtered VALUES (0, 'passes')}
);
$source->wait_until(qq{now() > timestamptz '$blocked_at' + interval '4 s'});
$source->returns($senders, $first_senders,
	'a worker that waits for a lock through two timeouts keeps its sender');
$locker->query_safe('COMMIT');
$locker->quit;
$target->sync;

$target->same_rows($source, 'locked', 'the row that waited is applied once');
$target->same_rows($source, 'huge', 'and so is a huge transaction');
$target->returns('TABLE filtered',
	'0|passes', 'a transaction that is wholly filtered out is passed');
$source->returns($senders, $first_senders, 'all on the first connections');

done_testing();
