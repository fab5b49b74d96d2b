# Limits of a server that are in the way: its settings, and its disk.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node new_database has_setting);
use Test::More;

my $tight = "max_wal_senders = 2\nmax_worker_processes = 6\nrepcoord.max_subscriptions = 3\nmax_wal_size = 32MB\nmin_wal_size = 32MB";
my $hub = new_node(start_server('hub', conf => $tight), 'hub');
my $workers = start_server('workers');
my $cramped = new_database(start_server('cramped', conf => 'max_worker_processes = 3'), 'cramped');

$hub->sql(q{CREATE TABLE t (id int PRIMARY KEY); SELECT repcoord.distribute('t'), repcoord.publish('plain', 't')});
$hub->refuses('SELECT ' . $cramped->add_worker_call, [ qr/node "cramped" has no room/, qr/^max_worker_processes = 14$/m ], "a worker's limit is named, with a value");
$hub->new_worker($workers, $_) for qw(w1 w2 w3);
$hub->sync->returns(q{SELECT count(*) FROM repcoord.status WHERE state = 'streaming'}, 6, 'a hub takes more workers than it has senders or processes for');
$hub->refuses(
	'SELECT ' . new_database($workers, 'w4')->add_worker_call,
	[ qr/node "hub" has no room.*repcoord.max_subscriptions is 3, and 4 are needed/, qr/^repcoord.max_subscriptions = 14$/m ],
	'and names the limit that is in the way'
);
my $subscriber = new_node($workers, 'subscriber')->subscribe($hub, 'plain')->sync;

my $retention = q{SELECT severity, problem FROM repcoord.health() WHERE check_name = 'wal_retention'};
my $slot = $subscriber->sql('SELECT slot_name FROM repcoord.subscription');

sub with_free_space
{
	my ($size) = @_;
	return $hub->sql("SELECT severity, problem FROM repcoord.endangered_slots(pg_size_bytes('$size')) WHERE slot = '$slot'");
}

$subscriber->sql('SELECT repcoord.pause()');
$hub->wait_until("NOT active FROM pg_replication_slots WHERE slot_name = '$slot'");
$hub->sql(q{SELECT pg_logical_emit_message(false, 'filler', 'x'), pg_switch_wal()}) for 1 .. 4;
like($hub->sql("SET repcoord.max_retained_wal = '32MB'; $retention"), qr/^warning\|the slot retains \d+ MB of WAL$/m, 'a slot past the setting is reported');
is(with_free_space('1 GB'), '', 'below it, a roomy disk is no problem');
like(with_free_space('100 MB'), qr/^warning\|.*its disk has 100 MB free/, 'one that is filling is');
like(with_free_space('20 MB'), qr/^error\|/, 'and then an error');

my $free = 1024 * (split ' ', (PostgreSQL::Test::Utils::run_command([ qw(df -kP), $hub->server->data_dir ]))[0] =~ s/.*\n//r)[3];
cmp_ok(abs($hub->sql('SELECT repcoord.wal_space()') - $free), '<', $free / 2, 'the free space is that of the disk');

SKIP:
{
	skip 'idle_replication_slot_timeout is new in 18', 2 if !has_setting($hub->server, 'idle_replication_slot_timeout');
	$hub->sql(q{ALTER SYSTEM SET checkpoint_timeout = '1h'; ALTER SYSTEM SET max_wal_size = '1GB'; SELECT pg_reload_conf(); CHECKPOINT});
	$hub->sql(q{ALTER SYSTEM SET idle_replication_slot_timeout = '1s'; SELECT pg_reload_conf()});
	$hub->eventually_returns("SELECT problem ~ 'idle_replication_slot_timeout invalidates it' FROM ($retention) p", 't', 'an idle slot is reported while it is valid');
	ok(RepcoordTest::poll(sub { $hub->sql("CHECKPOINT; $retention") =~ /^error\|.*invalidated, as it was idle/ }), 'and afterwards, with the cause');
}

done_testing();
