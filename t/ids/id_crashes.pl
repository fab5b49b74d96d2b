# Three nodes insert through many rollovers, first in peace and then while they
# are killed at random.  REPCOORD_SEED picks another order of events.
#
# The table has no key, so an id that is issued twice shows on the hub.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server crash_and_restart new_node);
use Test::More;

my $seed = $ENV{REPCOORD_SEED} // 1;
note "seed $seed";
local $ENV{PGBENCH_RANDOM_SEED} = $seed;

my @servers = map { start_server($_, conf => 'log_statement = none') } qw(hub w1 w2);
my $hub = new_node($servers[0], 'hub');

$hub->sql(
	q{CREATE TABLE events (id serial, node text DEFAULT current_database());
	SELECT repcoord.manage_sequence('events_id_seq', range_size => 100);
	SELECT repcoord.collect('events', operations => '{insert}')}
);
my @nodes = ($hub, map { $hub->new_worker($servers[$_], "w$_") } 1, 2);
$hub->sync;

# The two clients of a node take at most 10 of the 15 ids of headroom, and then
# wait, so a slow machine cannot make them fail.
my $within_headroom = <<'END';
\set count random(1, 5)
\set undo random(1, 10)
CALL await_headroom();
BEGIN;
INSERT INTO events SELECT FROM generate_series(1, :count);
\if :undo = 1
ROLLBACK;
\else
COMMIT;
\endif
END

# These clients run into the end of their ranges.
my $reckless = <<'END';
\set count random(1, 10)
CALL try_insert(:count);
END

$_->sql(
	q{CREATE PROCEDURE await_headroom() LANGUAGE plpgsql AS $$BEGIN
		WHILE repcoord.ids_left('events_id_seq') <= 15 LOOP
			COMMIT;
			PERFORM pg_sleep(0.005);
		END LOOP;
	END$$;
	CREATE PROCEDURE try_insert(count int) LANGUAGE plpgsql AS $$BEGIN
		INSERT INTO events SELECT FROM generate_series(1, count);
	EXCEPTION WHEN sequence_generator_limit_exceeded THEN
		PERFORM pg_sleep(0.005);
	END$$}
) for @nodes;

sub wait_for_rollovers
{
	my ($count) = @_;
	my $spent = q{FROM repcoord.id_range WHERE state = 'spent' AND node = current_database()};
	my @goals = map { $_->sql("SELECT count(*) + $count $spent") } @nodes;

	$nodes[$_]->wait_until("count(*) >= $goals[$_] $spent") for 0 .. $#nodes;
	return;
}

sub check_ids
{
	my ($when) = @_;

	$hub->sync;
	$hub->returns('SELECT count(*) - count(DISTINCT id) FROM events', '0', "no duplicate $when");
	$hub->returns(
		q{SELECT count(*) FROM (TABLE events
			EXCEPT SELECT generate_series(low, high), node FROM repcoord.id_ranges) strays},
		'0', 'each id was given to the node that used it');
	$hub->same_rows($_, "SELECT * FROM events WHERE node = '${\ $_->name}'",
		'the hub has the rows of ' . $_->name)
	  for @nodes[ 1, 2 ];
	return;
}

$_->start_load($within_headroom) for @nodes;
wait_for_rollovers(12);
is($_->stop_load, 2, 'no insert fails on ' . $_->name) for @nodes;
check_ids('with all nodes up');

# Each node is killed at least once, and each round has 21 rollovers or more.
srand $seed;
my @victims = (0, 1, 2, map { int rand 3 } 1 .. 2);
my @rounds = map { splice @victims, rand @victims, 1 } 1 .. @victims;

$_->start_load($reckless) for @nodes;
for my $victim (@rounds)
{
	crash_and_restart($servers[$victim]);
	$nodes[$victim]->stop_load;
	$nodes[$victim]->start_load($reckless);
	wait_for_rollovers(7);
}
is($_->stop_load, 2, 'the end of a range is the only error on ' . $_->name) for @nodes;
check_ids('after the crashes');

done_testing();
