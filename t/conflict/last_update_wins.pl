# Nodes that write the same rows end with the latest write, however they are joined.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server);
use RepcoordWriters qw(new_mesh new_star large_value);
use Test::More;

my %tables = (
	tables => [qw(t tally)],
	schema => q{CREATE TABLE t (id int PRIMARY KEY, v text, big text);
		ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
		CREATE TABLE tally (id int PRIMARY KEY, n int NOT NULL);
		SELECT repcoord.set_counter_column('tally', 'n')}
);
my ($old_large, $new_large) = map { large_value($_) } qw(old new);

sub update
{
	my ($id, $value) = @_;
	return "UPDATE t SET v = '$value' WHERE id = $id;";
}

sub remove
{
	my ($id) = @_;
	return "DELETE FROM t WHERE id = $id;";
}

sub insert
{
	my ($id, $value) = @_;
	return "INSERT INTO t VALUES ($id, '$value');";
}

sub check_turns
{
	my ($label, $group) = @_;
	my @nodes = $group->nodes;

	$nodes[0]->sql(
		qq{INSERT INTO t SELECT n, 'seed', $old_large FROM generate_series(1, 9) n;
		INSERT INTO tally VALUES (1, 9), (2, 10)}
	);
	$group->settle;
	for my $write (
		[ $nodes[-1], update(1, 'one') . 'UPDATE tally SET n = n + 1 WHERE id = 1' ],
		[ $nodes[-2], update(1, 'two') ],
		[ $nodes[-1], remove(1) ],
		[ $nodes[-2], insert(1, 'again') ])
	{
		$write->[0]->sql($write->[1]);
		$group->settle;
	}
	$group->all_return('SELECT v FROM t WHERE id = 1',
		'again', "$label: nodes take turns on a row");
	$group->all_return('SELECT kind, count FROM repcoord.conflict_stats()',
		'', "$label: which is no conflict");
	return;
}

# The writers are the last two nodes, so that a hub has to relay.
sub check_conflicts
{
	my ($label, $group) = @_;
	my ($early, $late) = ($group->nodes)[ -2, -1 ];
	my @cases = (
		[ 2, update(2, 'early'), update(2, 'late'), 'late', 'the later update wins' ],
		[ 3, remove(3), update(3, 'late'), 'late', 'a later update outlives a delete' ],
		[ 4, update(4, 'early'), remove(4), '', 'a later delete beats an update' ],
		[ 5, remove(5), remove(5), '', 'two deletes leave nothing' ],
		[   6, update(6, 'early'), remove(6) . insert(6, 'late'),
			'late', 'a row made anew beats an update of the old one'
		],
		[   7, "UPDATE t SET big = $new_large WHERE id = 7;", update(7, 'late'),
			'late', 'the later row wins where the columns differ'
		],
		[ 10, insert(10, 'early'), insert(10, 'late'), 'late', 'the later insert wins' ],
		[   11, insert(11, 'early'), insert(11, 'late') . remove(11),
			'', 'a later delete beats an insert'
		]
	);

	$group->apart(
		[ $late, update(8, 'first') . remove(9) ],
		[ $early, join '', map { $_->[1] } @cases ],
		[ $early, remove(8) . remove(9) . 'UPDATE tally SET n = n + 5' ],
		[ $late, join '', map { $_->[2] } @cases ],
		[ $late, update(8, 'last') . 'UPDATE tally SET n = n + 7 WHERE id = 1' ],
		map { [ $_, 'VACUUM FREEZE t' ] } $group->nodes
	);
	$group->all_return("SELECT v FROM t WHERE id = $_->[0]", $_->[3], "$label: $_->[4]")
	  for @cases;
	$group->all_return('SELECT v FROM t WHERE id IN (8, 9)',
		'last', "$label: a delete between two updates loses");
	$group->all_return(
		"SELECT id FROM t WHERE big = $old_large ORDER BY id",
		'2, 3, 7, 8', "$label: a winner brings its unchanged large value");
	$group->all_return('SELECT n FROM tally ORDER BY id',
		'22, 15', "$label: increments add up");

	# A hub that hears of the early write first passes the late one on as its successor.
	my @records = map {
		$_->rows(
			q{SELECT resolution, local_row->>'v' FROM repcoord.conflicts
			WHERE table_name = 'public.t' AND key->>'id' = '2'})
	} $early, ($group->nodes)[0];
	ok((grep { $_ eq 'apply_remote|early' } @records), "$label: the loser is recorded");
	$group->all_return(
		q{SELECT kind, key FROM repcoord.conflicts WHERE resolution = 'parked'},
		'', "$label: nothing is parked");
	return;
}

my $server = start_server('pair');
my $pair = new_mesh($server, nodes => [qw(east west)], origin => 'any', %tables);
check_turns('two nodes', $pair);
check_conflicts('two nodes', $pair);
$server->stop;

$server = start_server('mesh');
my $mesh = new_mesh($server, nodes => [qw(a b c)], %tables);
check_turns('mesh', $mesh);
check_conflicts('mesh', $mesh);

# With three writers, a row's later changes can overtake its insert.
my ($node_a, $node_b, $node_c) = $mesh->nodes;
$node_c->sql(q{SELECT repcoord.pause('from_a')});
$node_a->sql(insert(20, 'inserted') . insert(21, 'inserted'));
$node_b->sync->sql(update(20, 'updated') . remove(21) . insert(22, 'marker'));
$node_c->wait_until('count(*) = 1 FROM t WHERE id = 22');
$node_c->sql('SELECT repcoord.resume()');
$mesh->settle->all_return('SELECT id, v FROM t WHERE id IN (20, 21)',
	'20|updated', 'mesh: an insert that arrives last undoes no update or delete');
$server->stop;

$server = start_server('star', conf => q{repcoord.max_clock_skew = '1s'});
my $star = new_star($server, nodes => [qw(hub w1 w2)], %tables);
check_turns('hub', $star);
check_conflicts('hub', $star);

my ($hub, $w1, $w2) = $star->nodes;

# A session with a replication origin can choose its commit time.
sub committed_at
{
	my ($time, $sql) = @_;
	return qq{SELECT pg_replication_origin_session_setup('clock');
		BEGIN;
		SELECT pg_replication_origin_xact_setup('0/1', $time);
		$sql
		COMMIT;
		SELECT pg_replication_origin_session_reset()};
}

$hub->sql(
	q{SELECT pg_replication_origin_create('clock');
	INSERT INTO t SELECT n, 'seed' FROM generate_series(31, 38) n}
);
$star->settle;

# Whichever author wins ties, some row sets it against each of the others.
my $instant = $hub->sql('SELECT quote_literal(now())');
my %tied = (
	hub => [ [ 31, 32, 33, 36 ], 35 ],
	w1 => [ [ 31, 32, 34, 35 ], 37 ],
	w2 => [ [ 31, 33, 34, 37 ], 36 ]
);

sub tied_writes
{
	my ($name) = @_;
	my ($updated, $removed) = @{ $tied{$name} };
	return committed_at($instant, join '', insert(30, $name), remove($removed),
		map { update($_, $name) } @$updated);
}

$star->apart(map { [ $_, tied_writes($_->name) ] } $star->nodes);
$star->agree('SELECT id, v FROM t WHERE id >= 30 ORDER BY id',
	'equal timestamps end in equal rows');
$hub->returns(
	q{SELECT count(*) FROM t WHERE id BETWEEN 30 AND 34 AND v IN ('hub', 'w1', 'w2')},
	'5', 'each from one of the writers');

for my $lead ('500 ms', '2 s')
{
	$w1->sql(committed_at("now() + '$lead'", update(38, "$lead ahead")));
	$star->settle->all_return('SELECT v FROM t WHERE id = 38',
		"$lead ahead", "a write from a clock $lead ahead arrives");
	$w2->sql(update(38, 'in reply'));
	$star->settle->all_return('SELECT v FROM t WHERE id = 38',
		'in reply', 'and loses to one made after it was seen');
}

$w1->sql(committed_at(q{now() + '1 day'}, update(38, 'tomorrow')));
$hub->reports('w1_to_hub', 'retrying', qr/clock/, 'a clock far ahead is reported');
$hub->returns('SELECT v FROM t WHERE id = 38', 'in reply', 'and its write waits');

done_testing();
