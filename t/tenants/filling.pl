# Tables are reconciled while a worker has the rows of a tenant that it does not serve.

use strict;
use warnings FATAL => 'all';

use RepcoordCases qw(open_session);
use RepcoordServers qw(new_standby await_standby set_dsn);
use RepcoordTenants qw(:all);
use RepcoordTest qw(start_server new_node);
use Test::More;

my $hub = new_node(start_server('hub'), 'hub');
$hub->sql(
	billing_schema() . q{ALTER TABLE orgs ADD balance int NOT NULL DEFAULT 0;
	SELECT repcoord.set_tenants('orgs'), repcoord.manage_schema('public', 'org'), repcoord.set_counter_column('orgs', 'balance')});
my ($w1, $w2) = map { $hub->new_worker(start_server($_), $_) } qw(w1 w2);
$hub->sql('CALL repcoord.rebalance()');
my $standbys = 0;

# Returns the writer that the move waits for, with its rows copied.
sub hold_move
{
	my ($source, $target) = @_;
	my $writer = open_session($source, 'BEGIN; UPDATE invoices SET n = n WHERE id = 2');

	$hub->attempt("SET statement_timeout = '500ms'; CALL repcoord.move_tenant('1', '" . $target->name . q{')});
	$hub->wait_until(q{count(*) > 0 FROM repcoord.tenant_move WHERE phase = 'catch_up'});
	$target->wait_until('count(*) > 0 FROM invoices WHERE id = 2');
	return $writer;
}

sub lagging_standby
{
	my ($node) = @_;
	my $standby = new_standby($node->server, 'standby' . ++$standbys);

	await_standby($node->server, $standby);
	$standby->stop;
	return $standby;
}

sub fail_over
{
	my ($node, $standby) = @_;

	$node->server->stop('immediate');
	$standby->start;
	$standby->promote;
	$node = $node->on($standby);
	set_dsn($node, $node->name, $node->dsn);
	$node->wait_until('is_active FROM repcoord.local_node');
	set_dsn($hub, $node->name, $node->dsn) if $node->name ne 'hub';
	$node->sql('SELECT repcoord.rejoin()');
	return $node;
}

sub await_reconciled
{
	my ($node, $since) = @_;

	return $node->wait_until("bool_and(state = 'ready' AND synced_at > '$since') FROM repcoord.subscribed_table");
}

sub all_have
{
	my ($query, $expected, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$hub->wait_until(q{bool_and(state = 'streaming') FROM repcoord.status});
	$hub->sync->wait_until('NOT repcoord.has_tenant_work()');
	$hub->sync->returns($query, $expected, $name);
	lives_where_placed('on its worker too', $hub, $w1, $w2);
	$hub->returns(q{SELECT table_name, error FROM repcoord.conflicts WHERE resolution = 'parked'}, '', 'and nothing is parked');
	return;
}

# The update is older than the row's arrival on w2, and gets there after the copy.
$w1->sql('INSERT INTO invoices (org, n) VALUES (1, 10), (1, 20)');
$hub->sync->sql(q{SELECT repcoord.pause('w1_to_hub')});
$w1->sql('UPDATE invoices SET n = 11 WHERE n = 10');
my $writer = hold_move($w1, $w2);
my $since = $hub->sql('SELECT now()');
$hub = fail_over($hub, lagging_standby($hub));
await_reconciled($w2, $since);
$hub->sql(q{SELECT repcoord.resume('w1_to_hub')});
$writer->quit;
all_have('SELECT n FROM invoices WHERE n > 0 ORDER BY 1', '11, 20', "a copy leaves an arriving tenant's rows their versions");

# Of the commits that the hub loses, the source has had the first, and the target both.
$w2->sql('INSERT INTO invoices (org, n) VALUES (1, 30); UPDATE orgs SET balance = balance + 1 WHERE id = 1');
$hub->sync;
$writer = hold_move($w2, $w1);
my $standby = lagging_standby($hub);
$hub->sql('BEGIN; INSERT INTO invoices (org, n) VALUES (1, 40); UPDATE orgs SET balance = balance + 10 WHERE id = 1; COMMIT');
$hub->sync;
$w2->sql(q{SELECT repcoord.pause('hub_to_w2')});
$hub->sql(
	q{BEGIN; INSERT INTO invoices (org, n) VALUES (1, 50); UPDATE orgs SET balance = balance + 100 WHERE id = 1;
	UPDATE invoices SET n = 12 WHERE n = 11; DELETE FROM invoices WHERE n = 20; COMMIT});
$w1->wait_until('count(*) = 1 FROM invoices WHERE n = 50');
$since = $hub->sql('SELECT now()');
$hub = fail_over($hub, $standby);
await_reconciled($w1, $since);
$w2->sql(q{SELECT repcoord.resume('hub_to_w2')});
$writer->quit;
all_have('SELECT sum(n), (SELECT sum(balance) FROM orgs) FROM invoices', '101|11', 'the target keeps only those lost commits that the source gives back');

# A promoted worker serves nothing until its copies are over.  It has writes that the hub lacks.
$hub->sql(q{SELECT repcoord.pause('w1_to_hub')});
$w1->sql('UPDATE invoices SET n = 31 WHERE n = 30; DELETE FROM invoices WHERE n = 40; UPDATE orgs SET balance = balance + 1000');
$standby = lagging_standby($w1);
my $mark = $hub->sql('INSERT INTO plans VALUES (2); SELECT repcoord.mark_position()');
$hub->wait_until("bool_and(kept_lsn >= '$mark') FROM repcoord.outbox_reader, repcoord.mark_position()");
$since = $hub->sql('SELECT now()');
$w1 = fail_over($w1, $standby);
await_reconciled($w1, $since);
$hub->sql(q{SELECT repcoord.resume('w1_to_hub'); SELECT repcoord.rejoin()});
all_have('SELECT sum(n), (SELECT sum(balance) FROM orgs) FROM invoices', '62|1011', "a promoted worker's unsent writes outlast its copies");

# The hub loses a whole move, and reads the old worker's rows before they are removed, which a writer on the hub delays.
$w1->sql('INSERT INTO invoices (org, n) VALUES (1, 100)');
$hub->sync;
$standby = lagging_standby($hub);
$writer = hold_move($w1, $w2);
my $delay = open_session($hub, 'BEGIN; UPDATE invoices SET n = n WHERE id = 1');
$writer->quit;
$w2->wait_until(q{state = 'serving' FROM repcoord.held_tenant WHERE tenant = '1'});
$w1->wait_until(q{state = 'left' FROM repcoord.held_tenant WHERE tenant = '1'});
$hub = fail_over($hub, $standby);
undef $delay;
all_have('SELECT sum(n) FROM invoices', 162, 'rows that the hub has are no news from their old worker');

# The lost commits leave the target's rows as they were, and are later than the source's unsent writes.
$_->sql(q{ALTER SYSTEM SET repcoord.purge_interval = '200ms'; SELECT pg_reload_conf()}) for $hub, $w1, $w2;
$hub->wait_until(q{count(*) = 0 FROM repcoord.row_version WHERE relid = 'invoices'::regclass});
$writer = hold_move($w2, $w1);
$hub->sql(q{SELECT repcoord.pause('w2_to_hub')});
$w2->sql(q{SELECT repcoord.pause('hub_to_w2'); UPDATE invoices SET n = 1000 WHERE id = 1; INSERT INTO invoices VALUES (-1, 1, 2000)});
$standby = lagging_standby($hub);
$hub->sql('UPDATE invoices SET n = 5 WHERE id = 1; INSERT INTO invoices VALUES (-1, 1, 5)');
$w1->wait_until('count(*) = 2 FROM invoices WHERE n = 5');
$hub->sql('UPDATE invoices SET n = 0 WHERE id = 1; DELETE FROM invoices WHERE id = -1');
$w1->wait_until('count(*) = 0 FROM invoices WHERE n = 5');
$since = $hub->sql('SELECT now()');
$hub = fail_over($hub, $standby);
await_reconciled($w1, $since);
$hub->sql(q{SELECT repcoord.resume('w2_to_hub')});
$w2->sql(q{SELECT repcoord.resume('hub_to_w2')});
$writer->quit;
all_have('SELECT sum(n) FROM invoices', 3162, 'the target keeps no version of a lost commit');

# The hub loses an update and the move after it.  A worker that is away keeps the entry of the update before from being purged.
move($hub, 1, 'hub');
$hub->sql(q{SELECT repcoord.pause('w2_to_hub'); UPDATE invoices SET n = 1001 WHERE id = 1});
$since = $hub->sql('SELECT now()');
$w1->wait_until("seen > '$since' FROM repcoord.table_peer WHERE relid = 'invoices'::regclass");
$standby = lagging_standby($hub);
$hub->sql('UPDATE invoices SET n = 1002 WHERE id = 1');
move($hub, 1, 'w1');
$hub = fail_over($hub, $standby);
$hub->sql(q{SELECT repcoord.resume('w2_to_hub'); SELECT repcoord.rejoin()});
all_have('SELECT n IN (1001, 1002) FROM invoices WHERE id = 1', 't', 'the lost update goes or, if that entry is purged first, comes back');

# The hub loses its acknowledgement of the worker's writes too, whose entries are purged.  It starts anew before the worker does.
$standby = lagging_standby($hub);
$w1->sql('INSERT INTO invoices (org, n) VALUES (1, 10000); UPDATE invoices SET n = 1003 WHERE id = 1; DELETE FROM invoices WHERE n = 2000');
$w1->wait_until(q{count(*) = 0 FROM repcoord.row_version WHERE relid = 'invoices'::regclass});
$w1->sql(q{SELECT repcoord.pause('hub_to_w1')});
my $snapshots = open_session($w1, 'BEGIN; SELECT txid_current()');
$since = $hub->sql('SELECT now()');
$hub = fail_over($hub, $standby);
$hub->wait_until(q{start_lsn IS NULL FROM repcoord.subscription WHERE name = 'w1_to_hub'});
$w1->sql(q{SELECT repcoord.resume('hub_to_w1')});
await_reconciled($w1, $since);
$snapshots->quit;
all_have('SELECT n FROM invoices WHERE n >= 1000 ORDER BY 1', '1003, 10000', 'a worker keeps the writes that its hub has lost');

done_testing();
