# The links between the chaos test's servers, through data/chaos_relay.py.
#
# A link has a name and an address of its own, and leads to one server.
package RepcoordChaos::Network;

use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PostgreSQL::Test::Utils;

sub new
{
	my ($class) = @_;
	my $self = bless { folder => PostgreSQL::Test::Utils::tempdir_short(), ports => {} }, $class;

	$self->{relay} = IPC::Run::start([ "$ENV{REPCOORD_LAKE_TOOLS}/python", '-B', 't/data/chaos_relay.py' ],
		'<', \$self->{to_relay}, '>', \$self->{from_relay});
	return $self;
}

# The relay lists the verbs.  Returns the number of the link's connections.
sub order
{
	my ($self, $link, @words) = @_;

	$self->{to_relay} .= "$self->{folder}/.s.PGSQL.$self->{ports}{$link} @words\n";
	$self->{from_relay} = '';
	$self->{relay}->pump until $self->{from_relay} =~ /\n\z/;
	return 0 + $self->{from_relay};
}

sub route
{
	my ($self, $link, $server) = @_;
	my $next_port = 1 + keys %{ $self->{ports} };

	$self->{ports}{$link} //= $next_port;
	$self->order($link, 'route', $server->host . '/.s.PGSQL.' . $server->port);
	return;
}

sub dsn
{
	my ($self, $database, @links) = @_;
	return sprintf 'host=%s port=%s dbname=%s', join(',', map { $self->{folder} } @links),
	  join(',', @{ $self->{ports} }{@links}), $database;
}

1;
