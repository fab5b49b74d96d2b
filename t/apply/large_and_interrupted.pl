# What else happens while a large transaction is open: reconnections, and work on the target.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node);
use Test::More;

my $server =
  start_server('server', conf => "logical_decoding_work_mem = 64kB\ndeadlock_timeout = 200ms");
my $source = new_node($server, 'source');
my $target = new_node($server, 'target');

$source->sql(q{CREATE TABLE t (id int PRIMARY KEY, v text); SELECT repcoord.publish('main', 't')});
$target->subscribe($source, 'main')->sync;

my $session = $source->session;
my $last = 0;

sub insert_many
{
	my $first = $last + 1;

	$last += 5000;
	return "INSERT INTO t SELECT n, md5(n::text) FROM generate_series($first, $last) n";
}

sub send_blocks
{
	$session->query_safe(join ';', @_);
	$target->sync;
	return;
}

sub commits_well
{
	my ($name) = @_;

	send_blocks('COMMIT');
	$target->same_rows($source, 't', $name);
	return;
}

# A sender spills what precedes the subscriber's position, and sends it from disk.
send_blocks('BEGIN', insert_many(), 'SAVEPOINT a', 'SAVEPOINT b', insert_many(), 'RELEASE b');
$source->sql(q{INSERT INTO t VALUES (0, 'moves the position')});
$target->sync;
$target->sql('SELECT repcoord.pause()');
$source->wait_until('count(*) = 0 FROM pg_stat_replication');
$target->sql('SELECT repcoord.resume()');
send_blocks(insert_many());
send_blocks('ROLLBACK TO a');
commits_well('a savepoint that was sent from disk is rolled back');

send_blocks('BEGIN', insert_many());
$target->wait_until(
	q{count(*) > 0 FROM pg_locks WHERE relation = 't'::regclass AND mode = 'RowExclusiveLock'});
$target->accepts(
	q{SET lock_timeout = '10s'; CREATE INDEX ON t (length(v))},
	'a session on the target does not wait for the source to commit');
commits_well('and the transaction arrives all the same');

my $huge = q{(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 50000) n)};
for my $ending ('RELEASE a', 'ROLLBACK TO a')
{
	$last++;
	send_blocks('BEGIN', "INSERT INTO t VALUES ($last, $huge)",
		"UPDATE t SET id = -id WHERE id = $last",
		'SAVEPOINT a', "UPDATE t SET v = v || '.' WHERE id = -$last");
	send_blocks($ending);
	commits_well("values larger than a frame, with $ending");
}

$source->sql(q{CREATE TABLE late (id int, v text)});
send_blocks('BEGIN', insert_many(), q{SELECT repcoord.publish('main', 'late')}, insert_many());
send_blocks(q{INSERT INTO late SELECT n, 'x' FROM generate_series(1, 5000) n});
commits_well('a transaction publishes a table between its blocks');
$target->same_rows($source, 'late', 'whose rows arrive once');

# Its blocks pass while the table is not ready, and its commit follows the copy's snapshot.
$source->sql(q{CREATE TABLE slow (id int); INSERT INTO slow VALUES (0)});
$target->sql(
	q{CREATE TABLE slow (id int);
	CREATE FUNCTION gate() RETURNS boolean LANGUAGE sql
		RETURN pg_advisory_xact_lock_shared(1) IS NOT NULL;
	ALTER TABLE slow ADD CHECK (id <> 0 OR gate())});
my $gate = $target->session;
$gate->query_safe('SELECT pg_advisory_lock(1)');
$source->sql(q{SELECT repcoord.publish('main', 'slow')});
$target->wait_until(q{count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'advisory'});
$session->query_safe('BEGIN; INSERT INTO slow SELECT generate_series(1, 5000); ' . insert_many());
$source->sql(q{UPDATE t SET v = 'passes' WHERE id = 0});
$target->wait_until(q{v = 'passes' FROM t WHERE id = 0});
$gate->quit;
$target->sync;
send_blocks('INSERT INTO slow SELECT generate_series(5001, 10000)');
commits_well('a copy ends while a transaction is open');
$target->same_rows($source, 'slow', 'and its table gets each row once');

$session->quit;

done_testing();
