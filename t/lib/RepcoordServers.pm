# Standbys, backups, dumps and upgrades of the servers that RepcoordTest starts.
package RepcoordServers;

use strict;
use warnings FATAL => 'all';

use Carp;
use Cwd qw(getcwd);
use Exporter 'import';
use File::Copy ();
use File::Path qw(rmtree);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::RecursiveCopy;
use PostgreSQL::Test::Utils;
use RepcoordTest qw(has_setting start_server new_database literal);
use Test::More;

our @EXPORT_OK = qw(
  install_release
  keeps_slots new_standby await_standby await_failover_ready base_backup cold_copy
  take_volume_snapshot roll_back_volume restore_dump upgrade upgrade_paths both_hosts set_dsn
);

sub keeps_slots
{
	my ($server) = @_;
	return has_setting($server, 'sync_replication_slots');
}

sub _from_backup
{
	my ($original, $name, %options) = @_;
	my $copy = PostgreSQL::Test::Cluster->new($name, install_path => $original->install_path);

	$original->backup($name);
	$copy->init_from_backup($original, $name, %options);
	return $copy;
}

# Its physical slot and its application_name are its own name.  Options: "conf";
# "held", to have the primary's senders wait for it; "synchronous".
sub new_standby
{
	my ($primary, $name, %options) = @_;

	$primary->safe_psql('postgres', "SELECT pg_create_physical_replication_slot('$name', true)");
	my $standby = _from_backup($primary, $name, has_streaming => 1);

	$standby->append_conf(
		'postgresql.conf',
		join "\n",
		"primary_conninfo = " . literal($primary->connstr . " dbname=postgres application_name=$name"),
		"primary_slot_name = '$name'",
		'hot_standby_feedback = on',
		"wal_receiver_status_interval = '1s'",
		$options{conf} // ()
	);
	$standby->start;

	$primary->safe_psql('postgres', "ALTER SYSTEM SET synchronized_standby_slots = '$name'")
	  if $options{held} && keeps_slots($primary);
	$primary->safe_psql('postgres', "ALTER SYSTEM SET synchronous_standby_names = '$name'")
	  if $options{synchronous};
	$primary->reload;
	await_standby($primary, $standby);
	return $standby;
}

sub await_standby
{
	my ($primary, $standby) = @_;
	my $lsn = $primary->lsn('flush');

	$standby->poll_query_until('postgres', "SELECT pg_last_wal_replay_lsn() >= '$lsn'")
	  or croak 'the standby does not catch up';
	return;
}

# A slot can be copied only once it has passed the standby's oldest WAL and catalog rows.
# The standby's worker naps for up to 30 s, unless a reload wakes it.  Nor can a slot be
# copied while it stands right at a snapshot, so it gets time to pass each.
sub await_failover_ready
{
	my ($source, $standby, $reader, $condition) = @_;

	$standby->safe_psql('postgres', 'ALTER SYSTEM SET sync_replication_slots = on');
	RepcoordTest::poll(
		sub {
			my $mark = $source->sql('SELECT repcoord.mark_position() FROM pg_log_standby_snapshot()');

			$source->wait_until("count(*) = 0 FROM pg_replication_slots WHERE failover AND active AND confirmed_flush_lsn < '$mark'");
			await_standby($source->server, $standby);
			$standby->reload;
			return $reader->sql("SELECT bool_and(failover_ready) FROM repcoord.status WHERE $condition") eq 't';
		}
	) or croak 'not ready for failover: ' . $reader->rows('SELECT failover_reason FROM repcoord.status');
	return;
}

# Neither of these is started.
sub base_backup
{
	my ($original, $name) = @_;
	return _from_backup($original, $name);
}

sub cold_copy
{
	my ($original, $name) = @_;
	my $copy = PostgreSQL::Test::Cluster->new($name, install_path => $original->install_path);

	$original->stop;
	$original->backup_fs_cold($name);
	$original->start;
	$copy->init_from_backup($original, $name);
	return $copy;
}

sub _children_of
{
	my ($parent) = @_;
	return map { m{(\d+)} } grep { (eval { slurp_file($_) } // '') =~ /^PPid:\s+$parent$/m } glob '/proc/[0-9]*/status';
}

# The files as they are at one moment.  A running server is frozen meanwhile.
sub take_volume_snapshot
{
	my ($server, $name) = @_;
	my $pid_file = $server->data_dir . '/postmaster.pid';
	my @frozen = -e $pid_file ? slurp_file($pid_file) =~ /^(\d+)/ : ();

	kill 'STOP', @frozen;
	push @frozen, map { _children_of($_) } @frozen;
	kill 'STOP', @frozen;
	PostgreSQL::Test::RecursiveCopy::copypath($server->data_dir, $server->backup_dir . "/$name",
		filterfn => sub { $_[0] ne 'postmaster.pid' });
	kill 'CONT', @frozen;
	return;
}

# Only a snapshot keeps the inode of the seal.
sub roll_back_volume
{
	my ($server, $name) = @_;
	my $data = $server->data_dir;
	my $seal = 'pg_replslot/repcoord.seal';

	$server->stop;
	rename $data, "$data.lost" or croak $!;
	PostgreSQL::Test::RecursiveCopy::copypath($server->backup_dir . "/$name", $data);
	rename "$data.lost/$seal", "$data/$seal" or croak $!;
	rmtree("$data.lost");
	chmod 0700, $data;
	$server->start;
	return;
}

# Takes the dump now, and returns the new database.
sub restore_dump
{
	my ($node, $server, $name, @options) = @_;
	my $file = PostgreSQL::Test::Utils::tempdir() . '/dump';
	my $copy = new_database($server, $name);

	system_or_bail($server->installed_command('pg_dump'), '-Fc', '-f', $file, '-d', $node->dsn);
	system_or_bail($server->installed_command('pg_restore'), '--exit-on-error', @options, '-d', $copy->dsn, $file);
	return $copy;
}

# The installations to upgrade from and to; undef is the one under test.
sub upgrade_paths
{
	my $other = $ENV{REPCOORD_OTHER_INSTALL};
	my @majors = map { (run_command([ $_, '--version' ]))[0] =~ /(\d+)/ } 'pg_config', $other ? "$other/bin/pg_config" : 'pg_config';
	my ($old, $new) = $majors[0] < $majors[1] ? (undef, $other) : ($other, undef);

	# The tables of some minors carry an option that earlier releases of any major refuse, with or without repcoord.
	my @knows_option = map { scalar(slurp_file($_ ? "$_/bin/postgres" : (run_command([qw(pg_config --bindir)]))[0] . '/postgres') =~ /pg_attver/) } $old, $new;
	if ($knows_option[0] && !$knows_option[1])
	{
		diag 'the newer major is too old a release to take the older one\'s tables, so the upgrade stays within one major';
		($old, $new) = ();
	}
	return ($old, $new);
}

# Returns the new server, which has a port of its own.
sub upgrade
{
	my ($old, $name, $install_path) = @_;
	my $checksums = $old->safe_psql('postgres', 'SHOW data_checksums');
	my $new = start_server($name, install_path => $install_path);
	my $folder = getcwd();

	$_->stop for $old, $new;
	system_or_bail($new->installed_command('pg_checksums'), '--disable', '-D', $new->data_dir)
	  if $checksums eq 'off' && $new->pg_version->major >= 18;

	chdir PostgreSQL::Test::Utils::tempdir() or croak $!;
	system_or_bail(
		$new->installed_command('pg_upgrade'), '--no-sync',
		'-b', $old->config_data('--bindir'), '-d', $old->data_dir,
		'-B', $new->config_data('--bindir'), '-D', $new->data_dir,
		'-s', $new->host, '-p', $old->port, '-P', $new->port
	);
	chdir $folder or croak $!;
	$new->start;
	return $new;
}

# A DSN of the node that names its standby too.
sub both_hosts
{
	my ($node, $standby) = @_;
	my $primary = $node->server;

	return sprintf 'host=%s,%s port=%d,%d dbname=%s', $primary->host, $standby->host,
	  $primary->port, $standby->port, $node->name;
}

sub set_dsn
{
	my ($node, $name, $dsn) = @_;
	$node->sql(sprintf 'SELECT repcoord.set_dsn(%s, %s)', literal($name), literal($dsn));
	return;
}

sub _directories
{
	my ($pg_config) = @_;
	my ($lib, $share) = split /\n/, (PostgreSQL::Test::Utils::run_command([ $pg_config, '--pkglibdir', '--sharedir' ]))[0];
	return ($lib, "$share/extension");
}

# Replaces repcoord's files in an installation, as a package does: by those in a release's folder, or else by those under test.
sub install_release
{
	my ($installation, $release) = @_;
	my ($lib, $extension) = _directories("$installation/bin/pg_config");

	unlink glob "$lib/repcoord.so $extension/repcoord*";
	for my $file (map { glob "$_/repcoord*" } $release // _directories('pg_config'))
	{
		File::Copy::cp($file, $file =~ /\.so$/ ? $lib : $extension) or croak "could not install $file: $!";
	}
	return;
}

1;
