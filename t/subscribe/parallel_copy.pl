# Loaders share a first copy, by table and by range, and a table is still ready with all of
# its rows or not at all.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils qw(run_command);
use RepcoordTest qw(start_server new_node);
use Test::More;

my $server = start_server('server',
	conf => "repcoord.min_copy_range_size = '4MB'\nrepcoord.max_copy_workers = 3");
my $source = new_node($server, 'source');
my $rows = 60_000;
my @tables = qw(ranged parted one two);
my $loaders = q{FROM pg_stat_activity WHERE backend_type = 'repcoord load'};
my $stages = q{SELECT count(*) FROM pg_class WHERE relname ~ '^(repcoord_stage|pg_temp)_'};
my $schema = q{
	CREATE TABLE ranged (id int PRIMARY KEY, gone int, n int, v text);
	ALTER TABLE ranged DROP gone;
	CREATE INDEX ON ranged (n);
	CREATE TABLE parted (id int PRIMARY KEY, n int, v text) PARTITION BY HASH (id);
	CREATE TABLE parted_0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	CREATE TABLE parted_1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
	CREATE TABLE one (id int PRIMARY KEY, n int, v text);
	CREATE TABLE two (id int PRIMARY KEY, n int, v text)};

$source->sql(
	qq{$schema;
	INSERT INTO ranged SELECT n, n, repeat(md5(n::text), 6) FROM generate_series(1, $rows) n;
	INSERT INTO ranged SELECT 0, 0, string_agg(md5(n::text), '') FROM generate_series(1, 999) n;
	INSERT INTO parted TABLE ranged;
	INSERT INTO one SELECT * FROM ranged WHERE id < 25000;
	INSERT INTO two TABLE one;
	SELECT repcoord.publish_schema('all', 'public'), repcoord.publish('ranged', 'ranged'),
		repcoord.publish('pair', 'one'), repcoord.publish('pair', 'two')}
);

# A trigger would rule the ranges out, so a constraint holds the rows of every range.
sub gated_target
{
	my ($name, @gated) = @_;
	my $target = new_node($server, $name);
	my $gate = $target->session;

	$target->sql(
		qq{$schema; CREATE FUNCTION gate() RETURNS boolean LANGUAGE sql
			RETURN pg_advisory_xact_lock_shared(1) IS NOT NULL});
	$target->sql("ALTER TABLE $_ ADD CHECK (id % 5000 <> 4999 OR gate())") for @gated;
	$gate->query_safe('SELECT pg_advisory_lock(1)');
	return ($target, $gate);
}

sub await_loaders
{
	my ($target, $count) = @_;
	return $target->eventually_returns("SELECT count(*) $loaders AND wait_event = 'advisory'",
		$count, $target->name . ": $count loaders work at once");
}

$source->start_load(
	join "\n", "\\set id random(1, $rows)",
	map { "UPDATE $_ SET n = n + 1 WHERE id = :id;" } @tables);
my $loaded = new_node($server, 'loaded')->subscribe($source, 'all')->sync;
$source->stop_load;
$loaded->sync;
$loaded->same_rows($source, $_, "$_ is copied under load") for @tables;
$loaded->returns(
	q{SET enable_seqscan = off;
	SELECT count(*) FROM ranged WHERE n >= 0 UNION ALL SELECT count(*) FROM parted WHERE id >= 0},
	join(', ', ($rows + 1) x 2), 'the indexes hold every row');
$loaded->returns("$stages UNION ALL SELECT count(*) FROM repcoord.conflict_stats()",
	'0, 0', 'with no stage left, and no conflict');
$loaded->eventually_returns(
	q{SELECT n_tup_ins FROM pg_stat_user_tables WHERE relname = 'ranged'},
	$rows + 1, 'autovacuum learns of the rows');

my ($target, $gate) = gated_target('tables', 'one', 'two');
$target->subscribe($source, 'pair');
await_loaders($target, 2);
$gate->quit;
$target->sync->same_rows($source, 'SELECT * FROM one UNION ALL TABLE two', 'each with a table');

for my $victim ('repcoord load', 'repcoord apply')
{
	($target, $gate) = gated_target($victim =~ s/.* //r . '_ends', 'ranged');
	$target->subscribe($source, 'ranged');
	await_loaders($target, 3);
	$target->returns('SELECT count(*) FROM ranged', '0', 'the table stays readable, and empty');
	$target->sql(
		qq{SELECT pg_terminate_backend(min(pid), 10000) FROM pg_stat_activity
		WHERE backend_type = '$victim' AND datname = current_database()});
	$gate->quit;
	$target->sync->same_rows($source, 'ranged', "the copy outlasts a $victim process");
	$target->returns($stages, '0', 'and leaves no stage');
}

($target, $gate) = gated_target('written', 'ranged');
$target->subscribe($source, 'ranged');
await_loaders($target, 3);
my ($dump) = run_command([ 'pg_dump', $target->dsn ]);
like($dump, qr/CREATE TABLE public\.ranged/, 'a dump can be taken meanwhile');
unlike($dump, qr/repcoord_stage/, 'and holds no stage');
$target->sql(q{INSERT INTO ranged VALUES (-1, 0, 'local')});
$gate->quit;
$target->sync->returns('SELECT count(*), min(id) FROM ranged',
	($rows + 2) . '|-1', 'a row that is written here meanwhile is not lost');

($target, $gate) = gated_target('dropped', 'ranged');
$target->subscribe($source, 'ranged');
await_loaders($target, 3);
$target->accepts(q{SELECT repcoord.unsubscribe('ranged')}, 'unsubscribing does not wait for them');
$target->eventually_returns("SELECT count(*) $loaders UNION ALL $stages",
	'0, 0', 'and takes loaders and stages away');
$gate->quit;

$target = new_node($server, 'checked');
$target->sql("$schema; ALTER TABLE ranged ADD CHECK (id <> 40000)");
$target->subscribe($source, 'ranged');
$target->wait_until(q{error LIKE '%ranged_id_check%' FROM repcoord.tables});
$target->returns("SELECT count(*) FROM ranged UNION ALL $stages",
	'0, 0', 'a row that breaks a constraint fails the whole copy');
$target->sql('ALTER TABLE ranged DROP CONSTRAINT ranged_id_check');
$target->sync->same_rows($source, 'ranged', 'until that is mended');

done_testing();
