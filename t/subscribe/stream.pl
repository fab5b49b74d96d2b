# The stream applies what was committed, all of it, once.
#
# The table has no key, so a change that came twice would show as a row.

use strict;
use warnings FATAL => 'all';

use Digest::SHA qw(sha256_hex);
use RepcoordTest qw(start_server new_node memory_kb);
use Test::More;

# Two servers, so that the target's own WAL never wakes the sender.
my $source = new_node(
	start_server(
		'source', conf => "max_prepared_transactions = 2\nautovacuum = off"
	),
	'source'
);
my $target = new_node(start_server('target'), 'target');

$source->sql(
	q{CREATE TABLE t (n int, v text);
	CREATE TABLE unpublished (n int);
	SELECT repcoord.publish('main', 't')}
);
$target->subscribe($source, 'main')->sync;

my $numbers = 'SELECT n FROM t ORDER BY n';

# Only what commits
$source->sql(
	q{BEGIN; PREPARE TRANSACTION 'empty'; COMMIT PREPARED 'empty';
	BEGIN; INSERT INTO t VALUES (1); PREPARE TRANSACTION 'kept';
	BEGIN; INSERT INTO t VALUES (2); PREPARE TRANSACTION 'undone';
	BEGIN; INSERT INTO t VALUES (3); ROLLBACK;
	BEGIN;
	INSERT INTO t VALUES (4);
	SAVEPOINT outer_one; INSERT INTO t VALUES (5);
	SAVEPOINT inner_one; DELETE FROM t WHERE n = 4; RELEASE inner_one;
	ROLLBACK TO outer_one;
	SAVEPOINT released; INSERT INTO t VALUES (6); RELEASE released;
	COMMIT}
);
$target->sync;
$target->returns($numbers, '4, 6',
	'neither rolled-back work nor prepared work arrives');
$source->sql(q{COMMIT PREPARED 'kept'; ROLLBACK PREPARED 'undone'});
$target->sync;
$target->returns($numbers, '1, 4, 6',
	'a prepared transaction does once it commits');

my $slow = $source->session;
$slow->query_safe('BEGIN; INSERT INTO t VALUES (7)');
$source->sql('INSERT INTO t VALUES (8)');
$target->sync;
$slow->query_safe('UPDATE t SET n = 9 WHERE n = 8; COMMIT');
$slow->quit;
$target->sync;
$target->returns($numbers, '1, 4, 6, 7, 9', 'transactions arrive in commit order');

# The sender packs commits into frames, and has no later commit to push this one
# out.  wait_for_sync would supply one, so only the target is polled.
for my $n (11 .. 13)
{
	$source->sql("INSERT INTO t VALUES ($n); CHECKPOINT");
	$target->eventually_returns(
		"SELECT count(*) FROM t WHERE n = $n",
		'1',
		"a lone commit before a CHECKPOINT arrives ($n)"
	);
}

# The sender dies with the target a part of the way through a transaction.
my $rows = 40_000;
my %loads = (
	'a transaction' => qq{INSERT INTO t
		SELECT n, md5(n::text) FROM generate_series(1, $rows) n},
	'a COPY' => "COPY t FROM STDIN;\n"
	  . join('', map { "$_\t" . sha256_hex($_) . "\n" } 1 .. $rows) . "\\.\n"
);
for my $what (sort keys %loads)
{
	my $sender = $source->sender_pid;

	$target->close_gate(t => 'NEW.n = 5000');
	$source->sql("INSERT INTO t VALUES (-1, 'before');\n$loads{$what}");
	$source->sql(q{INSERT INTO t VALUES (-2, 'after')});
	$target->wait_at_gate;
	$target->returns(
		'SELECT count(*) FROM t WHERE n = 4999',
		'0',
		"no part of $what shows before its end"
	);
	$source->sql("SELECT pg_terminate_backend($sender)");
	$target->open_gate;
	$source->wait_until("count(*) = 0 FROM pg_stat_activity WHERE pid = $sender");
	$target->sync;
	$target->same_rows($source, 't',
		"every row comes once when the sender is killed in $what");
	$source->sql('TRUNCATE t');
	$target->sync;
}

# Nothing for the subscriber, for a long time
sub write_unpublished
{
	my ($name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $lsn = $source->sql(
		q{DO $$BEGIN
			FOR n IN 1 .. 40000 LOOP
				INSERT INTO unpublished VALUES (n);
				COMMIT;
			END LOOP;
		END$$;
		SELECT pg_current_wal_lsn()}
	);

	return $source->eventually_returns(
		"SELECT confirmed_flush_lsn >= '$lsn' FROM pg_replication_slots",
		't', $name);
}

write_unpublished('the slot advances while only unpublished tables are written');
SKIP:
{
	skip 'no /proc to read memory from', 2 unless -e '/proc/self/status';

	my $sender = $source->sender_pid;
	my $warm = memory_kb($sender, 'RssAnon');

	write_unpublished('and goes on advancing');
	cmp_ok(memory_kb($sender, 'RssAnon') - $warm,
		'<', 2048, "the sender's memory stays flat");
}

done_testing();
