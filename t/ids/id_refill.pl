# Ranges roll over while the coordinator's other work waits for a peer.

use strict;
use warnings FATAL => 'all';

use IO::Socket::UNIX;
use PostgreSQL::Test::Utils;
use RepcoordTest qw(start_server new_node);
use Test::More;

my $server = start_server('refill');
my $hub = new_node($server, 'hub');

$hub->sql(q{CREATE SEQUENCE a; CREATE SEQUENCE b; SELECT repcoord.manage_sequence(s, range_size => 100) FROM unnest('{a,b}'::regclass[]) s});
my ($busy, $silent, $staying) = map { $hub->new_worker($server, $_) } qw(busy silent staying);
$hub->sync;

# Draws most of a range, and waits for the next one.
sub drain
{
	my ($node, $sequence) = @_;
	my $end = "(SELECT seqmax FROM pg_sequence WHERE seqrelid = '$sequence'::regclass)";
	my $before = $node->sql("SELECT $end");

	$node->sql("SELECT count(nextval('$sequence')) FROM generate_series(1, 90)");
	$node->wait_until("$end > $before");
	return;
}

# A worker that takes the connection, and then does not answer
my $holder = $busy->session;

$holder->query_safe('BEGIN; LOCK repcoord.configuration_lock');
$hub->sql(q{SELECT repcoord.remove_worker('busy', drain => false)});
$busy->wait_until(q{count(*) = 1 FROM pg_stat_activity WHERE application_name = 'repcoord cleanup' AND wait_event_type = 'Lock'});
drain($hub, 'a');
$hub->returns('SELECT node, error FROM repcoord.leftovers', 'busy|', 'a range rolls over before the first cleanup has given up');
$holder->quit;
$hub->eventually_returns('TABLE repcoord.leftovers', '', 'which ends once the worker answers');

# One whose host says nothing at all
my $folder = PostgreSQL::Test::Utils::tempdir_short();
my $listener = IO::Socket::UNIX->new(Local => "$folder/.s.PGSQL.1", Listen => 100) or die "cannot listen: $!";
my $waiters = q{SELECT backend_type FROM pg_stat_activity
	WHERE datname = current_database() AND backend_type ~ '^repcoord (coordinator|cleanup|fetch)'};

$hub->sql(
	qq{SELECT repcoord.set_dsn('silent', 'host=$folder port=1', check_dsn => false);
	SELECT repcoord.remove_worker('silent', drain => false)}
);
$hub->eventually_returns("$waiters ORDER BY 1", 'repcoord cleanup, repcoord coordinator', 'a process of its own waits for it');
drain($hub, 'a') for 1 .. 3;
$hub->eventually_returns(q{SELECT node FROM repcoord.leftovers WHERE error ~ 'no answer'}, 'silent', 'and records why it has failed');

# A worker whose hub has fallen silent asks for a spare of one sequence, and rolls another over meanwhile.
$staying->sql(qq{SELECT repcoord.set_dsn('hub', 'host=$folder port=1', check_dsn => false)});
drain($staying, 'a');
$staying->eventually_returns("$waiters ORDER BY 1", 'repcoord coordinator, repcoord fetch', 'so does one for a silent hub');
drain($staying, 'b');

$staying->sql(sprintf q{SELECT repcoord.set_dsn('hub', $$%s$$)}, $hub->dsn);
$staying->eventually_returns(q{SELECT count(*) FROM repcoord.id_ranges WHERE state = 'spare'}, 2, 'both get a spare when it is back');

# With no worker slot free, the cleanup waits, and the ranges do not.  The launcher, the coordinator, the
# dispatcher, the pool and one more stream have a slot each.
my $tight = start_server('tight', conf => "max_worker_processes = 5\nmax_logical_replication_workers = 0");
my $lone = new_node($tight, 'lone');

$lone->sql(q{CREATE SEQUENCE a; SELECT repcoord.manage_sequence('a', range_size => 100)});
$lone->new_worker($server, $_) for qw(old new);
$hub->sql(q{CREATE TABLE plain (id int PRIMARY KEY); SELECT repcoord.publish('plain', 'plain')});
$lone->sync->subscribe($hub, 'plain')->sync->sql(
	qq{SELECT repcoord.set_dsn('old', 'host=$folder port=1', check_dsn => false);
	SELECT repcoord.remove_worker('old', drain => false)}
);
$lone->eventually_returns(q{SELECT node FROM repcoord.leftovers WHERE error ~ 'max_worker_processes'}, 'old', 'a cleanup says that it lacks a slot');
drain($lone, 'a');

done_testing();
