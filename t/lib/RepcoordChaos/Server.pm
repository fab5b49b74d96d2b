# What the chaos test does to one server's processes and disk.
package RepcoordChaos::Server;

use strict;
use warnings FATAL => 'all';

use Carp;
use Cwd qw(realpath);
use Exporter 'import';
use PostgreSQL::Test::Utils;
use RepcoordTest qw(answers bring_up children kill_server);

our @EXPORT_OK = qw(with_fillable_disk fill_disk has_refused_write free_disk signal_child ensure_up);

my $library;

# Runs code that starts servers, which then heed fill_disk.
sub with_fillable_disk
{
	my ($code) = @_;

	if (!defined $library)
	{
		$library = realpath(PostgreSQL::Test::Utils::tempdir()) . '/full_disk.so';
		system_or_bail(qw(cc -shared -fPIC -O -o), $library, qw(t/data/full_disk.c -ldl));
	}
	local $ENV{LD_PRELOAD} = join ':', $ENV{LD_PRELOAD} // (), $library;
	return $code->();
}

sub fill_disk
{
	my ($server, $folder) = @_;
	symlink realpath($folder), $server->basedir . '/full' or croak "could not fill the disk: $!";
	return;
}

sub has_refused_write
{
	my ($server) = @_;
	return -l $server->basedir . '/refused';
}

# A server that has had a PANIC is restarted.  If its recovery met the full disk too, the
# postmaster has either ended or, in PostgreSQL 18, stays "in recovery mode" for good.
sub free_disk
{
	my ($server) = @_;

	unlink map { $server->basedir . "/$_" } qw(full refused);
	kill_server($server) if !answers($server);
	return;
}

# Does nothing if the process has ended.
sub signal_child
{
	my ($server, $signal, $pid) = @_;
	return kill $signal, grep { $_ == $pid } children($server);
}

# Waits out a recovery, and starts a server that is down.
sub ensure_up
{
	my ($server) = @_;
	return with_fillable_disk(sub { bring_up($server) });
}

1;
