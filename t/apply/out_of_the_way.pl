# Replication stays out of the application's way: one bad row holds no stream, grouping
# commits makes no deadlock, and a lock on a row holds only the changes to that row.

use strict;
use warnings FATAL => 'all';

use RepcoordCases qw(:all);
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

my $table = 'CREATE TABLE t (id int PRIMARY KEY, n int)';
my $published = qq{$table; CREATE TABLE other (id int PRIMARY KEY);
	SELECT repcoord.publish('main', 't'), repcoord.publish('main', 'other')};
my $rows = 'SELECT id, n FROM t ORDER BY id';

# A trigger on t that fails at the commit if the condition holds.
sub deferred_trigger
{
	my ($condition) = @_;
	return qq{CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS
		\$\$BEGIN IF $condition THEN RAISE 'refused'; END IF; RETURN NULL; END\$\$;
		CREATE CONSTRAINT TRIGGER refuse AFTER INSERT OR UPDATE ON t INITIALLY DEFERRED
			FOR EACH ROW EXECUTE FUNCTION refuse();
		ALTER TABLE t ENABLE ALWAYS TRIGGER refuse};
}

# Each refuses a second row with n = 1.
my %refusers = (
	'a deferred trigger' => deferred_trigger('NEW.n = 1 AND NEW.id <> 1'),
	'a deferrable unique key' => 'ALTER TABLE t ADD UNIQUE (n) DEFERRABLE',
	'a deferred unique key' => 'ALTER TABLE t ADD UNIQUE (n) INITIALLY DEFERRED',
	'a deferred exclusion constraint' => 'ALTER TABLE t ADD EXCLUDE (n WITH =) INITIALLY DEFERRED'
);
for my $refuser (sort keys %refusers)
{
	scenario "$refuser refuses a row" => sub {
		my ($source, $target) = pair("$published; INSERT INTO t VALUES (1, 1)");

		$target->sql($refusers{$refuser});
		apart(
			[
				$source, 'INSERT INTO t VALUES (2, 2); INSERT INTO t VALUES (3, 3), (4, 1), (5, 5);
				UPDATE t SET n = 1 WHERE id = 2; INSERT INTO t VALUES (6, 6)'
			]
		);
		$target->returns($rows, '1|1, 2|2, 3|3, 5|5, 6|6', 'the stream goes on, with the rest of its transaction');
		$target->returns(q{SELECT key->>'id' FROM repcoord.conflicts WHERE resolution = 'parked' ORDER BY id},
			'4, 2', 'an insert and an update are parked');
	};
}

scenario 'rows swap the values of a deferrable unique key' => sub {
	my ($source, $target) = pair("$published; ALTER TABLE t ADD UNIQUE (n) DEFERRABLE; INSERT INTO t VALUES (1, 1), (2, 2)");

	$source->sql('UPDATE t SET n = 3 - n');
	settle();
	$target->returns($rows, '1|2, 2|1', 'which is no conflict');
	nothing_parked();
};

my %interruptions = (
	'a TRUNCATE' => 'TRUNCATE other',
	'DDL' => 'ALTER TABLE other ADD v text'
);
for my $interruption (sort keys %interruptions)
{
	scenario "$interruption comes between two rows that balance" => sub {
		my ($source, $target) = pair($published);

		$target->sql(deferred_trigger('(SELECT sum(n) FROM public.t) <> 0'));
		$source->sql("BEGIN; INSERT INTO t VALUES (1, 5); $interruptions{$interruption}; INSERT INTO t VALUES (2, -5); COMMIT");
		settle();
		$target->returns($rows, '1|5, 2|-5', 'the deferred trigger does not fire early');
		nothing_parked();
	};
}

sub blocked_by
{
	my ($session) = @_;
	my $pid = $session->query_safe('SELECT pg_backend_pid()');
	return "EXISTS (SELECT FROM pg_stat_activity WHERE $pid = ANY (pg_blocking_pids(pid)))";
}

# What the source does to rows 1 and 2, and how the application then takes row 2 and row 1.
my %crossings = (
	updates => [ 'UPDATE t SET n = 1 WHERE id = %d', 'SELECT FROM t WHERE id = %d FOR UPDATE' ],
	deletes => [ 'DELETE FROM t WHERE id = %d', 'UPDATE t SET n = 2 WHERE id = %d' ],
	inserts => [ 'INSERT INTO t VALUES (10 + %d, 1)', 'INSERT INTO t VALUES (10 + %d, 1) ON CONFLICT DO NOTHING' ]
);
for my $changes (sort keys %crossings)
{
	scenario "the application locks the rows of two one-row $changes in the other order" => sub {
		my ($change, $lock) = @{ $crossings{$changes} };
		my ($source, $target) = pair("$published; INSERT INTO t VALUES (1, 0), (2, 0)");
		my $log = $target->server->logfile;
		my $offset = -s $log;

		$target->sql('SELECT repcoord.pause()');
		$source->sql(sprintf $change, $_) for 1, 2;
		my $application = open_session($target, sprintf "BEGIN; $lock", 2);
		$target->sql('SELECT repcoord.resume()');
		$target->wait_until(blocked_by($application));

		$application->query_safe(sprintf "$lock; ROLLBACK", 1);
		settle();
		unlike(slurp_file($log, $offset), qr/deadlock detected/, 'there is no deadlock');
		all_agree($rows, 'and both apply');
	};
}

my %holds = (
	locks => 'SELECT FROM t WHERE id = 1 FOR UPDATE',
	deletes => 'DELETE FROM t WHERE id = 1'
);
for my $verb (sort keys %holds)
{
	scenario "a session on the hub $verb a shared row, and stays open" => sub {
		my ($hub, $w1, $w2) = fleet(
			2, qq{$table; INSERT INTO t SELECT generate_series(1, 4), 0; CREATE TABLE other (id int PRIMARY KEY);
			SELECT repcoord.share('t'), repcoord.share('other')}
		);
		my $application = open_session($hub, "BEGIN; $holds{$verb}");

		$w1->sql('UPDATE t SET n = 1 WHERE id = 1');
		$hub->wait_until(blocked_by($application));
		$hub->sql('DELETE FROM t WHERE id = 4');
		$w2->sql('INSERT INTO other VALUES (1); UPDATE t SET n = 2 WHERE id = 2; DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (5, 2)');
		$w1->eventually_returns($rows, '1|1, 2|2, 5|2', "the other rows' changes pass through the hub");

		$application->query_safe('ROLLBACK');
		settle();
		all_return($rows, '1|1, 2|2, 5|2', 'and that row follows');
	};
}

done_testing();
