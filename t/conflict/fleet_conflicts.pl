# Conflicts in a fleet: collected tables, shared ones, and the hub's policies.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server);
use RepcoordWriters qw(new_star);
use Test::More;

my $server = start_server('fleet');
my $fleet = new_star(
	$server,
	nodes => [qw(hub w1 w2)],
	tables => [qw(notes stock)],
	schema => q{CREATE TABLE notes (id int PRIMARY KEY, v text);
		INSERT INTO notes VALUES (1, 'copied'), (2, 'copied');
		CREATE TABLE stock (id int PRIMARY KEY, n numeric NOT NULL);
		INSERT INTO stock VALUES (1, 10);
		CREATE TABLE keyless (v text);
		CREATE TABLE events (id int PRIMARY KEY, v text);
		SELECT repcoord.collect('events')}
);
my ($hub, $w1, $w2) = $fleet->nodes;

my $parked = q{FROM repcoord.conflicts WHERE resolution = 'parked'};

# share
$w1->sql(q{UPDATE notes SET v = 'w1' WHERE id = 1});
$w2->sql(q{DELETE FROM notes WHERE id = 2; INSERT INTO notes VALUES (3, 'w2')});
$hub->sql(q{INSERT INTO notes VALUES (4, 'hub')});
$fleet->settle->all_return('TABLE notes ORDER BY id',
	'1|w1, 3|w2, 4|hub', 'a shared table is copied, and written anywhere');
$fleet->all_return('SELECT kind FROM repcoord.conflict_stats()',
	'', 'with no conflict');
$w1->refuses('TRUNCATE notes', [qr/notes/], 'a worker cannot truncate it');
$hub->refuses(q{SELECT repcoord.share('keyless')},
	[qr/\bkey\b/], 'a table needs a key to be shared');

# Two workers choose the same id.
$w1->sql(q{INSERT INTO events VALUES (1, 'first')});
$hub->sync;
$w2->sql(
	q{INSERT INTO events VALUES (1, 'second'); UPDATE events SET v = 'second, updated'}
);
$hub->sync;
$hub->returns('TABLE events', '1|first', "the first worker's row is untouched");
$hub->returns(
	"SELECT subscription, kind, remote_row->>'v' $parked ORDER BY id",
	'w2_to_hub|insert_exists|second, w2_to_hub|insert_exists|second, updated',
	"both of the second's changes are parked"
);
$w1->sql(q{UPDATE events SET v = 'first, updated'});
$hub->sync;
$hub->returns('SELECT v FROM events',
	'first, updated', "which do not hold up the first's");
$hub->sql("SELECT repcoord.resolve_conflict(min(id), 'keep_local') $parked");

# Declared on the hub, for workers old and new
$hub->sql(
	q{SELECT repcoord.set_counter_column('stock', 'n');
	SELECT repcoord.set_conflict_policy('notes', 'park', 'insert_exists')}
);
my $w3 = $hub->new_worker($server, 'w3');
$hub->sync;
$w1->refuses(q{SELECT repcoord.set_conflict_policy('notes', 'keep_local')},
	[qr/hub/], "a worker cannot overrule the hub's policy");

$_->sql(
	q{SELECT repcoord.pause();
	UPDATE stock SET n = n + 1.5}
) for $hub, $w1, $w2, $w3;
$_->sql(q{INSERT INTO notes VALUES (5, current_database())}) for $hub, $w1, $w3;
$_->sql('SELECT repcoord.resume()') for $hub, $w1, $w2, $w3;
like($hub->messages('CALL repcoord.wait_for_sync()'),
	qr/WARNING.*parked/, 'the hub warns of parked rows');
$_->returns('SELECT n FROM stock', '16.0', 'the counter adds up on ' . $_->name)
  for $hub, $w1, $w2, $w3;
$_->returns("SELECT kind, remote_row->>'v' $parked",
	'insert_exists|hub', 'the policy holds on ' . $_->name)
  for $w1, $w3;
$hub->eventually_returns(
	'SELECT target, sum(parked) FROM repcoord.status GROUP BY 1 ORDER BY 1',
	'hub|2, w1|1, w2|0, w3|1',
	"the hub's status counts what is parked anywhere"
);

$hub->sql(
	"SELECT repcoord.resolve_conflict(id, 'apply_remote') $parked
	AND subscription = 'w1_to_hub'"
);
$hub->sync;
$hub->returns('SELECT v FROM notes WHERE id = 5', 'w1', 'the hub takes one row');
$w1->returns("SELECT remote_row->>'v' $parked ORDER BY id",
	'hub, w1', "and its decision waits behind what the policy has parked on the row's author");

$hub->sql(q{SELECT repcoord.set_conflict_policy('notes', 'default')});
$fleet->settle->apart(map { [ $_, 'INSERT INTO notes VALUES (6, current_database())' ] }
	  $w2, $hub, $w1);
$fleet->all_return('SELECT v FROM notes WHERE id = 6',
	'w1', "a shared table's default is last_update_wins");

done_testing();
