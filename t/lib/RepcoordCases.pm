# Test files that are lists of cases.  Each case starts from an empty
# server, so one that dies or leaves a stream stuck hides no other.
#
# The functions act on the nodes of the running case.  REPCOORD_CASES takes a
# regular expression, and runs only the cases whose names match.  REPCOORD_REPEAT
# runs each that many times, to bring out a race.
package RepcoordCases;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use File::Path qw(rmtree);
use PostgreSQL::Test::Utils qw(system_or_bail);
use RepcoordTest qw(start_server new_database literal);
use Test::More;

our @EXPORT_OK = qw(
  scenario fleet pair mesh spare_database
  settle apart gap gap_in away separations open_session hold_copies await_purge
  parked settle_parked all_return all_agree nothing_parked
);
our %EXPORT_TAGS = (all => \@EXPORT_OK);

my ($server, @nodes, @sync_order, @sessions);

# Putting the files back is quicker than initdb, and needs nothing of a case that is stuck.
sub _fresh_server
{
	if (!$server)
	{
		$server = start_server('cases', conf => qq{repcoord.purge_interval = '1s'\nmax_prepared_transactions = 2});
		new_database($server, 'blank')->sql('CREATE EXTENSION repcoord');
		$server->safe_psql('postgres', 'ALTER DATABASE blank ALLOW_CONNECTIONS false');
		$server->stop;
		system_or_bail('cp', '-a', $server->data_dir, $server->backup_dir . '/fresh');
	}
	rmtree($server->data_dir);
	system_or_bail('cp', '-a', $server->backup_dir . '/fresh', $server->data_dir);
	$server->start;
	return;
}

sub scenario
{
	my ($name, $code) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return if $name !~ ($ENV{REPCOORD_CASES} || qr/^/);
	_run_case($name, $code) for 1 .. $ENV{REPCOORD_REPEAT} || 1;
	return;
}

sub _run_case
{
	my ($name, $code) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	_fresh_server();
	subtest $name => sub {
		eval { $code->(); 1 } or fail("$name: it runs to its end") or diag $@;
	};
	$server->stop('immediate');
	for my $session (splice @sessions)
	{
		eval { $session->quit; 1 } or note $@;
	}
	@nodes = @sync_order = ();
	return;
}

#
# Nodes
#

# A database with no tables, which takes part in the case from here on.
sub spare_database
{
	my ($name, $elsewhere) = @_;

	push @nodes, $elsewhere ? new_database($elsewhere, $name) : new_database($server, $name, 'TEMPLATE blank STRATEGY file_copy');
	return $nodes[-1];
}

sub _node
{
	my ($name) = @_;
	my $node = spare_database($name);

	$node->sql(sprintf 'SELECT repcoord.create_node(%s, %s)', literal($name), literal($node->dsn));
	return $node;
}

# Returns a hub that has run $schema, and its workers, whose ids count from 1.
sub fleet
{
	my ($workers, $schema) = @_;
	my $hub = _node('hub');

	@sync_order = ($hub);
	$hub->sql($schema);
	$hub->sql('SELECT ' . spare_database("w$_")->add_worker_call) for 1 .. $workers;
	settle();
	return @nodes;
}

# Returns a source that has run $schema, and a subscriber to its set "main".
# Without a subscription if $target_schema is given.
sub pair
{
	my ($schema, $target_schema) = @_;
	my ($source, $target) = map { _node($_) } qw(source target);

	@sync_order = ($target);
	$source->sql($schema);
	if   (defined $target_schema) { $target->sql($target_schema) }
	else                          { $target->subscribe($source, 'main')->sync }
	return @nodes;
}

# Adds that many nodes to a mesh in which all write table "t", and returns the new ones.
# $arguments go to subscribe().  It does not wait for the streams.
sub mesh
{
	my ($count, $schema, $arguments) = @_;
	my $old = @nodes;

	for my $number ($old + 1 .. $old + $count)
	{
		my $node = _node("n$number");

		$node->sql(
			qq{$schema; SELECT repcoord.set_conflict_policy('t', 'last_update_wins');
			SELECT repcoord.publish('main', 't')}
		);
		for my $peer (@nodes[ 0 .. $#nodes - 1 ])
		{
			$_->[0]->sql(
				sprintf q{SELECT repcoord.subscribe('from_%s', %s, '{main}'%s)},
				$_->[1]->name, literal($_->[1]->dsn), $arguments ? ", $arguments" : ''
			) for [ $node, $peer ], [ $peer, $node ];
		}
	}
	@sync_order = (@nodes, @nodes);
	return @nodes[ $old .. $#nodes ];
}

#
# Staging.  Each write is [node, SQL] or code, and they run in turn.
#

sub _run
{
	my (@writes) = @_;
	ref $_ eq 'CODE' ? $_->() : $_->[0]->sql($_->[1]) for @writes;
	return;
}

sub settle
{
	$_->sync for @sync_order;
	return;
}

# The writes are made while no node hears from another.
sub apart
{
	my (@writes) = @_;

	$_->sql('SELECT repcoord.pause()') for @nodes;
	_run(@writes);
	$_->sql('SELECT repcoord.resume()') for @nodes;
	return settle();
}

# The writes are made apart, and the streams from @$sources lose them with their slots.
# It does not wait for the streams.
sub gap_in
{
	my ($sources, @writes) = @_;

	$_->sql('SELECT repcoord.pause()') for @nodes;
	_run(@writes);
	$_->sql(RepcoordTest::drop_slots_statement()) for @$sources;
	$_->sql('SELECT repcoord.rejoin(), repcoord.resume()') for @nodes;
	return;
}

# Every stream loses the writes.
sub gap
{
	my (@writes) = @_;

	gap_in([@nodes], @writes);
	return settle();
}

# The writes are made while the worker is removed from the fleet.
sub away
{
	my ($worker, @writes) = @_;
	my ($hub, $name) = ($nodes[0], literal($worker->name));
	my $id = $hub->sql("SELECT node_id FROM repcoord.nodes WHERE name = $name");

	$hub->sql("SELECT repcoord.remove_worker($name)");
	settle();
	$worker->wait_until('count(*) = 0 FROM repcoord.status');
	_run(@writes);
	$hub->sql('SELECT ' . $worker->add_worker_call($id));
	return settle();
}

# By name, ways in which a worker and the others do not hear of each other's writes.  Each takes what away() does.
sub separations
{
	return (
		apart => sub { shift; apart(@_) },
		'in a gap' => sub { shift; gap(@_) },
		'while a worker is away' => \&away
	);
}

# A session that ends with the case, at the latest.
sub open_session
{
	my ($node, $sql) = @_;

	push @sessions, $node->session;
	$sessions[-1]->query_safe($sql);
	return $sessions[-1];
}

# No copy can take its snapshot until the writes are made.
sub hold_copies
{
	my ($source, @writes) = @_;
	my $session = open_session($source, 'BEGIN; SELECT txid_current()');

	_run(@writes);
	$session->query_safe('COMMIT');
	return settle();
}

# Waits until a purge that began after this call has run on the node, which shows in the
# loss of its settled conflicts.  There must be one.
sub await_purge
{
	my ($node) = @_;
	my $settled = q{FROM repcoord.conflicts WHERE resolution <> 'parked'};

	$node->sql("SELECT count(*) $settled") or die 'no conflict to purge on ' . $node->name;
	$node->sql('ALTER SYSTEM SET repcoord.conflict_retention = 0; SELECT pg_reload_conf()');
	my $purged = eval { $node->wait_until("count(*) = 0 $settled"); 1 };
	$node->sql('ALTER SYSTEM RESET repcoord.conflict_retention; SELECT pg_reload_conf()');
	die $@ if !$purged;
	return;
}

#
# Parked changes
#

# As "table|kind, ...", in the order of their arrival.
sub parked
{
	my ($node) = @_;
	return $node->rows(
		q{SELECT regexp_replace(table_name::text, '^public\.', ''), kind
		FROM repcoord.conflicts WHERE resolution = 'parked' ORDER BY id}
	);
}

# Settles the node's oldest parked change, with those behind it.  Returns their number.
sub settle_parked
{
	my ($node, $action) = @_;
	my $settled = $node->sql(
		qq{SELECT repcoord.resolve_conflict(id, '$action')
		FROM (SELECT id FROM repcoord.conflicts WHERE resolution = 'parked' ORDER BY id LIMIT 1) oldest}
	);

	settle();
	return $settled || 0;
}

#
# Assertions
#

sub all_return
{
	my ($query, $expected, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my @got = map { $_->rows($query) } @nodes;

	return ok(!(grep { $_ ne $expected } @got), $name)
	  || diag join "\n", "expected: $expected", map { $nodes[$_]->name . ": $got[$_]" } 0 .. $#nodes;
}

sub all_agree
{
	my ($query, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return all_return($query, $nodes[0]->rows($query), $name);
}

sub nothing_parked
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return all_return(q{SELECT table_name, kind, key, error FROM repcoord.conflicts WHERE resolution = 'parked'},
		'', 'nothing is parked');
}

1;
