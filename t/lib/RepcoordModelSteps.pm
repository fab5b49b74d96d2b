# The steps of the model test: how a seed chooses them, and what each does to the fleet and
# tells the model.
#
# A step is plain data, chosen with no look at the fleet, and is passed over if it does not
# apply when its turn comes.  So any part of a list of steps can be run too.
package RepcoordModelSteps;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use RepcoordModel;

our @EXPORT_OK = qw(choose_steps run_steps);

my ($rounds, $steps_in_round, $keys) = (2, 60, 6);
my @by_key = qw(routed settings split owned);
my @collected = qw(events kept monthly);
my @tables = sort keys %RepcoordModel::TABLES;

# The run in progress.  Its ids lie above $base, clear of what earlier runs have left.
my ($fleet, $model, $last_event, @excused);
my $base = 0;

# Name, weight, code, and the tables that it can take.
my @kinds = (
	[ upsert => 150, \&upsert, @by_key ],
	[ update => 100, \&update, @by_key ],
	[ delete => 60, \&delete_row, @by_key ],
	[ change_key => 50, \&change_key, @by_key ],
	[ truncate => 8, \&truncate_table, @by_key ],
	[ truncate_partition => 10, \&truncate_partition, qw(routed split owned) ],
	[ replace_partition => 8, \&replace_partition, qw(routed split owned monthly) ],
	[ change_filter => 6, \&change_filter, 'routed' ],
	[ move_tenant => 30, \&move_tenant, 'owned' ],
	[ misdirect => 15, \&misdirect, 'owned' ],
	[ add => 100, \&add, 'counts' ],
	[ update_beside_counter => 15, \&update, 'counts' ],
	[ delete_counter => 30, \&delete_row, 'counts' ],
	[ truncate_counters => 3, \&truncate_counters, 'counts' ],
	[ insert_event => 130, \&insert_event, @collected ],
	[ update_event => 160, \&update_event, @collected ],
	[ purge_event => 50, \&purge_event, @collected ],
	[ truncate_events => 10, \&truncate_events, @collected ],
	[ move_event => 4, \&move_event, 'monthly' ],
	[ change_operations => 2, \&change_operations, @collected ],
	[ repair => 4, \&repair, @collected ],
	[ pause => 25, \&pause ],
	[ resume => 25, \&resume ],
	[ catch_up => 10, \&catch_up ],
	[ gap => 10, \&gap ],
	[ leave => 4, \&leave ],
	[ come_back => 10, \&come_back ],
	[ new_worker => 2, \&new_worker ],
	[ kill_apply => 8, \&kill_apply ],
	[ crash => 1, sub { $fleet->crash } ]
);
my %code = (check => \&check, map { $_->[0] => $_->[2] } @kinds);

# Steps whose "name table" matches $without are left out, and the others stay as they are.
sub choose_steps
{
	my ($seed, $without) = @_;
	my @urn = map { ($_) x $_->[1] } @kinds;
	my @steps;

	srand $seed;
	for my $number (1 .. $rounds * $steps_in_round)
	{
		my ($name, undef, undef, @choices) = @{ $urn[ rand @urn ] };
		my %step = (name => $name, table => $choices[ rand @choices ] // '', value => $number);

		$step{$_} = int rand 720 for qw(node key choice);
		push @steps, \%step if !$without || "$name $step{table}" !~ $without;
		push @steps, { name => 'check' } if $number % $steps_in_round == 0;
	}
	return @steps;
}

# Dies at the first fault.  Otherwise it leaves the fleet as it found it, and returns the
# parked changes for whose keys the model was not asked.
sub run_steps
{
	my ($on, @steps) = @_;

	($fleet, $model, $last_event, @excused) = ($on, RepcoordModel->new, 0);
	$base += 1000;
	$fleet->forget_script;
	push @steps, { name => 'check' } if !@steps || $steps[-1]{name} ne 'check';
	$code{ $_->{name} }->($_) for @steps;

	move_home($_) for workers();
	$fleet->drop_worker($_) for splice @{ [ $fleet->nodes ] }, 3;
	$fleet->run(hub => $fleet->rule('routed'), map { "DELETE FROM $_" } @tables);
	$fleet->run($_, map { "DELETE FROM $_" } @collected) for workers();
	$fleet->catch_up;
	return @excused;
}

sub pick
{
	my ($number, @choices) = @_;
	return @choices ? $choices[ $number % @choices ] : undef;
}

sub workers
{
	return grep { $_ ne 'hub' } $fleet->nodes;
}

sub parse
{
	my ($line) = @_;
	my %row;

	@row{@RepcoordModel::COLUMNS} = split /\|/, $line;
	return \%row;
}

# The rows that the statements return; none if they lose a race.
sub write_rows
{
	my ($node, @statements) = @_;
	return map { parse($_) } @{ $fleet->attempt($node, @statements) // [] };
}

#
# Distributed and shared tables.  A key's id decides its partition.
#

sub writer
{
	my ($step) = @_;
	return pick($step->{node}, 'hub', ($model->home($step->{key} % 2)) x 2) if $step->{table} eq 'owned';
	return $step->{table} eq 'routed' ? 'hub' : pick($step->{node}, $fleet->nodes);
}

sub key
{
	my ($number) = @_;
	return ($base + $number % $keys, $number % 3);
}

# In a colocated table, an id also decides its tenant.
sub some_worker_id
{
	my ($step) = @_;
	return $step->{key} % 2 if $step->{table} eq 'owned';
	return $fleet->node_id(pick($step->{choice}, workers()));
}

sub upsert
{
	my ($step) = @_;
	my ($table, $value) = @$step{qw(table value)};
	my $values = join ', ', key($step->{key}), some_worker_id($step), $value, $value;

	$model->put($table, $_)
	  for write_rows(writer($step),
		"INSERT INTO $table VALUES ($values) ON CONFLICT ON CONSTRAINT ${table}_pkey DO UPDATE SET a = $value RETURNING *");
	return;
}

sub update
{
	my ($step) = @_;
	my ($table, $id) = ($step->{table}, key($step->{key}));
	my $set = pick($step->{value}, "b = $step->{value}", 'worker = ' . some_worker_id($step));

	$model->put($table, $_) for write_rows(writer($step), "UPDATE $table SET $set WHERE id = $id RETURNING *");
	return;
}

sub delete_row
{
	my ($step) = @_;
	my ($table, $id) = ($step->{table}, key($step->{key}));
	my ($row) = write_rows(writer($step), "DELETE FROM $table WHERE id = $id RETURNING *") or return;

	$model->remove_increments($id, $row->{a}) if $table eq 'counts';
	return $model->remove($table, $id);
}

sub change_key
{
	my ($step) = @_;
	my ($table, $old) = ($step->{table}, key($step->{key}));
	my ($id, $part) = key($step->{table} eq 'owned' ? 2 * $step->{choice} + $step->{key} % 2 : $step->{choice});
	my ($row) = write_rows(writer($step), "UPDATE $table SET id = $id, part = $part WHERE id = $old RETURNING *") or return;

	$model->remove($table, $old);
	return $model->put($table, $row);
}

sub truncate_table
{
	my ($step) = @_;

	$fleet->run(hub => "TRUNCATE $step->{table}");
	return $model->clear($step->{table});
}

sub truncate_partition
{
	my ($step) = @_;
	my $part = $step->{key} % 3;

	$fleet->run(hub => "TRUNCATE $step->{table}_$part");
	return $model->clear($step->{table}, $part);
}

# Drops the last partition, and attaches another.  No event is ever in it.
sub replace_partition
{
	my ($step) = @_;
	my ($table, $partition) = ($step->{table}, "$step->{table}_2");
	my $values = join ', ', key(pick($step->{key}, 2, 5)), some_worker_id($step), ($step->{value}) x 2;
	my @rows = $fleet->run(
		'hub',
		$step->{node} % 2 ? "ALTER TABLE $table DETACH PARTITION $partition" : (),
		"DROP TABLE $partition",
		"CREATE TABLE $partition (LIKE $table INCLUDING ALL)",
		$table eq 'monthly' ? () : "INSERT INTO $partition VALUES ($values) RETURNING *",
		"ALTER TABLE $table ATTACH PARTITION $partition FOR VALUES IN (2)"
	);

	return if $table eq 'monthly';
	$model->clear($table, 2);
	return $model->put($table, parse(@rows));
}

sub change_filter
{
	my ($step) = @_;
	my $divisor = pick($step->{choice}, 1, 2, 3);

	$fleet->run(hub => $fleet->rule('routed', "row_filter => 'a % $divisor = 0'"));
	return $model->set_filter($divisor);
}

#
# Tenants
#

# The streams run again first, but what they have missed is still on its way.
sub move_tenant
{
	my ($step) = @_;
	my ($tenant, $node) = ($step->{key} % 2, pick($step->{node}, $fleet->members));

	$fleet->resume($_) for $fleet->members;
	$fleet->move_tenant($tenant, $node);
	return $model->place($tenant, $node);
}

sub move_home
{
	my ($node) = @_;

	for my $tenant (grep { $model->home($_) eq $node } 0, 1)
	{
		$fleet->move_tenant($tenant, 'hub');
		$model->place($tenant, 'hub');
	}
	return;
}

sub misdirect
{
	my ($step) = @_;
	my $tenant = $step->{key} % 2;
	my $node = pick($step->{node}, grep { $_ ne 'hub' && $_ ne $model->home($tenant) } $fleet->members) // return;

	$fleet->is_misdirected($node, "INSERT INTO owned VALUES (-1, 0, $tenant, 0, 0)") or die "$node has not refused tenant $tenant\n";
	return;
}

#
# Counters
#

sub add
{
	my ($step) = @_;
	my ($node, $id, $part) = (writer($step), key($step->{key}));
	my $amount = $model->next_increment($id) // return;
	my ($row) = write_rows($node, "UPDATE counts SET a = a + $amount WHERE id = $id RETURNING *");

	if (!$row)
	{
		($row) = write_rows($node, "INSERT INTO counts VALUES ($id, $part, 0, $amount, $step->{value}) RETURNING *") or return;
		$model->remove_hidden_increments($node, $id);
	}
	$model->increment($node, $id);
	return $model->put(counts => $row);
}

# Returns the rows that were there.
sub truncate_rows
{
	my ($node, $table) = @_;
	return map { parse($_) } $fleet->run($node, "LOCK $table", "TABLE $table", "TRUNCATE $table");
}

sub truncate_counters
{
	return $model->truncate_counters({ map { $_->{id} => $_->{a} } truncate_rows(hub => 'counts') });
}

#
# Collected tables
#

sub insert_event
{
	my ($step) = @_;
	my ($table, $node) = ($step->{table}, pick($step->{node}, workers()));
	my $values = join ', ', $base + ++$last_event, $step->{key} % 2, $fleet->node_id($node), ($step->{value}) x 2;

	$model->insert_event($table, $node, $_) for write_rows($node, "INSERT INTO $table VALUES ($values) RETURNING *");
	return;
}

# A side, the node on that side, and the id of an event that it may hold.
sub some_event
{
	my ($step) = @_;
	my $side = pick($step->{node}, qw(hub worker));
	my $event = pick($step->{key}, $model->events($step->{table}, $side)) or return;

	return ($side, $side eq 'hub' ? 'hub' : $event->[1], $event->[0]);
}

sub update_event
{
	my ($step) = @_;
	my ($table, $value, $column) = (@$step{qw(table value)}, pick($step->{choice}, qw(a b)));
	my ($side, $node, $id) = some_event($step) or return;

	$model->update_event($table, $side, $id, $column, $value)
	  if write_rows($node, "UPDATE $table SET $column = $value WHERE id = $id RETURNING *");
	return;
}

sub purge_event
{
	my ($step) = @_;
	my ($side, $node, $id) = some_event($step) or return;

	$model->purge_events($step->{table}, $side, $id) if write_rows($node, "DELETE FROM $step->{table} WHERE id = $id RETURNING *");
	return;
}

sub truncate_events
{
	my ($step) = @_;
	my ($table, $node) = ($step->{table}, pick($step->{node}, $fleet->nodes));
	my $target = $table eq 'monthly' ? pick($step->{key}, qw(monthly monthly_0 monthly_1)) : $table;

	return if !$fleet->attempt($node, "SELECT FROM $target LIMIT 0");
	return $model->purge_events($table, $node eq 'hub' ? 'hub' : 'worker', map { $_->{id} } truncate_rows($node, $target));
}

# A new key that falls into a gap could not be told from a purge and an insert, so this is staged.
sub move_event
{
	my ($step) = @_;
	my ($id, $node) = @{ pick($step->{key}, $model->events(monthly => qw(hub worker))) // return };

	return if !$fleet->is_member($node);
	catch_up();
	my ($row) = write_rows($node, "UPDATE monthly SET part = 1 - part WHERE id = $id RETURNING *") or return;
	$model->update_event(monthly => 'worker', $id, part => $row->{part});
	return catch_up();
}

# Nothing is written while the rule leaves out updates.
sub change_operations
{
	my ($step) = @_;

	for my $operations ('{insert}', '{insert,update}')
	{
		catch_up();
		$fleet->run(hub => $fleet->rule($step->{table}, "operations => '$operations'"));
	}
	return catch_up();
}

# It has nothing to mend.
sub repair
{
	my ($step) = @_;

	catch_up();
	drop_parked();
	$fleet->run(hub => "SELECT repcoord.repair('$step->{table}')") if $fleet->members > 1;
	return;
}

#
# Streams and workers
#

sub catch_up
{
	$fleet->catch_up;
	return $model->caught_up($fleet->members);
}

# A worker that has just been added may have no stream to name yet.
sub some_member
{
	my ($step) = @_;

	catch_up() if $fleet->has_joiners;
	return pick($step->{node}, $fleet->members);
}

sub pause
{
	my ($step) = @_;
	return $fleet->pause(some_member($step));
}

sub resume
{
	my ($step) = @_;
	return $fleet->resume(pick($step->{node}, $fleet->members));
}

sub gap
{
	my ($step) = @_;
	my $source = some_member($step);

	$fleet->drop_slots($source);
	return $model->interrupt($source eq 'hub' ? workers() : $source);
}

sub leave
{
	my ($step) = @_;
	my $node = pick($step->{node}, workers());

	return if !$fleet->is_member($node);
	catch_up();
	drop_parked();
	move_home($node);
	$fleet->remove_worker($node);
	return $model->interrupt($node);
}

sub come_back
{
	$fleet->add_worker($_) for grep { !$fleet->is_member($_) } workers();
	return;
}

sub new_worker
{
	return if workers() > 2;
	return $model->interrupt($fleet->add_new_worker);
}

sub kill_apply
{
	my ($step) = @_;

	return $fleet->run(
		pick($step->{node}, $fleet->members),
		q{SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
		WHERE backend_type IN ('repcoord apply', 'repcoord copy', 'repcoord pool', 'repcoord dispatcher') AND datname = current_database()}
	);
}

#
# The end of a round
#

sub drop_parked
{
	my $parked = q{FROM repcoord.conflicts WHERE resolution = 'parked' ORDER BY id};

	for my $node ($fleet->members)
	{
		my @lines = $fleet->query($node, qq{SELECT table_name, key->>'id', kind, translate(error, E'\\n', ' ') $parked});

		for my $line (@lines)
		{
			my ($table, $id) = $line =~ /^(?:public\.)?(\w+)\|(\d+)\|/ or die "on $node, this is parked: $line\n";
			push @excused, "on $node: $line" if $model->excuse_parked($table, $id);
		}
		$fleet->run($node, "SELECT repcoord.resolve_conflict(id, 'keep_local') FROM (SELECT id $parked LIMIT 1) oldest")
		  while $fleet->query($node, "SELECT 1 $parked");
	}
	return;
}

sub check
{
	my (@faults, @problems);

	come_back();
	catch_up();
	drop_parked();
	for my $table (@tables)
	{
		my %rows = map {
			$_ => [ map { parse($_) } $fleet->query($_, "TABLE $table") ]
		} $fleet->nodes;

		push @faults, $model->differences($table, $_, $fleet->node_id($_), @rows{ $_, 'hub' }) for $fleet->nodes;
	}
	die join("\n", @faults), "\n" if @faults;

	RepcoordTest::poll(
		sub {
			@problems = $fleet->query(hub => q{SELECT check_name, object, problem FROM repcoord.health()
				WHERE check_name NOT IN ('parked_rows', 'drift_conflicts')});
			return !@problems;
		}
	) or die join("\n", 'health() reports:', @problems), "\n";
	return $fleet->comment('every node is right');
}

1;
