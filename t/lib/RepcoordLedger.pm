# A client that writes to one node through its restarts, and the ledger of what it was told.
# See data/ledger_client.pl.
package RepcoordLedger;

use strict;
use warnings FATAL => 'all';

use Carp;
use File::Basename qw(dirname);
use File::Spec;
use IPC::Run;
use PostgreSQL::Test::Utils;
use RepcoordTest;
use Symbol qw(gensym);

my $script = File::Spec->rel2abs(dirname(__FILE__) . '/../data/ledger_client.pl');
my $clients = 0;

# No two clients of a test have a token in common.
sub start
{
	my ($class, $node, $statement) = @_;
	my $file = sprintf '%s/ledger_%s_%s.log', $PostgreSQL::Test::Utils::log_path, $node->server->name, $node->name;
	my $input = gensym();

	append_to_file($file, '');
	my $process = IPC::Run::start([ $^X, $script, $node->dsn, $file, ++$clients * 1_000_000, $statement ], '<pipe', $input);
	return bless { file => $file, input => $input, process => $process }, $class;
}

# Afterwards, the ledger has every transaction that the client began.
sub stop
{
	my ($self) = @_;

	close $self->{input};
	RepcoordTest::poll(sub { $self->{process}->reap_nb; !$self->{process}->pumpable }) or croak 'a client hangs';
	$self->{process}->finish or croak 'a client has failed';
	return;
}

sub _entries
{
	my ($self, $outcome) = @_;
	return { slurp_file($self->{file}) =~ /^(\d+) $outcome (.*)\n/mg };
}

# What each transaction returned, by its token.
sub acknowledged
{
	my ($self) = @_;
	return $self->_entries('acknowledged');
}

# The error of each other transaction, by its token.  One that lost its connection may have committed.
sub failed
{
	my ($self) = @_;
	return $self->_entries('failed');
}

# Waits for a few transactions that begin after the call, and returns the last one's token.
sub await_progress
{
	my ($self) = @_;
	my $goal = keys(%{ $self->acknowledged }) + 5;
	my @tokens;

	RepcoordTest::poll(sub { (@tokens = sort { $a <=> $b } keys %{ $self->acknowledged }) >= $goal })
	  or croak "a client makes no progress; see $self->{file}";
	return $tokens[-1];
}

1;
