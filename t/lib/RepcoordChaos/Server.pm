# What the chaos test does to one server's processes and disk.
package RepcoordChaos::Server;

use strict;
use warnings FATAL => 'all';

use Carp;
use Cwd qw(realpath);
use Exporter 'import';
use PostgreSQL::Test::Utils;
use RepcoordTest;

our @EXPORT_OK = qw(with_fillable_disk fill_disk has_refused_write free_disk
  children signal_child kill_server ensure_up);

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

sub _answers
{
	my ($server) = @_;
	return $server->psql('postgres', 'SELECT', stderr => \my $ignored) == 0;
}

# A server that has had a PANIC is restarted.  If its recovery met the full disk too, the
# postmaster has either ended or, in PostgreSQL 18, stays "in recovery mode" for good.
sub free_disk
{
	my ($server) = @_;

	unlink map { $server->basedir . "/$_" } qw(full refused);
	kill_server($server) if !_answers($server);
	return;
}

# A process can end at any moment.
sub _read
{
	my ($path) = @_;
	open my $file, '<', $path or return '';
	my $line = <$file>;
	close $file;
	return $line // '';
}

# A killed server leaves its file behind, and the pid may have gone to a stranger.
sub _postmaster
{
	my ($server) = @_;
	my ($pid) = _read($server->data_dir . '/postmaster.pid') =~ /^(\d+)/ or return;

	return if (readlink("/proc/$pid/cwd") // '') ne realpath($server->data_dir);
	return $pid;
}

# The pids of the postmaster's children whose titles match.
sub children
{
	my ($server, $title) = @_;
	my $postmaster = _postmaster($server) or return;

	return grep { _read("/proc/$_/stat") =~ /\) \S $postmaster / && _read("/proc/$_/cmdline") =~ ($title // qr/^/) }
	  map { m{(\d+)} } glob '/proc/[0-9]*';
}

# Does nothing if the process has ended.
sub signal_child
{
	my ($server, $signal, $pid) = @_;
	return kill $signal, grep { $_ == $pid } children($server);
}

# The postmaster is stopped first, so that it forks no child that we would miss.
sub kill_server
{
	my ($server) = @_;
	my $postmaster = _postmaster($server) or return;

	kill 'STOP', $postmaster;
	my @children = children($server);
	kill 'KILL', @children;
	$server->kill9;
	RepcoordTest::poll(sub { !kill(0, $postmaster, @children) }) or croak 'the killed server lingers';
	return;
}

# Waits out a recovery, and starts a server that is down.
sub ensure_up
{
	my ($server) = @_;

	RepcoordTest::poll(
		sub {
			if (!_postmaster($server))
			{
				# The module has no call for a server that has ended by itself.
				$server->{_pid} = undef;
				with_fillable_disk(sub { $server->start(fail_ok => 1) });
			}
			return _answers($server);
		}
	) or croak $server->name . ' does not come up';
	return;
}

1;
