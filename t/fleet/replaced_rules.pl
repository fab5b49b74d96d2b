# A second call of distribute, collect or share replaces the table's rule in a running fleet.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node);
use Test::More;

my $server = start_server('fleet');
my $hub = new_node($server, 'hub');
my @kinds = qw(distribute collect share);
my @tables = map { my $from = $_; map { "${from}_$_" } grep { $_ ne $from } @kinds } @kinds;

sub each_table
{
	my ($node, $sql, $pattern) = @_;
	return $node->sql(join ';', map { $sql =~ s/@/$_/gr } grep { /$pattern/ } @tables);
}

each_table($hub, q{CREATE TABLE @ (id serial PRIMARY KEY, v text); INSERT INTO @ (v) VALUES ('h1')}, '.');
each_table($hub, "SELECT repcoord.$_('\@')", "^${_}_") for @kinds;
$hub->sql(
	q{CREATE TABLE routed (id int PRIMARY KEY, first int, second text, secret text) PARTITION BY RANGE (id);
	CREATE TABLE routed_all PARTITION OF routed DEFAULT;
	INSERT INTO routed VALUES (1, 1, 'b', 'x'), (2, 2, 'a', 'y');
	SELECT repcoord.distribute('routed', route_by => 'first', exclude_columns => '{secret}');
	CREATE TABLE named (id serial, node text, PRIMARY KEY (id, node)) PARTITION BY LIST (node);
	SELECT repcoord.collect('named', 'node');
	CREATE SEQUENCE loose;
	SELECT repcoord.manage_sequence('loose', range_size => 500);
	CREATE TABLE numbered (a serial PRIMARY KEY, b bigint GENERATED ALWAYS AS IDENTITY,
		c text DEFAULT 'n' || nextval('loose'), k int UNIQUE);
	SELECT repcoord.share('numbered')}
);
my ($one, $two) = map { $hub->new_worker($server, $_) } qw(a b);
my @nodes = ($hub, $one, $two);
$hub->sync;

# Each direction becomes each other.
each_table($_, q{INSERT INTO @ (v) VALUES (current_database() || 1)}, '^(collect|share)_') for $one, $two;
$hub->sync;
each_table($hub, "SELECT repcoord.$_('\@')", "_$_\$") for @kinds;
$hub->sync;
each_table($_, q{INSERT INTO @ (v) VALUES (current_database() || 2)}, '_(collect|share)$') for $one, $two;
each_table($hub, q{INSERT INTO @ (v) VALUES ('h2')}, '.');
$hub->sync;

# What the hub has, and what the first worker has.
my %expected = (
	distribute_collect => [ 'a2 b2 h1 h2', 'a2 h1' ],
	distribute_share => [ ('a2 b2 h1 h2') x 2 ],
	collect_distribute => [ ('a1 b1 h1 h2') x 2 ],
	collect_share => [ ('a1 a2 b1 b2 h1 h2') x 2 ],
	share_distribute => [ ('a1 b1 h1 h2') x 2 ],
	share_collect => [ 'a1 a2 b1 b2 h1 h2', 'a1 a2 b1 h1' ]
);
for my $table (@tables)
{
	is_deeply([ map { $_->sql("SELECT string_agg(v, ' ' ORDER BY v) FROM $table") } $hub, $one ],
		$expected{$table}, "$table: the old rows stay, and new ones go the new way");
}
$one->refuses("DELETE FROM ${_}_distribute", [qr/read-only/], "${_}_distribute: a worker may no longer write")
  for qw(collect share);
$one->accepts("TRUNCATE ${_}_collect", "${_}_collect: a worker may purge") for qw(distribute share);
$one->refuses("TRUNCATE ${_}_share", [qr/shared/], "${_}_share: a worker may not") for qw(distribute collect);
$hub->sync->returns('SELECT sum(parked) FROM repcoord.status', '0', 'nothing is parked');

each_table($hub, 'ALTER TABLE @ ADD n int DEFAULT 7', '.');
$hub->sync;
$one->accepts("SELECT n FROM $_", "$_: a migration is followed") for @tables;

# A worker's row that has not arrived when the hub takes the table over, or gives it up
$hub->sql(q{SELECT repcoord.pause('a_to_hub')});
$hub->wait_until(q{state = 'paused' FROM repcoord.status WHERE subscription = 'a_to_hub'});
each_table($one, q{INSERT INTO @ (v) VALUES ('late')}, '^distribute_|^share_collect');
$hub->sql(q{SELECT repcoord.unmanage('share_collect')});
each_table($hub, q{SELECT repcoord.distribute('@')}, '^distribute_');
$hub->accepts('ALTER TABLE distribute_collect ADD m int', 'a column can be added meanwhile');
$hub->sql('ALTER TABLE distribute_collect ALTER n TYPE bigint USING n * 100; SELECT repcoord.resume()');
$hub->sync->sync->returns(q{SELECT n FROM distribute_collect WHERE v = 'late'}, '700', 'a USING reaches such a row');
for my $table (qw(distribute_collect distribute_share))
{
	$hub->returns("SELECT count(*) FROM $table WHERE v = 'late'", '1', "$table: a row in flight is not lost");
	$_->same_rows($hub, $table, 'and is on ' . $_->name) for $one, $two;
}
$hub->returns(q{SELECT count(*) FROM share_collect WHERE v = 'late'}, '1', 'nor is one when the table leaves the fleet');

# The same direction, with other arguments
$one->refuses('DELETE FROM routed_all', [qr/read-only/], 'a partition is read-only too');
$hub->sql(q{SELECT repcoord.distribute('routed', route_by => 'second', exclude_columns => '{first}')});
$hub->sync;
$one->returns('TABLE routed', '2|a|y', 'another route and other columns replace the first');

$one->returns('INSERT INTO named DEFAULT VALUES RETURNING node', 'a', "a text node column defaults to the worker's name");
$one->refuses(q{INSERT INTO named (node) VALUES ('b')}, [qr/repcoord_own_rows/], 'and takes no other');
$hub->sync->returns('SELECT tableoid::regclass FROM named', 'named_a', 'the hub has a partition for that name');
$hub->sql(q{SELECT repcoord.collect('named', 'node', '{insert,delete}')});
$hub->sync;
$one->sql('DELETE FROM named');
$hub->sync->returns('TABLE named', '', 'other operations replace the first');

# A shared table's sequences, and the conflicts that no clock can settle
$_->sql('INSERT INTO numbered DEFAULT VALUES') for @nodes;
$hub->sync;
$two->returns('SELECT count(DISTINCT a), count(DISTINCT b), count(DISTINCT c) FROM numbered',
	'3|3|3', 'share manages the sequences of serial and identity columns, and of defaults');
$hub->returns(q{SELECT DISTINCT high - low + 1 FROM repcoord.id_ranges WHERE sequence_name = 'public.loose'},
	'500', 'one that was managed before keeps its settings');

$hub->sql(q{SELECT repcoord.pause('a_to_hub')});
$hub->wait_until(q{state = 'paused' FROM repcoord.status WHERE subscription = 'a_to_hub'});
$one->sql(q{SELECT repcoord.pause()});
$hub->sql('INSERT INTO numbered (a, k) VALUES (-1, 1), (-2, 2), (-3, 3); SET repcoord.replicate_ddl = off;
	ALTER TABLE numbered ADD CHECK (k <> 9)');
$one->sql('UPDATE numbered SET k = 1 WHERE a = (SELECT max(a) FROM numbered);
	INSERT INTO numbered (a, k) VALUES (-2, 3), (-9, 9)');
$hub->sql('SELECT repcoord.resume()');
$hub->eventually_returns(
	q{SELECT kind FROM repcoord.conflicts WHERE resolution = 'parked' ORDER BY id},
	'update_exists, multiple_unique_conflicts, apply_error',
	'last_update_wins parks a taken key, two keys and a refused row'
);

done_testing();
