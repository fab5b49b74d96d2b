# A mirror through its server's life: copies, promotion, lost slots, and drops.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use RepcoordMirror qw(lake new_mirror has_no_warnings);
use RepcoordTest qw(start_server new_database new_node slots_and_origins literal);
use Test::More;

my $server = start_server('original');
my $node = new_node($server, 'app');

$node->sql(
	q{CREATE TABLE t (id serial, v text); CREATE TABLE archive (id int PRIMARY KEY);
	INSERT INTO t (v) VALUES ('first'); INSERT INTO archive VALUES (1), (2);
	SELECT repcoord.publish('lake', 't'), repcoord.publish('lake', 'archive', operations => '{insert}')}
);
my $mirror = new_mirror($node, 'lake')->flush;
my $folder = $mirror->location =~ s{^file://}{}r;
$node->sql('DELETE FROM archive WHERE id = 1');

sub files
{
	return join "\n", @{ lake('stored_files', $mirror->location) };
}

sub database_on
{
	my ($other) = @_;
	return bless { %$node, server => $other }, ref $node;
}

sub rejoins
{
	my ($on, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$on->sql("INSERT INTO t (v) VALUES ('$name'); SELECT repcoord.rejoin_mirrors()");
	return $mirror->on($on)->follows('t', $name);
}

my $slot = $node->sql('SELECT repcoord.mirror_slots()');
like($slot, qr/^repcoord_mirror_[0-9a-f]{32}$/, 'a mirror has one slot');
$node->sql('SELECT repcoord.rejoin_mirrors()');
$node->returns('SELECT slot_name FROM pg_replication_slots INTERSECT SELECT repcoord.mirror_slots()', $slot, 'a rejoin leaves a healthy mirror alone');

$mirror->alter(capture_interval => '20 ms');
my $written = $node->sql('CREATE TABLE unmirrored AS SELECT generate_series(1, 50000); SELECT pg_current_wal_lsn()');
$node->eventually_returns("SELECT '$written' - confirmed_flush_lsn < 300000 FROM pg_replication_slots", 't', 'the slot passes what is not mirrored');
$mirror->alter(capture_interval => '1 hour')->flush;

#
# The folder and the slot
#

rename $folder, "$folder.away" or die "rename: $!";
$node->sql(q{INSERT INTO t (v) VALUES ('while away')});
$mirror->hurry->reports('retrying', qr/could not open folder/, 'a folder that has gone away is reported');
ok(!-e $folder, 'and is not made again');
rename "$folder.away", $folder or die "rename: $!";
$mirror->follows('t', 'nothing is lost when it comes back');

# The worker cannot start while its mirror's row is locked.
sub without_worker
{
	my ($sql) = @_;
	my $session = $node->session;

	$mirror->flush;
	$session->query_safe('BEGIN; SELECT FROM repcoord.mirror FOR UPDATE');
	$mirror->kill_worker;
	$node->sql(qq{INSERT INTO t (v) VALUES ('in the gap'); $sql});
	$session->quit;
	return;
}

without_worker('SELECT pg_replication_slot_advance(repcoord.mirror_slots(), pg_current_wal_lsn())');
$mirror->reports('stopped', qr/is ahead of the mirror.*rejoin_mirrors/, 'a slot that someone has moved stops the mirror');
rejoins($node, 'it rejoins');
$mirror->holds('archive', 'SELECT generate_series(1, 2) AS id', 'with the rows that only it has');
$node->eventually_returns('SELECT count(*) FROM pg_replication_slots', 1, 'and leaves no slot behind');

without_worker('SELECT pg_drop_replication_slot(repcoord.mirror_slots())');
$mirror->reports('stopped', qr/slot "\w+" is missing/, 'so does a missing slot');
rejoins($node, 'it rejoins after that');

$node->sql('ALTER SYSTEM SET max_slot_wal_keep_size = 0');
$server->reload;
$node->wait_until(
	q{pg_switch_wal() IS NULL OR wal_status = 'lost' FROM pg_replication_slots, pg_logical_emit_message(false, 'x', 'x');
	CHECKPOINT}
);
$node->sql('ALTER SYSTEM RESET max_slot_wal_keep_size');
$server->restart;
$mirror->reports('stopped', qr/has been invalidated/, 'and an invalidated one');
rejoins($node, 'it rejoins after that too');

#
# Copies of the server
#

$server->stop;
$server->backup_fs_cold('cold');
$server->start;
$node->sql(q{INSERT INTO t (v) VALUES ('after the disk snapshot')});
$mirror->flush;
$server->backup('base');

my $before = files();
my $twin = PostgreSQL::Test::Cluster->new('twin');
$twin->init_from_backup($server, 'cold');
$twin->start;
$mirror->on(database_on($twin))->reports('stopped', qr/data directory.*repcoord\.rejoin\(\)/, 'a copy of the disk, slot and all, stops');
database_on($twin)->refuses('SELECT repcoord.rejoin_mirrors()', [qr/repcoord\.rejoin\(\)/], 'and its mirror cannot go on before its node');

# On another machine, it could have the same path.
database_on($twin)->sql(
	'UPDATE repcoord.mirror SET directory = repcoord.directory_hash(), version = version + 1; SELECT repcoord.take_over()');
$mirror->on(database_on($twin))->reports('stopped', qr/another server has written/, 'even if only the store can tell');
database_on($twin)->refuses(q{SELECT repcoord.export_query('lake', 'e', 'SELECT 1')}, [qr/another server has written/], 'and exports nothing');
is(files(), $before, 'it has not touched the files');
rejoins(database_on($twin), 'it rejoins into a folder of its own');
$twin->stop;
$mirror->follows('t', 'which leaves the original alone');

my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($server, 'base', has_streaming => 1);
$standby->start;
$server->wait_for_catchup($standby);
database_on($standby)->same_rows($node, [ 't', 'lake_live.t' ], 'a standby serves the live views');

$node->sql(q{ALTER SYSTEM SET synchronous_standby_names = 'absent'});
$server->reload;
$node->wait_until(q{current_setting('synchronous_standby_names') <> ''});
my $waiter = $node->session;
$waiter->query_until(qr/sent/, "\\echo sent\nINSERT INTO t (v) VALUES ('unconfirmed');\n");
$node->wait_until(q{count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'});
$mirror->hurry;
$node->wait_until(q{wait_event = 'transactionid' FROM pg_stat_activity WHERE backend_type = 'repcoord mirror'});
$node->returns(q{SELECT count(*) FROM lake_live.t WHERE v = 'unconfirmed'}, 0, 'a commit that waits for its standby is not captured');
$node->sql('ALTER SYSTEM RESET synchronous_standby_names');
$server->reload;
$waiter->quit;
$mirror->follows('t', 'until it is confirmed');

$server->wait_for_catchup($standby);
$before = files();
$standby->promote;
$mirror->on(database_on($standby))->reports('stopped', qr/promoted or restored/, 'a promoted standby stops');
is(files(), $before, 'without touching the files');

my $generation = $node->sql('SELECT generation FROM repcoord.mirror');

sub takes_over
{
	my ($copy, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $originals = sub { join "\n", grep { /$generation/ } split /\n/, files() };
	my $untouched = $originals->();

	$copy->sql("SELECT repcoord.rejoin(); INSERT INTO t (v) VALUES ('$name')");
	$mirror->on($copy)->follows('t', "$name goes on after rejoin()");
	$mirror->on($copy)->expire_garbage->holds('archive', 'SELECT generate_series(1, 2) AS id', 'with its archive');
	return is($originals->(), $untouched, 'and leaves the original\'s folder alone');
}

takes_over(database_on($standby), 'the standby');
$standby->stop;

my $clone = new_database($server, 'clone', 'TEMPLATE app');
$mirror->on($clone)->reports('stopped', qr/is a copy/, 'a database made from a template stops too');
$mirror->flush;
takes_over($clone, 'the clone');
$clone->sql('SELECT repcoord.drop_node()');
$node->sql(q{INSERT INTO t (v) VALUES ('after the clone')});
$mirror->follows('t', 'and its end is not the original\'s');

my $restored = new_database($server, 'restored');
$node->sql('GRANT SELECT ON lake_live.t TO PUBLIC');
$restored->sql((run_command([ $server->installed_command('pg_dump'), $node->dsn ]))[0]);
$restored->refuses('TABLE lake_live.t', [qr/no mirror feeds/], 'a restored dump has no mirror');
$restored->sql(sprintf q{SELECT repcoord.set_dsn('app', %s); SELECT repcoord.rejoin()}, literal($restored->dsn));
$restored->returns(q{SELECT check_name, object FROM repcoord.health() WHERE check_name ~ '^mirror'},
	'mirror_missing|lake_live', 'which health reports');
new_mirror($restored, 'lake')->follows('t', 'a new one takes its live views over');
$restored->returns(q{SELECT has_table_privilege('public', 'lake_live.t', 'SELECT')}, 't', 'with their grants');

#
# Endings
#

$server->safe_psql('postgres', 'DROP DATABASE restored');
is(slots_and_origins($server), '1|0', 'DROP DATABASE sends the worker away');

$node->sql(q{BEGIN; SELECT repcoord.drop_mirror('lake'); ROLLBACK});
my $last = $mirror->flush->target('t');
my $rows = $node->rows('SELECT id FROM t ORDER BY id');
$node->sql(q{SELECT repcoord.drop_mirror('lake')});
$node->eventually_returns(
	q{SELECT (SELECT count(*) FROM pg_replication_slots), to_regnamespace('lake_live'),
		(SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'repcoord mirror')},
	'0||0', 'drop_mirror leaves no slot, view or worker'
);
is(lake('rows', $last, ['id']), $rows, 'and keeps the files');

for my $ending ('SELECT repcoord.drop_node()', 'DROP EXTENSION repcoord CASCADE')
{
	$node->sql(
		sprintf q{SELECT repcoord.create_node('app', %s); SELECT repcoord.publish('lake', 't')},
		literal($node->dsn)
	);
	new_mirror($node, 'lake', $ending =~ /node/ ? (location => $mirror->location) : ())->flush;
	$node->sql($ending);
	$node->eventually_returns(
		q{SELECT (SELECT count(*) FROM pg_replication_slots), to_regclass('lake_live.t'),
			(SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'repcoord mirror')},
		'0||0', "nor does $ending"
	);
}

has_no_warnings($server, qr/other nodes may not reach/);
done_testing();
