# Random writes to a few hot keys, from three nodes, end in equal tables: as a
# mesh, and through a hub.
#
# REPCOORD_SEEDS takes seeds and ranges, such as "7" or "1..200,314".  A seed
# fixes the steps, though not how they interleave with the streams.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server crash_and_restart);
use RepcoordWriters qw(new_mesh new_star large_value);
use Test::More;

my @seeds = map {
	/^(\d+)(?:\.\.(\d+))?$/
	  ? ($1 .. $2 // $1)
	  : die "REPCOORD_SEEDS takes numbers and ranges such as 1..200, not \"$_\""
} split /[ ,]+/, $ENV{REPCOORD_SEEDS} || '1..2';

my $hot_keys = 4;
my $steps = 16;

my $server = start_server(
	'convergence',
	conf => join "\n",
	q{deadlock_timeout = '20ms'}, q{repcoord.purge_interval = '200ms'}, 'log_statement = none'
);
my %tables = (
	tables => ['t'],
	schema => q{CREATE TABLE t (id bigint PRIMARY KEY, a text, b text, big text);
		ALTER TABLE t ALTER big SET STORAGE EXTERNAL}
);
my %groups = (
	mesh => new_mesh($server, nodes => [qw(a b c)], %tables),
	hub => new_star($server, nodes => [qw(hub w1 w2)], %tables)
);
my @labels = sort keys %groups;

sub pick
{
	my @choices = @_;
	return $choices[ rand @choices ];
}

# Each seed has keys of its own, so that one failure does not spread.
sub random_write
{
	my ($seed) = @_;
	my $id = $seed * $hot_keys + int rand $hot_keys;
	my $value = int rand 1e9;
	my $large = large_value($value);
	my $insert = "INSERT INTO t VALUES ($id, $value, $value, " . pick('NULL', $large) . ')';

	return pick(
		"$insert ON CONFLICT DO NOTHING;",
		"$insert ON CONFLICT (id) DO UPDATE SET a = excluded.a;",
		"UPDATE t SET a = $value WHERE id = $id;",
		"UPDATE t SET b = $value WHERE id = $id;",
		"UPDATE t SET big = $large WHERE id = $id;",
		"DELETE FROM t WHERE id = $id;",
		"DELETE FROM t WHERE id = $id; $insert ON CONFLICT DO NOTHING;"
	);
}

# The block is a subtransaction, and may lose a deadlock to an apply worker.
sub random_transaction
{
	my ($seed) = @_;

	return random_write($seed) if rand() < 0.7;
	return
		'DO $$BEGIN '
	  . join(' ', map { random_write($seed) } 0 .. 1 + int rand 3)
	  . ' EXCEPTION WHEN deadlock_detected THEN NULL; END$$;';
}

sub random_disturbance
{
	return pick(
		('SELECT repcoord.pause();') x 3,
		('SELECT repcoord.resume();') x 3,
		('VACUUM FREEZE t;') x 2,
		q{SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE backend_type = 'repcoord apply' AND datname = current_database();},
		('') x 5
	);
}

for my $seed (@seeds)
{
	srand $seed;

	# Restarts take most of a seed's time, so only some seeds have one.
	my $restart_at = 4 + int rand $steps - 4;

	for my $step (1 .. $steps)
	{
		my $writer = int rand 3;
		my $sql = join "\n", random_disturbance(),
		  map { random_transaction($seed) } 0 .. int rand 4;

		note "seed $seed, node $writer: $sql";
		($groups{$_}->nodes)[$writer]->sql($sql) for @labels;

		next if $step != $restart_at;
		$server->restart if $seed % 8 == 1;
		crash_and_restart($server) if $seed % 8 == 2;
	}

	$groups{$_}->everywhere('SELECT repcoord.resume()') for @labels;
	$groups{$_}->settle->agree(
		"SELECT id, a, b, md5(big) FROM t WHERE id / $hot_keys = $seed ORDER BY id",
		"seed $seed, $_: equal rows")
	  for @labels;
}

for my $label (@labels)
{
	my $group = $groups{$label};

	$group->agree('SELECT id, a, b, md5(big) FROM t ORDER BY id',
		"$label: the whole tables are equal");
	$group->all_return(
		q{SELECT kind, key, error FROM repcoord.conflicts WHERE resolution = 'parked'},
		'', "$label: nothing is parked");
	ok( scalar(grep { $_ > 0 } $group->everywhere('SELECT count(*) FROM repcoord.conflicts')),
		"$label: the writes did conflict");
}

done_testing();
