# The fleet that the model is compared with: one server, a psql for each node that stays
# open, and a script of all that they have run.
package RepcoordModelFleet;

use strict;
use warnings FATAL => 'all';

use IPC::Open2;
use List::Util qw(any);
use RepcoordModel;
use RepcoordTest qw(start_server crash_and_restart literal);

my $patience = $ENV{PG_TEST_TIMEOUT_DEFAULT} || 180;
my $servers = 0;

sub new
{
	my ($class) = @_;
	my $server = start_server(
		'model_' . ++$servers,
		conf => join "\n",
		q{deadlock_timeout = '50ms'}, q{repcoord.purge_interval = '700ms'}, 'log_statement = none'
	);
	my $self = bless { server => $server, ids => { hub => 0 }, last_id => 0, script => [] }, $class;

	$self->run(postgres => 'CREATE DATABASE hub');
	$self->run(hub => 'CREATE EXTENSION repcoord', sprintf q{SELECT repcoord.create_node('hub', %s)}, $self->_dsn('hub'));
	$self->run(hub => 'CREATE TABLE tenants (id int PRIMARY KEY)', 'INSERT INTO tenants VALUES (0), (1)', q{SELECT repcoord.set_tenants('tenants')});
	$self->_create_table($_) for sort keys %RepcoordModel::TABLES;
	$self->add_new_worker for 1, 2;
	$self->catch_up;
	$self->{set_up} = [ splice @{ $self->{script} } ];
	return $self;
}

sub _dsn
{
	my ($self, $node) = @_;
	return literal($self->{server}->connstr . " dbname=$node");
}

sub _create_table
{
	my ($self, $table) = @_;
	my %is = %{ $RepcoordModel::TABLES{$table} };
	my $create = "CREATE TABLE $table (id int, part int NOT NULL, worker int NOT NULL, a bigint NOT NULL, b int NOT NULL";

	return $self->run(
		'hub',
		$is{partitioned}
		? ("$create, PRIMARY KEY (id, part)) PARTITION BY LIST (part)",
			map { "CREATE TABLE ${table}_$_ PARTITION OF $table FOR VALUES IN ($_)" } 0 .. 2)
		: "$create, PRIMARY KEY (id))",
		$is{kind} eq 'counted' ? "SELECT repcoord.set_counter_column('$table', 'a')" : (),
		$self->rule($table)
	);
}

# The call that gives a table its rule, with more arguments if any.
sub rule
{
	my ($self, $table, @arguments) = @_;
	my %is = %{ $RepcoordModel::TABLES{$table} };
	my $call = { distributed => 'distribute', collected => 'collect', colocated => 'colocate' }->{ $is{kind} } // 'share';

	push @arguments, q{route_by => 'worker'} if $call eq 'distribute';
	push @arguments, q{node_column => 'worker'} if $is{node_column};
	push @arguments, q{'worker'} if $call eq 'colocate';
	push @arguments, 'write_back => false' if $call eq 'collect' && !$is{write_back};
	return sprintf 'SELECT repcoord.%s(%s)', $call, join ', ', "'$table'", @arguments;
}

#
# Running SQL
#

sub _session
{
	my ($self, $node) = @_;

	return $self->{sessions}{$node} //= do {
		my $pid = open2(my $out, my $in, $self->{server}->installed_command('psql'), '-XAtq', '-d',
			$self->{server}->connstr($node) . " options='-c client_min_messages=error -c statement_timeout=@{[ $patience + 10 ]}s'");
		{ pid => $pid, in => $in, out => $out };
	};
}

sub _disconnect
{
	my ($self, @nodes) = @_;

	for my $session (grep { defined } delete @{ $self->{sessions} }{@nodes})
	{
		close $session->{in};
		waitpid $session->{pid}, 0;
	}
	return;
}

# Runs the statements as one transaction.  Returns the SQLSTATE, the error and the rows.
sub _send
{
	my ($self, $node, @statements) = @_;
	my $session = $self->_session($node);
	my @rows;

	local $SIG{PIPE} = 'IGNORE';
	print { $session->{in} } join(' \; ', @statements), ";\n\\echo ! :LAST_ERROR_MESSAGE\n\\echo = :SQLSTATE\n";
	while (defined(my $line = readline $session->{out}))
	{
		chomp $line;
		if ($line =~ /^= (\w{5})$/)
		{
			my $state = $1;
			my ($first) = grep { $rows[$_] =~ /^!/ } 0 .. $#rows;
			return ($state, join(' ', splice @rows, $first), @rows);
		}
		push @rows, $line;
	}
	die "the session on $node has ended, in: @statements\n";
}

# For reading: it is left out of the script.
sub query
{
	my ($self, $node, @statements) = @_;
	my ($state, $error, @rows) = $self->_send($node, @statements);

	die "on $node: @statements\n$error\n" if $state ne '00000';
	return @rows;
}

# Returns the rows by reference, or nothing if the transaction lost a race with a stream:
# for a lock, a key, a row that has moved or, on a new worker, for the table's creation.
sub attempt
{
	my ($self, $node, @statements) = @_;
	my $sql = join ' ', map { s/\s+/ /gr . ';' } @statements > 1 ? ('BEGIN', @statements, 'COMMIT') : @statements;

	push @{ $self->{script} }, [ $node, $sql ];
	my ($state, $error, @rows) = $self->_send($node, @statements);
	if ($state eq '00000')
	{
		$self->{script}[-1][1] .= " -- @rows" if any { $_ ne '' } @rows;
		return \@rows;
	}
	die "on $node: $sql\n$error\n" if $state !~ /^(40P01|40001|23505)$/ && !($state eq '42P01' && $self->{joining}{$node});
	$self->{script}[-1][1] = "-- $sql $error";
	return;
}

sub run
{
	my ($self, $node, @statements) = @_;
	my $rows;

	RepcoordTest::poll(sub { $rows = $self->attempt($node, @statements) }) or die "on $node, this never succeeds: @statements\n";
	return @$rows;
}

# It polls inside the server, so that the script waits too.
sub _wait_until
{
	my ($self, $node, $condition) = @_;
	return $self->run($node,
		"DO \$\$BEGIN WHILE NOT ($condition) LOOP PERFORM pg_sleep(0.005); COMMIT; END LOOP; END\$\$");
}

sub comment
{
	my ($self, $text) = @_;
	push @{ $self->{script} }, [ undef, "-- $text" ];
	return;
}

# For psql on an empty server: the set-up, and all since forget_script.
sub script
{
	my ($self) = @_;
	my ($address, $current, @lines) = ($self->{server}->connstr, '');

	for my $entry (@{ $self->{set_up} }, @{ $self->{script} })
	{
		my ($node, $sql) = @$entry;

		push @lines, '\connect ' . ($current = $node) if ($node // $current) ne $current;
		push @lines, $sql =~ s/'\Q$address\E (dbname=\w+)'/:'server' || ' $1'/gr;
	}
	return join "\n", q{-- psql -v server='host=... port=...' -f this}, @lines;
}

sub forget_script
{
	my ($self) = @_;
	$self->{script} = [];
	return;
}

#
# Nodes.  A worker that is away is one of the nodes, but no member.
#

sub node_id
{
	my ($self, $node) = @_;
	return $self->{ids}{$node};
}

sub nodes
{
	my ($self) = @_;
	my @nodes = sort { $self->{ids}{$a} <=> $self->{ids}{$b} } keys %{ $self->{ids} };
	return @nodes;
}

sub is_member
{
	my ($self, $node) = @_;
	return !$self->{away}{$node};
}

sub members
{
	my ($self) = @_;
	return grep { $self->is_member($_) } $self->nodes;
}

sub has_joiners
{
	my ($self) = @_;
	return scalar keys %{ $self->{joining} };
}

sub add_new_worker
{
	my ($self) = @_;
	my $node = 'w' . ++$self->{last_id};

	$self->run(postgres => "CREATE DATABASE $node STRATEGY file_copy");
	$self->{ids}{$node} = $self->{last_id};
	$self->add_worker($node);
	return $node;
}

sub add_worker
{
	my ($self, $node) = @_;

	$self->run(hub => sprintf q{SELECT repcoord.add_worker('%s', %s, %d)}, $node, $self->_dsn($node), $self->node_id($node));
	delete $self->{away}{$node};
	$self->{joining}{$node} = 1;
	return;
}

sub remove_worker
{
	my ($self, $node) = @_;

	$self->run(hub => "SELECT repcoord.remove_worker('$node')");
	$self->_wait_until($node, 'SELECT count(*) = 0 FROM repcoord.status');
	$self->_wait_until(hub => 'SELECT count(*) = 0 FROM repcoord.leftovers');
	$self->{away}{$node} = 1;
	return;
}

sub move_tenant
{
	my ($self, $tenant, $node) = @_;
	return $self->run(hub => "CALL repcoord.move_tenant('$tenant', '$node', '$patience s')");
}

# Returns whether the node has refused the statement for that reason.
sub is_misdirected
{
	my ($self, $node, $statement) = @_;
	my ($state) = $self->_send($node, $statement);

	return $state eq '55R10' || $state eq '42P01' && $self->{joining}{$node};
}

sub drop_worker
{
	my ($self, $node) = @_;

	$self->remove_worker($node);
	$self->_disconnect($node);
	$self->run(postgres => "DROP DATABASE $node (FORCE)");
	delete $self->{ids}{$node};
	return;
}

#
# Streams
#

# Pauses the streams that arrive at $target: all, or the one from $source.
sub pause
{
	my ($self, $target, $source) = @_;

	$self->run($target, sprintf 'SELECT repcoord.pause(%s)', $source ? "'${source}_to_$target'" : '');
	$self->{paused}{$target} = 1;
	return;
}

sub resume
{
	my ($self, $target) = @_;

	return if !delete $self->{paused}{$target};
	$self->run($target, (delete $self->{lost}{$target} ? 'SELECT repcoord.rejoin()' : ()), 'SELECT repcoord.resume()');
	return;
}

# The streams from this node lose their place, and stay paused.
sub drop_slots
{
	my ($self, $source) = @_;

	for my $target ($source eq 'hub' ? grep { $_ ne 'hub' } $self->members : 'hub')
	{
		$self->pause($target, $source);
		$self->{lost}{$target} = 1;
	}
	$self->run($source, RepcoordTest::drop_slots_statement());
	return;
}

sub catch_up
{
	my ($self) = @_;

	$self->resume($_) for $self->members;
	$self->run(hub => "CALL repcoord.wait_for_sync('$patience s')");
	$self->{joining} = {};
	return;
}

sub crash
{
	my ($self) = @_;

	$self->comment('the server is killed, and started');
	$self->_disconnect(keys %{ $self->{sessions} });
	return crash_and_restart($self->{server});
}

sub stop
{
	my ($self) = @_;

	$self->{server}->stop('immediate', fail_ok => 1);
	return $self->_disconnect(keys %{ $self->{sessions} });
}

1;
