# Each of a move's three nodes fails over, to a standby that has had all or that is from before the move's end.
# An administrator does it all.

use strict;
use warnings FATAL => 'all';

use RepcoordCases qw(open_session);
use RepcoordRoles qw(start_guarded_server set_hba admin_database login);
use RepcoordServers qw(new_standby await_standby set_dsn);
use RepcoordTenants qw(:all);
use Test::More;

my %root = map { $_ => admin_database(start_guarded_server($_), $_) } qw(hub w1 w2);
set_hba($_->server, 'local all all scram-sha-256', 'local replication all trust') for values %root;
my ($home, $writes, $standbys) = ('w1', 0, 0);

sub node
{
	my ($name) = @_;
	return login($root{$name}, 'ops');
}

my $write = 'UPDATE invoices SET n = n + 1 WHERE id = 1';

sub serving
{
	my @serving = grep { node($_)->sql("$write RETURNING 1") } grep { !(node($_)->attempt("BEGIN; $write; ROLLBACK"))[0] } qw(w1 w2);

	$writes += @serving;
	return "@serving";
}

node('hub')->create_node->sql('SET ROLE app;' . billing_schema() . q{RESET ROLE; SELECT repcoord.set_tenants('orgs'), repcoord.manage_schema('public', 'org')});
node('hub')->sql('SELECT ' . node($_)->add_worker_call) for qw(w1 w2);
node('hub')->sql('CALL repcoord.rebalance()');

for my $case ([qw(source lags)], [qw(target lags)], [qw(hub lags)], [qw(source keeps_up)], [qw(target keeps_up)], [qw(hub keeps_up)])
{
	my ($role, $lags) = ($case->[0], $case->[1] eq 'lags');
	my $target = $home eq 'w1' ? 'w2' : 'w1';
	my $name = { hub => 'hub', source => $home, target => $target }->{$role};
	my $what = "the $role, whose standby $case->[1]";
	my $standby = new_standby($root{$name}->server, 'standby' . ++$standbys);

	# The move waits for this writer, with its rows copied.
	my $writer = open_session($root{$home}, 'BEGIN; UPDATE invoices SET n = n WHERE id = 2');
	$root{hub}->attempt("SET statement_timeout = '500ms'; CALL repcoord.move_tenant('1', '$target')");
	$root{hub}->wait_until(q{count(*) > 0 FROM repcoord.tenant_move WHERE phase = 'catch_up'});
	is(serving(), $home, "$what: before, the source serves");

	# With its stream paused, the standby will still have the tenant's rows when the hub copies from it.
	my $is_stale = $lags && $name eq $home;
	node($name)->sql("SELECT repcoord.pause('hub_to_$name')") if $is_stale;
	await_standby($root{$name}->server, $standby);
	if ($lags)
	{
		$standby->stop;
		node($name)->sql("SELECT repcoord.resume('hub_to_$name')") if $is_stale;
		$writer->query_safe('COMMIT');
		$root{hub}->wait_until('NOT repcoord.has_tenant_work()');
		is(serving(), $target, 'and then the target');
		$root{hub}->sync;
		$standby->start;
	}
	$root{$name}->server->stop('immediate');
	$writer->query_safe('COMMIT') if !$lags && $name ne $home;
	$standby->promote;
	$standby->safe_psql('postgres', 'ALTER SYSTEM RESET ALL; SELECT pg_reload_conf()');
	$root{$name}->server->clean_node;
	$root{$name} = $root{$name}->on($standby);
	like(serving(), qr/^(|$target|@{[ $lags ? $target : $home ]})$/, 'never both, nor one that has given it up') if $name eq $home || !$lags && $name eq 'hub';

	set_dsn(node($name), $name, node($name)->dsn);
	$root{$name}->wait_until('is_active FROM repcoord.local_node');
	isnt(serving(), 'w1 w2', 'nor once it has taken over') if $name eq $home;
	set_dsn(node('hub'), $name, node($name)->dsn) if $name ne 'hub';
	node($name)->sql('SELECT repcoord.rejoin()');
	if ($is_stale)
	{
		$root{hub}->wait_until("state = 'streaming' FROM repcoord.status WHERE subscription = '${name}_to_hub'");
		node($name)->sql("SELECT repcoord.resume('hub_to_$name')");
	}
	$root{hub}->wait_until(q{bool_and(state = 'streaming') FROM repcoord.status});
	$root{hub}->sync->wait_until('NOT repcoord.has_tenant_work()');
	$root{hub}->sync;
	is(placed($root{hub}), "1|$target, 2|w2", 'the move has been made');
	is(serving(), $home = $target, 'the target serves');
	$root{hub}->sync->returns('SELECT n FROM invoices WHERE id = 1', $writes, 'with every write');
	lives_where_placed('and the rows are where they belong', @root{qw(hub w1 w2)});
	node('w2')->accepts('INSERT INTO invoices (org) VALUES (2)', 'the other tenant is served too');
	$root{$_}->returns(q{SELECT kind, error FROM repcoord.conflicts WHERE resolution = 'parked'}, '', "nothing is parked on $_") for qw(hub w1 w2);
}

done_testing();
