# A mirror among the node's other work: subscriptions, monitoring and pg_upgrade.

use strict;
use warnings FATAL => 'all';

use RepcoordMirror qw(new_mirror);
use RepcoordServers qw(upgrade upgrade_paths set_dsn);
use RepcoordTest qw(start_server new_node);
use Test::More;

my ($old, $new) = upgrade_paths();
my $source = new_node(start_server('source', conf => 'logical_decoding_work_mem = 64kB'), 'source');
my $node = new_node(
	start_server(
		'old',
		install_path => $old,
		conf => "repcoord.min_copy_range_size = '1MB'\nrepcoord.max_copy_workers = 2"
	),
	'app'
);

#
# Rows that a subscription brings
#

my $schema = 'CREATE TABLE early (id int PRIMARY KEY, v text); CREATE TABLE late (LIKE early INCLUDING ALL)';

$source->sql(
	qq{$schema; INSERT INTO early SELECT n, repeat('x', 1000) FROM generate_series(1, 3000) n; INSERT INTO late TABLE early;
	SELECT repcoord.publish('early', 'early'), repcoord.publish('late', 'late')}
);
$node->sql(
	qq{$schema; CREATE TABLE archive (id int PRIMARY KEY);
	CREATE FUNCTION gate() RETURNS boolean LANGUAGE sql RETURN pg_advisory_xact_lock_shared(1) IS NOT NULL;
	ALTER TABLE late ADD CHECK (id % 500 <> 0 OR gate());
	SELECT repcoord.publish('lake', 'early'), repcoord.publish('lake', 'archive', operations => '{insert}')}
);
my $mirror = new_mirror($node, 'lake')->flush;

$node->subscribe($source, 'early')->sync;
$mirror->follows('early', 'a copy that is large enough for ranges');
is($mirror->copies('early'), 1, 'reaches the mirror by its stream');

my $gate = $node->session;
my $publisher = $node->session;

$gate->query_safe('SELECT pg_advisory_lock(1)');
$node->subscribe($source, 'late');
$node->wait_until(q{count(*) = 2 FROM pg_stat_activity WHERE backend_type = 'repcoord load' AND wait_event = 'advisory'});
$publisher->query_until(qr/sent/, "\\echo sent\nSELECT repcoord.publish('lake', 'late');\n");
$node->wait_until(q{count(*) = 1 FROM pg_locks WHERE relation = 'late'::regclass AND NOT granted});
$_->quit for $gate, $publisher;
$node->sync;
$mirror->follows('late', 'a table that joins during its copy in ranges');

my $large = $source->session;

$large->query_safe(q{BEGIN; UPDATE early SET v = repeat('y', 100); DELETE FROM early WHERE id % 3 = 0});
$node->sync->wait_until(q{count(*) > 0 FROM pg_stat_activity WHERE backend_type = 'repcoord parallel' AND backend_xid IS NOT NULL});
$mirror->follows('early', 'a transaction that a parallel worker holds open is left out');
$large->query_safe('COMMIT');
$large->quit;
$node->sync;
$mirror->follows('early', 'until it commits');
is($mirror->copies('early'), 1, 'with no copy');

#
# Monitoring
#

my $watcher = 'SET SESSION AUTHORIZATION watcher;';
my $health = 'SELECT severity, check_name, object FROM repcoord.health()';

$node->sql('CREATE ROLE watcher IN ROLE pg_monitor');
$node->returns("$watcher $health", '', 'a node with a mirror is healthy');
like($node->sql("$watcher SELECT repcoord.metrics()"), qr/^repcoord_mirror_up\{mirror="lake"\} 1$/m, 'and has its metrics');

$node->sql(q{SELECT pg_create_logical_replication_slot('repcoord_mirror_stray', 'repcoord')});
$node->returns($health, 'warning|orphan_slot|repcoord_mirror_stray', 'a slot is not a mirror\'s by its name alone');
$node->sql(q{SELECT pg_drop_replication_slot('repcoord_mirror_stray')});

my $folder = $mirror->location =~ s{^file://}{}r;

rename $folder, "$folder.away" or die "rename: $!";
$node->sql('INSERT INTO archive VALUES (1)');
$mirror->hurry->reports('retrying', qr/could not open/, 'a mirror fails');
$node->returns("$watcher $health", 'warning|mirror_retrying|lake', 'which health tells pg_monitor');
$node->returns("$watcher SELECT problem ~ 'a superuser can see' FROM repcoord.health()", 't', 'without the error\'s text');
rename "$folder.away", $folder or die "rename: $!";

$node->sql(q{ALTER TABLE archive ADD day date});
$mirror->flush;
$node->sql(q{INSERT INTO archive VALUES (2, 'infinity')});
$mirror->hurry->reports('stopped', qr/no form for/, 'a mirror stops');
$node->returns("$watcher $health", 'error|mirror_stopped|lake', 'which health tells too, and does not call its slot an orphan');
like($node->sql("$watcher SELECT repcoord.metrics()"), qr/^repcoord_mirror_up\{mirror="lake"\} 0$/m, 'as do the metrics');

#
# pg_upgrade
#

$node->refuses('CALL repcoord.prepare_upgrade()', [ qr/mirror "lake" has stopped/, qr/resync_mirror/ ], 'it is in the way of an upgrade');
$mirror->alter(on_unrepresentable => 'null');

sub prepare
{
	my ($id) = @_;

	$source->sql("INSERT INTO early VALUES (-$id, 'before')");
	$node->sql("INSERT INTO archive VALUES ($id); DELETE FROM archive");
	$node->sql('CALL repcoord.prepare_upgrade()') for 1, 2;
	$node->returns('SELECT count(*) FROM pg_replication_slots', 0, 'a prepared node has no slot');
	$source->sql("DELETE FROM early WHERE id = $id + 1");
	return;
}

sub finish
{
	my ($id, $name) = @_;

	$node->sql('CALL repcoord.finish_upgrade()');
	set_dsn($node, 'app', $node->dsn);
	$mirror->on($node->sync)->follows('early', $name);
	$mirror->on($node)->holds('archive', "SELECT generate_series(1, $id) AS id, NULL::date AS day", 'and no row is missing from the archive');
	return;
}

prepare(3);
finish(3, 'the mirror goes on if the upgrade is given up');
prepare(4);
$node = $node->on(upgrade($node->server, 'new', $new));
$mirror->on($node)->reports('stopped', qr/finish_upgrade/, 'after pg_upgrade it waits');
finish(4, 'and then goes on');

done_testing();
