# A large transaction travels before it commits, and a parallel worker applies it.
# Whatever that worker cannot do is done after the commit, from the spool.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node);
use Test::More;

my $server = start_server('server',
	conf => "logical_decoding_work_mem = 64kB\ndeadlock_timeout = 400ms\n"
	  . "max_prepared_transactions = 1");
my $source = new_node($server, 'source');
my $target = new_node($server, 'target');

$source->sql(
	q{CREATE TABLE t (id int PRIMARY KEY, v text);
	CREATE TABLE small (id int PRIMARY KEY, v text);
	SELECT repcoord.publish('main', 't'), repcoord.publish('main', 'small')}
);
$target->subscribe($source, 'main')->sync;

my $workers = q{FROM pg_stat_activity
	WHERE backend_type = 'repcoord parallel' AND datname = current_database()};
my $session = $source->session;
my $last = 0;

sub insert_many
{
	my $first = $last + 1;

	$last += 5000;
	return "INSERT INTO t SELECT n, md5(n::text) FROM generate_series($first, $last) n";
}

# Leaves a transaction open, and returns the xid of the worker that is applying it.
# Only a commit elsewhere flushes its WAL.
sub begin_large
{
	my ($first_statement, $in) = @_;

	($in // $session)->query_safe('BEGIN; ' . ($first_statement // '') . '; ' . insert_many());
	$target->sync;
	$target->wait_until("count(*) > 0 $workers AND backend_xid IS NOT NULL");
	return $target->sql("SELECT backend_xid $workers ORDER BY backend_start DESC LIMIT 1");
}

sub ends_well
{
	my ($name) = @_;

	$target->sync;
	$target->same_rows($source, 'SELECT * FROM t UNION ALL SELECT * FROM small', $name);
	$target->wait_until("count(*) = 0 $workers");
	return;
}

sub written_by
{
	my ($xid) = @_;
	return $target->sql("SELECT count(*) FROM t WHERE xmin = '$xid'");
}

my $xid = begin_large();
$source->sql(q{INSERT INTO small VALUES (1, 'passes')});
$target->sync;
$target->returns('SELECT (SELECT count(*) FROM t), count(*) FROM small',
	'0|1', 'a small transaction passes, and the large one stays unseen');
$session->query_safe(q{UPDATE small SET v = 'built on'; DELETE FROM t WHERE id = 1; COMMIT});
ends_well('it may change what passed it');
is(written_by($xid), 4999, 'the parallel worker committed it');

begin_large();
$session->query_safe('ROLLBACK');
ends_well('a rollback leaves nothing');

$xid = begin_large();
$session->query_safe(join ';', 'SAVEPOINT a', insert_many(), 'RELEASE a', 'COMMIT');
ends_well('a released savepoint counts');
is(written_by($xid), 10_000, 'and does not hinder the worker');

begin_large();
$session->query_safe(
	join ';', 'SAVEPOINT a', insert_many(), 'SAVEPOINT b', q{UPDATE t SET v = 'undone'},
	'RELEASE b', insert_many());
$target->sync;
$session->query_safe(join ';', 'ROLLBACK TO a', insert_many(), 'COMMIT');
ends_well('savepoints that were sent and rolled back do not');

my $second = $source->session;
my $third = $source->session;
begin_large(undef, $_) for $session, $second, $third;
$target->returns("SELECT count(*) $workers", '2', 'workers are limited by the setting');
$_->query_safe('COMMIT') for $third, $session, $second;
$_->quit for $second, $third;
ends_well('three at once commit in another order');

begin_large();
$session->query_safe(q{PREPARE TRANSACTION 'large'});
$target->sync;
$target->returns("SELECT count(*) FROM t WHERE id = $last", '0', 'a prepared one waits');
$source->sql(q{COMMIT PREPARED 'large'});
ends_well('until it commits');

# Conflicts
my $taken = $last + 7000;
$target->sql("INSERT INTO t VALUES ($taken, 'mine')");
begin_large();
$session->query_safe(insert_many() . '; COMMIT');
$target->sync;
$target->returns(
	q{SELECT kind, count(*) FROM repcoord.conflicts GROUP BY 1},
	'insert_exists|1', 'a collision is recorded once');
$target->same_rows($source, "SELECT * FROM t WHERE id <> $taken", 'and the rest is applied');
$target->sql(q{SELECT repcoord.resolve_conflict(id, 'apply_remote') FROM repcoord.conflicts});

$target->sql('DELETE FROM t WHERE id = 2');
$source->sql(q{BEGIN; UPDATE t SET v = 'undone'; ROLLBACK});
$target->sync;
$target->returns(q{SELECT sum(count) FROM repcoord.conflict_stats()},
	'1', 'a transaction that aborts counts no conflict');
$source->sql('DELETE FROM t WHERE id = 2');

# The worker holds a value that a small transaction takes on the target alone.
$target->sql('CREATE UNIQUE INDEX only_here ON small (v)');
my $log_at = -s $server->logfile;
begin_large(q{INSERT INTO small VALUES (2, 'contested')});
$source->sql(q{INSERT INTO small VALUES (3, 'contested')});
$target->sync;
ok($server->log_contains('it holds a lock that process', $log_at),
	'in a deadlock between the two, the parallel worker yields');
$session->query_safe('DELETE FROM small WHERE id = 2; ROLLBACK');
ends_well('and the small transaction gets through');
$target->sql('DROP INDEX only_here');

# DDL
begin_large();
$session->query_safe(
	join ';', 'ALTER TABLE t ALTER v TYPE varchar(40)', insert_many(),
	'CREATE INDEX ON t (v)', 'COMMIT');
ends_well('DDL in the middle keeps its place');
$target->returns(q{SELECT count(*) FROM pg_indexes WHERE tablename = 't'}, '2', 'and arrives');

begin_large();
$session->query_safe(join ';', 'ALTER TABLE t ADD never int', insert_many());
$target->sync;
$session->query_safe('ROLLBACK');
$source->sql(q{INSERT INTO t VALUES (0, 'old shape')});
ends_well('DDL that is rolled back leaves no mark');

begin_large();
$session->query_safe(join ';', 'TRUNCATE t', insert_many(), 'COMMIT');
ends_well('TRUNCATE keeps its place');

# Each process in turn goes away.
for my $type ('repcoord parallel', 'repcoord apply', 'walsender')
{
	begin_large();
	$target->sql(
		qq{SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
		WHERE backend_type = '$type'});
	$session->query_safe(insert_many() . '; COMMIT');
	ends_well("the $type process ends half way");
	$source->sql(q{UPDATE small SET v = v || '.'});
	$target->sync;
}

begin_large();
$target->sql('SELECT repcoord.pause()');
$target->eventually_returns("SELECT count(*) $workers", '0', 'a pause ends the worker');
$session->query_safe('COMMIT');
$target->sql('SELECT repcoord.resume()');
ends_well('and the transaction comes again');

# A relay, and the way back
my $far = new_node($server, 'far');
$target->sql(q{SELECT repcoord.publish('onward', 't')});
$far->subscribe($target, 'onward')->sync;
begin_large();
$session->query_safe('COMMIT');
$target->sync;
$far->sync;
$far->same_rows($source, 't', 'what a parallel worker applies is relayed');

$source->subscribe($target, 'onward', 'copy_data => false')->sync;
$session->query_safe(insert_many());
$_->sync for $target, $source, $target;
$source->returns('SELECT count(*) FROM repcoord.conflict_stats()', '0',
	'but does not return to its author');
$target->same_rows($source, 't', 'and both hold the same');

$session->quit;
$target->returns(
	q{SELECT count(*) FROM pg_ls_tmpdir()}, '0', 'no spool is left');

done_testing();
