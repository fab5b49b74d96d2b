# A proxy in front of a test's server, which can rewrite the messages that pass.
package RepcoordTamper;

use strict;
use warnings FATAL => 'all';

use Carp;
use IO::Select;
use IO::Socket::UNIX;
use POSIX qw(_exit);
use PostgreSQL::Test::Utils;

# Takes "name => code".  While that name is chosen, the code is called with each
# message's type, and may change its body in $_.  The type is a client's in the
# form ">Q", and a server's in the form "<d".
sub new
{
	my ($class, $server, %faults) = @_;
	my $self = bless {
		server => $server,
		faults => \%faults,
		folder => PostgreSQL::Test::Utils::tempdir_short(),
		parent => $$
	}, $class;
	my $listener = IO::Socket::UNIX->new(Local => $self->_socket($self->{folder}), Listen => 16)
	  or croak "cannot listen: $!";

	$self->choose('');
	_in_child(sub { $self->_serve($listener) });
	return $self;
}

sub dsn
{
	my ($self, $node) = @_;
	return sprintf 'host=%s port=%d dbname=%s', $self->{folder}, $self->{server}->port, $node->name;
}

# With the empty name, all passes as it is.
sub choose
{
	my ($self, $name) = @_;

	append_to_file("$self->{folder}/next", $name);
	rename "$self->{folder}/next", "$self->{folder}/fault" or croak $!;
	return;
}

sub _socket
{
	my ($self, $folder) = @_;
	return "$folder/.s.PGSQL." . $self->{server}->port;
}

# The child must not run the END blocks that stop the servers.
sub _in_child
{
	my ($code) = @_;

	return if fork // croak "cannot fork: $!";
	eval { $code->(); 1 } or print STDERR "proxy: $@";
	return _exit(0);
}

sub _serve
{
	my ($self, $listener) = @_;
	local $SIG{CHLD} = 'IGNORE';

	while (getppid == $self->{parent})
	{
		next unless IO::Select->new($listener)->can_read(0.1);
		my $client = $listener->accept or next;

		_in_child(sub { $self->_relay($client) });
	}
	return;
}

sub _take
{
	my ($socket, $length) = @_;
	my $bytes = '';

	while (length $bytes < $length)
	{
		sysread $socket, $bytes, $length - length $bytes, length $bytes or _exit(0);
	}
	return $bytes;
}

sub _take_body
{
	my ($socket) = @_;
	return _take($socket, unpack('N', _take($socket, 4)) - 4);
}

sub _relay
{
	my ($self, $client) = @_;
	my $server = IO::Socket::UNIX->new(Peer => $self->_socket($self->{server}->host)) or return;
	my $both = IO::Select->new($client, $server);

	# A client's first message has no type.
	my $startup = _take_body($client);
	print $server pack('N', 4 + length $startup), $startup;

	while (my ($from) = $both->can_read)
	{
		my ($to, $direction) = $from == $client ? ($server, '>') : ($client, '<');
		my $type = _take($from, 1);
		local $_ = _take_body($from);
		my $fault = $self->{faults}{ slurp_file("$self->{folder}/fault") };

		$fault->("$direction$type") if $fault;
		print $to $type, pack('N', 4 + length), $_;
	}
	return;
}

1;
