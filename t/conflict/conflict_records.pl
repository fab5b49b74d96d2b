# Conflicts are counted, logged and announced; their records do not pile up.

use strict;
use warnings FATAL => 'all';

use JSON::PP qw(decode_json);
use PostgreSQL::Test::Utils qw(slurp_file);
use RepcoordTest qw(start_server);
use RepcoordWriters qw(new_mesh);
use Test::More;

my $counters = 16;
my $server = start_server(
	'records',
	conf => "repcoord.max_conflict_counters = $counters\nrepcoord.purge_interval = '200ms'"
);
my @many = map { "many_$_" } 1 .. $counters + 4;
my $pair = new_mesh(
	$server,
	nodes => [qw(source target)],
	tables => ['t'],
	schema => join ';',
	map { "CREATE TABLE $_ (id int PRIMARY KEY, v text)" } qw(t noisy), @many
);
my ($source, $target) = $pair->nodes;

$source->sql(join ';', map { "SELECT repcoord.publish('plain', '$_')" } 'noisy', @many);
$target->subscribe($source, 'plain')->sync;

# NOTIFY and the log
my $conflicts = 300;
$source->sql("INSERT INTO noisy SELECT generate_series(1, $conflicts)");
$target->sync->sql('DELETE FROM noisy');

my $listener = $target->session;
$listener->query_safe('LISTEN repcoord');

my ($log_offset, $started) = (-s $server->logfile, time);
$source->sql(
	qq{DO \$\$BEGIN
		FOR n IN 1 .. $conflicts LOOP
			DELETE FROM noisy WHERE id = n;
			COMMIT;
		END LOOP;
	END\$\$}
);
$target->sync;

my @lines = grep { /repcoord/ && /delete_missing/ } split /\n/,
  slurp_file($server->logfile, $log_offset);
my $windows = 2 + int((time - $started) / 10);
cmp_ok(scalar @lines, '>', 0, 'conflicts are logged');
cmp_ok(scalar @lines, '<=', 10 * $windows, 'at a limited rate');

my ($announced, %subjects) = (0);
my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;
while ($announced < $conflicts && time < $deadline)
{
	for my $payload ($listener->query_safe('SELECT pg_sleep(0.03)') =~
		/with payload "(.*)" received/g)
	{
		my $notice = decode_json($payload);

		$announced += $notice->{count};
		$subjects{ join '|', @$notice{qw(subscription table kind)} } = 1;
	}
}
$listener->quit;
is_deeply([ keys %subjects ], ['plain|public.noisy|delete_missing'],
	'NOTIFY names the subscription, the table and the kind');
is($announced, $conflicts, 'and announces every conflict');

# More tables than counters
$target->sql(join ';', map { "INSERT INTO $_ VALUES (1, 'local')" } @many);
$source->sql(join ';', map { "INSERT INTO $_ VALUES (1, 'remote')" } @many);
$target->sync;
$target->returns(
	q{SELECT kind, sum(count), bool_or(table_name IS NULL)
	FROM repcoord.conflict_stats() GROUP BY 1 ORDER BY 1},
	"delete_missing|$conflicts|f, insert_exists|" . @many . '|t',
	'a full table of counters loses no total'
);

my $stats = 'SELECT * FROM repcoord.conflict_stats() ORDER BY 1, 2, 3';
my $before = $target->rows($stats);
$server->restart;
$pair->settle;
$target->returns($stats, $before, 'the counts outlive a clean restart');

# Purging, while the source has a write to come that is older than a delete here
my $history = 'SELECT resolution, count(*) FROM repcoord.conflicts GROUP BY 1 ORDER BY 1';

$source->sql(q{INSERT INTO t VALUES (1, 'seed'), (2, 'seed')});
$pair->settle->everywhere('SELECT repcoord.pause()');
$source->sql(q{UPDATE t SET v = 'older' WHERE id = 1});
$target->sql('DELETE FROM t WHERE id = 1');
$target->returns($history, 'parked|' . @many . ", skipped|$conflicts",
	'recent history is kept');

$target->sql(
	q{ALTER SYSTEM SET repcoord.conflict_retention = '1s'; SELECT pg_reload_conf()});
$target->eventually_returns($history, 'parked|' . @many,
	'old history is purged, and parked rows are not');
$target->returns('SELECT count(*) > 0 FROM repcoord.row_version',
	't', 'nor is a tombstone that a peer has not passed');

$pair->everywhere('SELECT repcoord.resume()');
$pair->settle->all_return('SELECT id FROM t', '2', 'which still does its work');
$_->eventually_returns('SELECT count(*) FROM repcoord.row_version',
	'0', 'tombstones then go by themselves on ' . $_->name)
  for $pair->nodes;

done_testing();
