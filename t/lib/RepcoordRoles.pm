# Databases as lesser roles see them.
#
# An object of this class is a RepcoordTest whose DSN logs in as one role, by
# password.  The tests' own superuser stays trusted.
package RepcoordRoles;

use strict;
use warnings FATAL => 'all';

use parent 'RepcoordTest';

use Carp;
use Exporter 'import';
use PostgreSQL::Test::Utils;
use RepcoordTest qw(start_server new_database);

our @EXPORT_OK = qw(start_guarded_server set_hba admin_database login);

# These lines follow the one for the tests' own superuser.
sub set_hba
{
	my ($server, @lines) = @_;
	my $file = $server->data_dir . '/pg_hba.conf';
	my $loaded = 'SELECT pg_conf_load_time()';
	my ($before, $superuser) = split /\|/, $server->safe_psql('postgres', "$loaded, current_user");

	unlink $file or croak "could not remove $file: $!";
	append_to_file($file, join "\n", qq{local all "$superuser" trust}, @lines, '');
	$server->reload;
	RepcoordTest::poll(sub { $server->safe_psql('postgres', $loaded) ne $before })
	  or croak 'the server does not reload';
	return;
}

# It asks for SCRAM.  Role "ops" administers, "app" owns the tables, and
# "feed" may only replicate.
sub start_guarded_server
{
	my ($name, %options) = @_;
	my $server = start_server($name, %options);

	$server->safe_psql(
		'postgres', q{
		CREATE ROLE repcoord_admin;
		CREATE ROLE app LOGIN PASSWORD 'app-secret';
		CREATE ROLE feed LOGIN REPLICATION PASSWORD 'feed-secret';
		CREATE ROLE ops LOGIN REPLICATION PASSWORD 'ops-secret' IN ROLE repcoord_admin, app}
	);
	set_hba($server, 'local all all scram-sha-256');
	return $server;
}

# A database of role "app", with the extension.  Returns it as the superuser has it.
sub admin_database
{
	my ($server, $name) = @_;
	my $database = new_database($server, $name, 'OWNER app');

	$database->sql('CREATE EXTENSION repcoord');
	return $database;
}

# $address replaces the DSN's host, and may add options.
sub login
{
	my ($database, $role, $address) = @_;
	return bless { %$database{qw(server name)}, role => $role, address => $address // '' }, __PACKAGE__;
}

sub dsn
{
	my ($self) = @_;
	return $self->SUPER::dsn . " user=$self->{role} password=$self->{role}-secret $self->{address}";
}

sub create_node
{
	my ($self, $dsn) = @_;
	$self->sql(sprintf 'SELECT repcoord.create_node(%s, %s)',
		map { RepcoordTest::literal($_) } $self->name, $dsn // $self->dsn);
	return $self;
}

1;
