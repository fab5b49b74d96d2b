# No stream gets ahead of its source's synchronous standby, so a failover leaves no part of a transaction.

use strict;
use warnings FATAL => 'all';

use RepcoordServers qw(new_standby set_dsn);
use RepcoordTest qw(start_server new_node);
use Test::More;

my $hub = new_node(start_server('hub'), 'hub');
$hub->sql(
	q{CREATE TABLE balances (id int PRIMARY KEY, amount int);
	CREATE TABLE payments (amount int);
	INSERT INTO balances VALUES (1, 0);
	SELECT repcoord.share('balances'), repcoord.publish('main', 'payments')}
);
my $others = start_server('others');
my $worker = $hub->new_worker($others, 'w1');
my $subscriber = new_node($others, 'subscriber');
$hub->sync;
$subscriber->subscribe($hub, 'main')->sync;

my $standby = new_standby($hub->server, 'standby', synchronous => 1);
my $pay = 'BEGIN; INSERT INTO payments VALUES (5); UPDATE balances SET amount = amount + 5; COMMIT;';

sub have
{
	my ($amount, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is($worker->sql('SELECT amount FROM balances') . ' ' . $subscriber->sql('SELECT sum(amount) FROM payments'), "$amount $amount", $name);
}

# Returns the session, once a sender has given up waiting.
sub pay_with_no_standby
{
	my $session = $hub->session;

	$standby->stop;
	$session->query_until(qr/sent/, "\\echo sent\n$pay\n");
	$hub->wait_until(q{count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query = 'COMMIT;'});
	$hub->server->wait_for_log(qr/synchronous standby does not have its latest commits/, -s $hub->server->logfile);
	return $session;
}

$hub->sql($pay);
$_->sync for $hub, $subscriber;
have(5, 'streams run with a synchronous standby');

my $session = pay_with_no_standby();
have(5, 'a commit that waits for the standby is sent to nobody');
$hub->reports('hub_to_w1', 'retrying', qr/standby "standby" in synchronous_standby_names, which is not connected/, 'status says why');
$hub->eventually_returns(q{SELECT object, fix ~ 'synchronous_standby_names' FROM repcoord.health() WHERE check_name = 'standby_wait'}, 'hub_to_w1|t', 'and so does health');
$subscriber->reports('main', 'retrying', qr/synchronous_standby_names/, "and a subscriber's status");
$standby->start;
$session->quit;
$_->sync for $hub, $subscriber;
have(10, 'they get it once the standby has it');

$hub->sql(q{ALTER SYSTEM SET synchronous_standby_names = 'ANY 2 (standby, absent)'; SELECT pg_reload_conf()});
$hub->reports('hub_to_w1', 'retrying', qr/"ANY 2 .*not connected/, 'a quorum that is short is reported too');

$session = pay_with_no_standby();
$hub->server->stop('fast');
$hub->server->start;
$hub->sql('ALTER SYSTEM RESET synchronous_standby_names; SELECT pg_reload_conf()');
$_->sync for $hub, $subscriber;
have(15, 'or is no longer named; nor does the wait hold up a shutdown');

$standby->start;
$hub->sql(q{ALTER SYSTEM SET synchronous_standby_names = 'standby'; SELECT pg_reload_conf()});
$hub->wait_until(q{count(*) = 1 FROM pg_stat_replication WHERE sync_state = 'sync' AND flush_lsn >= pg_current_wal_flush_lsn()});
$session = pay_with_no_standby();
$hub->server->stop('immediate');
$standby->start;
$standby->promote;
$hub = $hub->on($standby);
set_dsn($_, 'hub', $hub->dsn) for $hub, $subscriber;
$hub->wait_until('is_active FROM repcoord.local_node');
$_->sql('SELECT repcoord.rejoin()') for $hub, $subscriber;
$_->wait_until(q{bool_and(state = 'streaming') FROM repcoord.status}) for $hub, $subscriber;
$_->sync for $hub, $subscriber;
$hub->returns('SELECT amount, (SELECT sum(amount) FROM payments) FROM balances', '15|15', 'after a failover, no part of a lost commit comes back');
have(15, 'on any node');

done_testing();
