# What each node of a fleet must hold, worked out from the writes alone.
#
# The model runs no SQL.  It is told of each write that took effect, in the order of their
# commits, with the row that the statement returned.  Where the right result depends on what
# was still on its way, it keeps every answer that is right, and accepts no other.
#
#   distributed, shared   The last write of a key stands.  Rows are "id|part|worker|a|b".
#   colocated             Likewise, and "worker" is the tenant, whose node the model keeps.
#   counted               Likewise, but "a" is a counter.  Each increment of a key is another
#                         power of four, so a sum tells which it contains, and if one is doubled.
#   collected             The hub and one worker each hold a row, and hear of each other's updates.
package RepcoordModel;

use strict;
use warnings FATAL => 'all';

use List::Util qw(any sum0);

our %TABLES = (
	routed => { kind => 'distributed', partitioned => 1 },
	settings => { kind => 'shared' },
	split => { kind => 'shared', partitioned => 1 },
	owned => { kind => 'colocated', partitioned => 1 },
	counts => { kind => 'counted' },
	events => { kind => 'collected', write_back => 1 },
	kept => { kind => 'collected' },
	monthly => { kind => 'collected', write_back => 1, partitioned => 1, node_column => 1 }
);
our @COLUMNS = qw(id part worker a b);

sub new
{
	my ($class) = @_;
	return bless { rows => { map { $_ => {} } keys %TABLES }, increments => {}, lossy => {}, excused => {} }, $class;
}

#
# Distributed and shared tables
#

sub put
{
	my ($self, $table, $row) = @_;
	$self->{rows}{$table}{ $row->{id} } = $row;
	return;
}

sub remove
{
	my ($self, $table, @ids) = @_;
	delete @{ $self->{rows}{$table} }{@ids};
	return;
}

# A truncate or a drop: of one partition, or of all.
sub clear
{
	my ($self, $table, $part) = @_;
	return $self->remove($table,
		map { $_->{id} } grep { !defined $part || $_->{part} == $part } values %{ $self->{rows}{$table} });
}

# Workers get only the rows whose "a" is a multiple of this.
sub set_filter
{
	my ($self, $divisor) = @_;
	$self->{divisor} = $divisor;
	return;
}

sub place
{
	my ($self, $tenant, $node) = @_;
	$self->{homes}{$tenant} = $node;
	return;
}

sub home
{
	my ($self, $tenant) = @_;
	return $self->{homes}{$tenant} // 'hub';
}

#
# Counters.  An increment's fate is "counts", "removed" or "either".
#

sub _increments
{
	my ($self, $id) = @_;
	return @{ $self->{increments}{$id} //= [] };
}

# Undefined once a bigint has no room.
sub next_increment
{
	my ($self, $id) = @_;
	my $count = $self->_increments($id);
	return $count < 31 ? 1 << 2 * $count : undef;
}

sub increment
{
	my ($self, $node, $id) = @_;
	my $amount = $self->next_increment($id);

	push @{ $self->{increments}{$id} }, { amount => $amount, fate => 'counts', seen => { $node => 1 } };
	return;
}

# A delete removes the increments that were in its row.
sub remove_increments
{
	my ($self, $id, $sum) = @_;

	for my $increment ($self->_increments($id))
	{
		$increment->{fate} = 'removed' if $increment->{amount} & $sum;
		$increment->{overtaken} = 1;
	}
	return;
}

# A node that has no row may still have seen increments, if a later delete hides them.
# Its insert removes those.  No statement can tell whether one has arrived.
sub remove_hidden_increments
{
	my ($self, $node, $id) = @_;

	for my $increment (grep { $_->{overtaken} && $_->{fate} ne 'removed' } $self->_increments($id))
	{
		$increment->{fate} = $increment->{seen}{$node} ? 'removed' : 'either';
	}
	return;
}

# %$held is the hub's counters by id.
sub truncate_counters
{
	my ($self, $held) = @_;

	for my $id (keys %{ $self->{increments} })
	{
		$self->remove_hidden_increments('hub', $id) if !exists $held->{$id};
		$self->remove_increments($id, $held->{$id} // 0);
	}
	return $self->clear('counts');
}

sub _sum
{
	my ($self, $id, $fate) = @_;
	return sum0 map { $_->{amount} } grep { $_->{fate} eq $fate } $self->_increments($id);
}

#
# Collected tables.  Each side has, for each column, the values that it may show.  The last is
# the newest, and the others are right only if a gap has swallowed writes whose row is purged.
#

sub insert_event
{
	my ($self, $table, $node, $row) = @_;

	$self->{rows}{$table}{ $row->{id} } = {
		node => $node,
		map {
			$_ => { holds => 1, values => { map { $_ => [ $row->{$_} ] } @COLUMNS } }
		} qw(hub worker)
	};
	return;
}

# The ids and workers of the events that any side holds, or that all do.
sub events
{
	my ($self, $table, @sides) = @_;
	my $rows = $self->{rows}{$table};

	return map { [ $_, $rows->{$_}{node} ] } grep {
		my $row = $rows->{$_};
		!any { !$row->{$_}{holds} } @sides
	} sort { $a <=> $b } keys %$rows;
}

sub update_event
{
	my ($self, $table, $side, $id, $column, $value) = @_;
	my $row = $self->{rows}{$table}{$id};

	$row->{$side}{values}{$column} = [$value];
	if ($side eq 'worker')
	{
		push @{ $row->{hub}{values}{$column} }, $value;
		$row->{updated} = 1;
		return;
	}
	push @{ $row->{worker}{values}{$column} }, $value if $TABLES{$table}{write_back};
	$row->{arrived} = 1;
	return;
}

sub purge_events
{
	my ($self, $table, $side, @ids) = @_;

	# An id that nobody wrote is left for the comparison to find.
	$_->{$side}{holds} = 0 for grep { defined } @{ $self->{rows}{$table} }{@ids};
	return;
}

#
# The streams
#

# Until they next catch up, the streams to and from these workers can miss changes.
sub interrupt
{
	my ($self, @workers) = @_;
	$self->{lossy}{$_} = 1 for @workers;
	return;
}

# These nodes have each had all of the others' changes.
sub caught_up
{
	my ($self, @nodes) = @_;
	my %member = map { $_ => 1 } @nodes;

	for my $seen (map { $_->{seen} } map { @$_ } values %{ $self->{increments} })
	{
		@$seen{@nodes} = (1) x @nodes if any { $seen->{$_} } @nodes;
	}
	for my $row (map { values %{ $self->{rows}{$_} } } grep { $TABLES{$_}{kind} eq 'collected' } keys %TABLES)
	{
		next if !$member{ $row->{node} };
		for my $sides ([qw(hub worker)], [qw(worker hub)])
		{
			my ($reader, $writer) = @$row{@$sides};

			next if $reader->{in_doubt} ||= $self->{lossy}{ $row->{node} } && !$writer->{holds};
			splice @$_, 0, -1 for values %{ $reader->{values} };
			$row->{arrived} = 1 if $sides->[0] eq 'hub';
		}
	}
	delete @{ $self->{lossy} }{@nodes};
	return;
}

# A worker's update of a row that the hub has deleted is rightly parked, and changes nothing.
# After any other parked change, the model cannot speak for its key.  Returns whether it was such.
sub excuse_parked
{
	my ($self, $table, $id) = @_;
	my $row = $self->{rows}{$table}{$id};

	return 0 if $TABLES{$table}{kind} eq 'collected' && $row && $row->{updated} && !$row->{hub}{holds};
	return !$self->{excused}{$table}{$id}++;
}

#
# Comparing
#

# By id: the values that each column may have, and whether the row may be absent.
sub _expected
{
	my ($self, $table, $node, $node_id) = @_;
	my ($kind, $rows) = ($TABLES{$table}{kind}, $self->{rows}{$table});
	my %expected;

	for my $id (keys %$rows)
	{
		my $row = $rows->{$id};

		if ($kind eq 'collected')
		{
			my $side = $node eq 'hub' ? $row->{hub} : $node eq $row->{node} ? $row->{worker} : {};
			$expected{$id} = { %{ $side->{values} }, optional => $node eq 'hub' && !$row->{arrived} } if $side->{holds};
		}
		elsif ($kind eq 'colocated' && $node ne 'hub' && $node ne $self->home($row->{worker}))
		{
			next;
		}
		elsif ($kind ne 'distributed' || $node eq 'hub' || ($row->{worker} == $node_id && $row->{a} % ($self->{divisor} // 1) == 0))
		{
			$expected{$id} = { map { $_ => [ $row->{$_} ] } @COLUMNS };
		}
	}
	return \%expected;
}

# The hub's sum decides the increments that could have gone either way, for every node.
sub _expect_counters
{
	my ($self, $expected, $hub_rows) = @_;
	my %sums = map { $_->{id} => $_->{a} } @$hub_rows;

	$expected->{$_}{a} = [ $self->_sum($_, 'counts') + ($self->_sum($_, 'either') & ($sums{$_} // 0)) ] for keys %$expected;
	return;
}

sub _fits
{
	my ($row, $expected) = @_;

	for my $column (@COLUMNS)
	{
		return 0 if !any { $_ eq $row->{$column} } @{ $expected->{$column} };
	}
	return 1;
}

# Returns a line for each key on which the node is wrong.
sub differences
{
	my ($self, $table, $node, $node_id, $rows, $hub_rows) = @_;
	my $expected = $self->_expected($table, $node, $node_id);
	my (%found, @lines);

	$self->_expect_counters($expected, $hub_rows) if $TABLES{$table}{kind} eq 'counted';
	$found{$_} = [] for keys %$expected;
	push @{ $found{ $_->{id} } }, $_ for @$rows;

	for my $id (sort { $a <=> $b } grep { !$self->{excused}{$table}{$_} } keys %found)
	{
		my ($right, @have) = ($expected->{$id}, @{ $found{$id} });

		next if $right && (@have ? @have == 1 && _fits($have[0], $right) : $right->{optional});
		push @lines, sprintf '%s on %s has %s, and should have %s', $table, $node,
		  join(' and ', map { join '|', @$_{@COLUMNS} } @have) || "no row $id",
		  $right ? join('|', map { join ' or ', @$_ } @$right{@COLUMNS}) : 'none';
	}
	return @lines;
}

1;
