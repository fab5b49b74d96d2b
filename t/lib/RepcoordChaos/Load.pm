# The chaos test's clients, and the ledger that they keep; see data/chaos_clients.py.
package RepcoordChaos::Load;

use strict;
use warnings FATAL => 'all';

use Carp;
use IPC::Run;
use PostgreSQL::Test::Utils;
use RepcoordTest;
use Symbol qw(gensym);

sub new
{
	my ($class, $seed) = @_;
	my $ledger = "$PostgreSQL::Test::Utils::log_path/chaos_ledger_$seed.log";

	append_to_file($ledger, '');
	return bless { seed => $seed, ledger => $ledger, starts => 0, running => {} }, $class;
}

sub start
{
	my ($self, $node, $dsn) = @_;
	my @arguments = ($node, $dsn, $self->{ledger}, ++$self->{starts} * 10_000_000, $self->{seed});
	my $input = gensym();

	$self->{running}{$node} = {
		input => $input,
		process => IPC::Run::start(
			[ "$ENV{REPCOORD_LAKE_TOOLS}/python", '-B', 't/data/chaos_clients.py', @arguments ],
			'<pipe', $input)
	};
	return;
}

# Afterwards, the ledger has every transaction that those nodes' clients began.
sub stop
{
	my ($self, @nodes) = @_;
	my @stopping = delete @{ $self->{running} }{@nodes};

	close $_->{input} for @stopping;
	for my $process (map { $_->{process} } @stopping)
	{
		RepcoordTest::poll(sub { $process->reap_nb; !$process->pumpable }) or croak 'a client hangs';
		$process->finish or croak 'a client has failed';
	}
	return;
}

# Waits until each node has acknowledged a new event.
sub await_progress
{
	my ($self) = @_;
	my $offset = -s $self->{ledger} || 0;

	for my $node (sort keys %{ $self->{running} })
	{
		RepcoordTest::poll(sub { slurp_file($self->{ledger}, $offset) =~ /\t$node\tacknowledged\t/ })
		  or croak "$node takes no events";
	}
	return;
}

sub ledger
{
	my ($self) = @_;
	my @entries;

	for my $line (split /\n/, slurp_file($self->{ledger}))
	{
		push @entries, {};
		@{ $entries[-1] }{qw(token node outcome id quantity lines sqlstate account)} = split /\t/, $line, -1;
	}
	return @entries;
}

1;
