# A node gets back the shared rows of commits that it has lost, although its own stream has kept its place.

use strict;
use warnings FATAL => 'all';

use RepcoordServers qw(new_standby await_standby both_hosts set_dsn);
use RepcoordTest qw(start_server new_node);
use Test::More;

my $hub = new_node(start_server('hub'), 'hub');
$hub->sql(
	q{CREATE TABLE notes (id int PRIMARY KEY, v text);
	INSERT INTO notes VALUES (1, 'old'), (2, 'old');
	SELECT repcoord.share('notes')}
);
my $worker = $hub->new_worker(start_server('w1'), 'w1');
$hub->sync;

for my $round (1, 2)
{
	my $is_purged = $round == 2;
	my $standby = new_standby($hub->server, "standby$round", conf => $is_purged ? q{repcoord.purge_interval = '100ms'} : '');

	set_dsn($hub, 'hub', both_hosts($hub, $standby));
	$hub->sync;

	# The hub acknowledges nothing that its standby lacks.
	$hub->sql(q{SELECT repcoord.pause('w1_to_hub')});
	$worker->wait_until('count(*) = 0 FROM pg_replication_slots WHERE active');
	await_standby($hub->server, $standby);
	$standby->stop;
	$hub->sql("INSERT INTO notes VALUES (10 + $round, 'new'); UPDATE notes SET v = 'round $round' WHERE id = 1; DELETE FROM notes WHERE id = 2");
	$worker->wait_until('count(*) = 0 FROM notes WHERE id = 2');
	my $expected = $hub->rows('TABLE notes ORDER BY id');

	$hub->server->stop('immediate');
	$standby->start;
	$standby->promote;
	$hub = $hub->on($standby);
	$hub->wait_until('is_active FROM repcoord.local_node');
	$hub->reports('hub_to_w1', 'stopped', qr/forked|is missing/, "the worker's stream has lost its place");
	$hub->sql(q{SELECT repcoord.resume('w1_to_hub')});
	$hub->wait_until(q{state = 'streaming' FROM repcoord.status WHERE subscription = 'w1_to_hub'});
	$worker->server->wait_for_log(qr/(serve_progress.*){3}/s, -s $worker->server->logfile) if $is_purged;

	# The worker starts anew only once the call has restarted the hub's stream.
	$worker->sql(q{SELECT repcoord.pause('hub_to_w1')});
	$hub->sql('SELECT repcoord.rejoin()');
	$hub->wait_until(q{state = 'streaming' FROM repcoord.status WHERE subscription = 'w1_to_hub'});
	$worker->sql(q{SELECT repcoord.resume('hub_to_w1')});
	$hub->wait_until(q{bool_and(state = 'streaming') FROM repcoord.status});
	$_->returns('TABLE notes ORDER BY id', $expected, $_->name . ' has the rows' . ($is_purged ? ', after purges too' : '')) for $hub->sync, $worker;
	$hub->sql(q{INSERT INTO notes VALUES (2, 'again')});
	$hub->sync;
}

done_testing();
