# Workers and hubs that come back from the past.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RepcoordServers qw(new_standby await_standby base_backup restore_dump both_hosts set_dsn);
use RepcoordTest qw(start_server new_node data_file);
use Test::More;

my $hub = new_node(start_server('hub'), 'hub');
my $spare_server = start_server('spare');

$hub->sql(data_file('metering.sql'));
$hub->sql(
	q{SELECT repcoord.collect('usage_events', 'worker_id', '{insert,update,delete}');
	CREATE TABLE pings (worker_id int, note text); SELECT repcoord.collect('pings', 'worker_id');
	CREATE TABLE notes (id int PRIMARY KEY, v text); SELECT repcoord.share('notes');
	INSERT INTO notes VALUES (1, 'old'), (2, 'old');
	CREATE SEQUENCE striped; SELECT repcoord.manage_sequence('striped', 'stripe', max_nodes => 8);
	CREATE SEQUENCE tickets; SELECT repcoord.manage_sequence('tickets', range_size => 100)}
);
my $w1 = $hub->new_worker(start_server('w1'), 'w1');
my $w2 = $hub->new_worker($spare_server, 'w2');
$hub->sync;

# Every id that any node has issued.
my %issued;
my $event = 'INSERT INTO usage_events (customer_id, quantity) SELECT min(id), 1 FROM customers';
my $events = 0;

sub draw
{
	my ($node, $name) = @_;
	my @ids = split /\n/, $node->sql(
		q{SELECT 's' || nextval('striped') FROM generate_series(1, 40);
		SELECT 't' || nextval('tickets') FROM generate_series(1, 40);}
		  . ($node->name =~ /hub/ ? '' : "$event RETURNING 'e' || id")
	);

	$events += grep { /^e/ } @ids;
	is(join(',', grep { $issued{$_}++ } @ids), '', "$name issues no id again");
	return;
}

sub is_level
{
	my ($name) = @_;

	$hub->sql('UPDATE customers SET name = name || 1; UPDATE plans SET name = name || 1');
	$hub->sync;
	$hub->returns('SELECT count(*), count(DISTINCT id) FROM usage_events', "$events|$events", "$name: the hub has every event, once");
	for my $worker ($w1, $w2)
	{
		$worker->same_rows($hub, $_, "$name: " . $worker->name . " has the hub's $_") for qw(plans notes);
	}
	return;
}

sub is_held_back
{
	my ($copy, $name) = @_;

	$copy->refuses($_, [ qr/maximum value/, qr/rejoin/ ], "$name issues no id")
	  for $event, q{SELECT nextval('striped')}, q{DO $$BEGIN PERFORM nextval('tickets'); END$$};
	$copy->reports('hub_to_w1', 'stopped', qr/copy of node "w1"/, "$name starts no stream");
	$copy->returns(q{SELECT severity FROM repcoord.health() WHERE check_name ~ '^node_'}, 'error', 'and health says so');
	return;
}

draw($w1, 'a worker');
$w1->sql(q{INSERT INTO pings (note) VALUES ('same'), ('same')});
$hub->sync;

# A base backup beside its original.  With no worker slot, not even a coordinator runs there.
my $backup = base_backup($w1->server, 'backup');
draw($w1, 'the original');
$w1->sql(q{INSERT INTO pings (note) VALUES ('lost'); INSERT INTO notes VALUES (3, 'from w1')});
$hub->sql(q{UPDATE notes SET v = 'new' WHERE id = 1; UPDATE plans SET name = 'missed'});
$backup->append_conf('postgresql.conf', "max_worker_processes = 0");
$backup->start;
my $copy = $w1->on($backup);
is_held_back($copy, 'a base backup');
$backup->append_conf('postgresql.conf', 'max_worker_processes = 20');
$backup->restart;
$copy->refuses('SELECT repcoord.rejoin()', [ qr/still running/, qr/set_dsn/ ], 'it cannot rejoin beside its original');
is_level('beside a copy');

$w1->server->stop;
$w1 = $copy;
set_dsn($w1, 'w1', $w1->dsn);
$w1->sql('SELECT repcoord.rejoin()');
draw($w1, 'the restored worker');
$w1->sql(q{INSERT INTO pings (note) VALUES ('same')});
is_level('after a base backup');
$hub->returns('SELECT note FROM pings ORDER BY 1', 'lost, same, same, same', 'rows without a key are neither lost nor doubled');

# A dump, restored in parallel.  Its rows are no newer than they were.
$copy = restore_dump($w1, $spare_server, 'w1_again', '--jobs=2');
draw($w1, 'the original');
$hub->sql(q{UPDATE notes SET v = 'newer' WHERE id = 2});
$hub->sync;
$copy->sql('VACUUM FULL notes');
is_held_back($copy, 'a restored dump');
$copy->refuses('SELECT repcoord.rejoin()', [ qr/DSN of node "hub"/, qr/set_dsn/ ], 'it asks for the DSNs');
$w1->server->stop;
$w1 = $copy;
set_dsn($hub, 'w1', $w1->dsn);
$w1->sql('SELECT repcoord.rejoin()');
draw($w1, 'the restored worker');
is_level('after a dump');
$hub->returns('SELECT v FROM notes ORDER BY id', 'new, newer, from w1', 'stale shared rows lose');

# The hub's standby misses some grants, and one worker is away when it is promoted.
my $standby = new_standby($hub->server, 'standby');
set_dsn($hub, 'hub', both_hosts($hub, $standby));
$hub->sync;
await_standby($hub->server, $standby);
$standby->stop;
for my $node ($w1, $w2, $hub)
{
	$node->sql(q{SELECT repcoord.reserve_ids('tickets', 150)});
	draw($node, $node->name);
}
my $allocated = $w1->sql(q{SELECT upper(repcoord.allocate_range('tickets', 100000))});
$w2->sql(q{INSERT INTO notes VALUES (4, 'from w2')});
$hub->sql(q{INSERT INTO plans VALUES (3, 'ghost'); INSERT INTO notes VALUES (5, 'from the old hub')});
$hub->sync;
$hub->server->stop('immediate');
$spare_server->safe_psql('postgres', 'ALTER DATABASE w2 ALLOW_CONNECTIONS false');
$standby->start;
$standby->promote;
$hub = $hub->on($standby);
$hub->wait_until('is_active FROM repcoord.local_node');
$spare_server->safe_psql('postgres', 'ALTER DATABASE w2 ALLOW_CONNECTIONS true');

$hub->returns("SELECT nextval('tickets') >= $allocated", 't', 'a promoted hub learns of grants from its workers');
$hub->reports('hub_to_w1', 'stopped', qr/forked/, 'its streams have lost their place');
$hub->sql('SELECT repcoord.rejoin()');
for my $node ($w1, $w2, $hub)
{
	$node->sql(q{SELECT repcoord.reserve_ids('tickets', 200)});
	draw($node, 'afterwards, ' . $node->name);
}
is_level('after a lossy failover of the hub');
$hub->returns(q{SELECT count(*) FROM repcoord.verify('usage_events')}, 0, 'events that a worker has lost are no difference');
$hub->returns('SELECT max(id) FROM notes', 5, 'the hub gets its own shared rows back');
$w2->returns(q{SELECT local_row->>'name' FROM repcoord.conflicts WHERE kind = 'delete_origin_differs'},
	'ghost', 'a row that the hub has lost is kept on record');
my $held = $w2->sql(q{SELECT currval('tickets') FROM nextval('tickets')});
$hub->returns("SELECT repcoord.id_owner('tickets', $held)", 'w2', 'the ledger knows what the absent worker holds');

# The hub comes back from a dump, in which every OID is another.
$copy = restore_dump($hub, $spare_server, 'hub_again', '--single-transaction');
draw($_, $_->name) for $hub, $w1, $w2;
$hub->sync;
$hub->server->stop;
$hub = $copy;
set_dsn($hub, @$_) for [ hub => $hub->dsn ], [ w1 => $w1->dsn ], [ w2 => $w2->dsn ];
$hub->sql('SELECT repcoord.rejoin()');
$hub->sync;
for my $node ($w1, $w2, $hub)
{
	$node->sql(q{SELECT repcoord.reserve_ids('tickets', 300)});
	draw($node, 'afterwards, ' . $node->name);
}
$hub->sql('ALTER TABLE usage_events ADD note text; ALTER TABLE plans ADD price int DEFAULT 3');
is_level('after a dump of the hub');
$w2->sql(q{UPDATE usage_events SET note = 'noted'});
$hub->sync->returns(q{SELECT bool_and(note = 'noted') FROM usage_events WHERE worker_id = 2}, 't', 'and DDL travels');

# A copy that is not to rejoin becomes a plain database.
$copy = restore_dump($w2, $spare_server, 'scratch');
$copy->sql('SELECT repcoord.drop_node()');
$copy->accepts("$event; UPDATE plans SET name = 'mine'", 'drop_node frees a copy');
is_level('and leaves the original alone');

done_testing();
