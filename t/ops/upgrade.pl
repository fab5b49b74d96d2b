# pg_upgrade of a hub and of a worker, each of which is both a source and a subscriber.
# With a second installation, the upgrade is from the older major to the newer.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RepcoordServers qw(upgrade upgrade_paths set_dsn);
use RepcoordTest qw(start_server new_metering_hub);
use Test::More;

my ($old, $new) = upgrade_paths();
my $hub = new_metering_hub(start_server('hub', install_path => $old), 'hub');
$hub->sql(
	q{CREATE TABLE log (n int); SELECT repcoord.distribute('log');
	CREATE TABLE notes (id serial PRIMARY KEY, v text DEFAULT 'none' CHECK (v <> '')); SELECT repcoord.share('notes');
	INSERT INTO notes VALUES (1, 'first')}
);
my $worker = $hub->new_worker(start_server('w1', install_path => $old), 'w1');
$hub->sync;

my $event = 'INSERT INTO usage_events (customer_id, quantity) VALUES (1, 1)';
my $copies = 'SELECT synced_at FROM repcoord.subscribed_table ORDER BY 1';
my @copies = map { $_->rows($copies) } $hub, $worker;

sub write_on
{
	my ($node) = @_;
	$node->sql($node->name eq 'hub'
		? 'INSERT INTO log SELECT generate_series(1, 100)'
		: "$event; UPDATE notes SET v = v || '+'");
	return;
}

sub is_level
{
	my ($name) = @_;

	write_on($_) for $hub, $worker;
	$hub->sync;
	$worker->same_rows($hub, $_, "$name: each row of $_ is there once") for qw(log usage_events notes);
	is_deeply([ map { $_->rows($copies) } $hub, $worker ], \@copies, "$name: nothing is copied again");
	$_->returns('SELECT count(*) FROM repcoord.conflicts', 0, "$name: no conflict") for $hub, $worker;
	return;
}

sub upgraded
{
	my ($node, $peer) = @_;
	my $name = $node->name;

	write_on($_) for $hub, $worker;
	$node->sql('CALL repcoord.prepare_upgrade()') for 1, 2;
	$node->refuses(q{UPDATE notes SET v = 'lost'}, [ qr/prepared for an upgrade/, qr/finish_upgrade/ ],
		"$name refuses writes that no slot would see");
	$node->refuses('ALTER TABLE plans ADD n int', [qr/prepared for an upgrade/], 'and DDL') if $name eq 'hub';
	write_on($peer);

	$node = $node->on(upgrade($node->server, "new_$name", $new));
	$node->refuses(q{UPDATE notes SET v = 'lost'}, [qr/finish_upgrade/], 'after pg_upgrade too');
	$node->returns('SELECT check_name FROM repcoord.health()', 'node_upgrading', 'health says what is left to do');
	$node->sql('CALL repcoord.finish_upgrade()') for 1, 2;
	return $node;
}

# An upgrade can be given up, and does not start while a subscriber is away.
$worker->sql('SELECT repcoord.pause()');
$hub->refuses('CALL repcoord.prepare_upgrade()', [qr/"hub_to_w1" is paused/], 'a paused stream is in the way');
$worker->sql('SELECT repcoord.resume()');
$hub->sql('CALL repcoord.prepare_upgrade()');
$worker->reports('hub_to_w1', 'retrying', qr/is being upgraded/, 'subscribers wait');
$hub->sql('CALL repcoord.finish_upgrade()');
is_level('given up');

$hub = upgraded($hub, $worker);
set_dsn($hub, 'hub', $hub->dsn);
is_level('the hub');

$worker = upgraded($worker, $hub);
set_dsn($hub, 'w1', $worker->dsn);
is_level('the worker');

$hub->sql('ALTER TABLE usage_events ADD note text; ALTER TABLE notes ADD n int');
$hub->sync;
$worker->returns(q{SELECT statements FROM repcoord.ddl_log WHERE table_name = 'public.notes'},
	'ALTER TABLE public.notes ADD n integer;', 'a migration changes nothing else, though defaults and constraints have new OIDs');
$worker->accepts(q{UPDATE usage_events SET note = 'n'; SELECT repcoord.reserve_ids('usage_events_id_seq', 2000000000)},
	'DDL and ID ranges work afterwards');
$hub->sync->returns(q{SELECT check_name FROM repcoord.health() WHERE check_name NOT IN ('weak_identity', 'misrouted_rows')}, '', 'the fleet is healthy');

done_testing();
