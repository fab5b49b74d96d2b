# A node gets back the shared rows of commits that it has lost, although its own stream has kept its place.

use strict;
use warnings FATAL => 'all';

use RepcoordServers qw(new_standby await_standby both_hosts set_dsn);
use RepcoordTest qw(start_server new_node literal);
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

# In a mesh, x loses a commit that y has had.  z has not, and takes only y's own changes.
my $conf = q{repcoord.purge_interval = '200ms'};
my $others = start_server('others', conf => $conf);
my ($x, $y, $z) = (new_node(start_server('x', conf => $conf), 'x'), map { new_node($others, $_) } qw(y z));
$_->sql(q{CREATE TABLE t (id int PRIMARY KEY, v text); SELECT repcoord.set_conflict_policy('t', 'last_update_wins'), repcoord.publish('main', 't')}) for $x, $y, $z;
for my $node ($x, $y, $z)
{
	$node->sql(sprintf q{SELECT repcoord.subscribe('from_%s', %s, '{main}', copy_data => false, origin => 'none')}, $_->name, literal($_->dsn))
	  for grep { $_ != $node } $x, $y, $z;
}
$x->sql(q{INSERT INTO t VALUES (1, 'old'), (2, 'old')});
$_->sync for $x, $y, $z;

$z->sql(q{SELECT repcoord.pause('from_x')});
$x->sql('SELECT repcoord.pause()');
$y->wait_until('count(*) = 2 FROM pg_replication_slots WHERE active');
my $standby = new_standby($x->server, 'standby');
$standby->stop;
$x->sql(q{INSERT INTO t VALUES (3, 'new'); UPDATE t SET v = 'new' WHERE id = 1; DELETE FROM t WHERE id = 2});
my $had = $y->sync->sql('SELECT now()');
$z->wait_until("count(*) > 0 FROM repcoord.table_peer WHERE seen > '$had'");

$x->server->stop('immediate');
$standby->start;
$standby->promote;
$x = $x->on($standby);
set_dsn($_, 'x', $x->dsn) for $x, $y, $z;
$x->wait_until('is_active FROM repcoord.local_node');
for my $node ($x, $z, $y)
{
	$node->sql('SELECT repcoord.resume(); SELECT repcoord.rejoin()');
	$node->sync;
}
$_->sync->returns('TABLE t ORDER BY id', '1|new, 3|new', $_->name . ' of a mesh has the rows') for $x, $y, $z;

done_testing();
