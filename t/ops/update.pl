# ALTER EXTENSION UPDATE, in a fleet that runs, ends in the catalog of a fresh install and loses nothing.
#
# It takes each path that is shipped, and some to and from versions that are made up here.

use strict;
use warnings FATAL => 'all';

use File::Spec;
use PostgreSQL::Test::Utils qw(slurp_file append_to_file);
use RepcoordTest qw(start_server new_database data_file);
use Test::More;

my $server = start_server('server', conf => 'log_statement = none');
my $admin = new_database($server, 'admin');
my $current = $admin->sql(q{SELECT default_version FROM pg_available_extensions WHERE name = 'repcoord'});
my @earlier = split /\n/,
  $admin->sql("SELECT version FROM pg_available_extension_versions WHERE name = 'repcoord' AND version <> '$current'");

# The made-up versions.  Each update ends as a real one does, by securing its routines.
my $scripts = $server->config_data('--sharedir') . '/extension/repcoord--';
my $objects = slurp_file("$scripts$current.sql");
my $ending = 'SELECT repcoord.secure_routines();';
my $has_mirror = $objects =~ /create_mirror/;
my ($mark) = $objects =~ /\b(catalog_version_\d+)/;
my $changes = q{
	ALTER TABLE repcoord.conflict_policy SET (fillfactor = 90);
	ALTER TABLE repcoord.replication_set ADD made_at timestamptz DEFAULT pg_catalog.clock_timestamp();
	CREATE INDEX ON repcoord.id_range (node);
	CREATE INDEX ON repcoord.conflict (kind);
	CREATE INDEX ON repcoord.subscribed_table (state);
	CREATE INDEX ON repcoord.subscription (source);
	CREATE FUNCTION repcoord.novelty() RETURNS int LANGUAGE sql RETURN 1;
	CREATE OR REPLACE FUNCTION repcoord.clock() RETURNS timestamptz LANGUAGE sql RETURN statement_timestamp();
};
my %made_up = (
	later => $objects . $changes . $ending,
	"$current--later" => $changes . $ending,
	"$current--incompatible" => "ALTER VIEW repcoord.$mark RENAME TO catalog_version_999;",
	former => ($objects =~ s/$mark/catalog_version_0/gr) . $ending,
	"former--$current" => "ALTER VIEW repcoord.catalog_version_0 RENAME TO $mark; $ending"
);
append_to_file("$scripts$_.sql", $made_up{$_}) for keys %made_up;

my $databases = 0;

sub installed
{
	my ($version) = @_;
	my $database = new_database($server, 'db' . ++$databases);

	$database->sql("CREATE EXTENSION repcoord VERSION '$version'");
	return $database;
}

# The lines that only one of two databases has.
sub differences
{
	my ($updated, $fresh) = @_;
	my %balance;

	$balance{$_}++ for split /\n/, $updated->sql(data_file('catalog.sql'));
	$balance{$_}-- for split /\n/, $fresh->sql(data_file('catalog.sql'));
	return join "\n", map { ($balance{$_} > 0 ? 'updated: ' : 'fresh: ') . $_ } grep { $balance{$_} } sort keys %balance;
}

# It has a parked change, a policy, a shared row's version, a ledger with a block allocated, and a mirror.
sub new_fleet
{
	my ($version) = @_;
	my ($hub, $worker) = map { installed($version) } 1, 2;

	$hub->sql(sprintf q{SELECT repcoord.create_node('hub', $$%s$$)}, $hub->dsn);
	$hub->sql(
		data_file('metering.sql') . q{
		CREATE TABLE stock (id int PRIMARY KEY, n int NOT NULL); INSERT INTO stock VALUES (1, 0);
		SELECT repcoord.share('stock'), repcoord.set_counter_column('stock', 'n');
		ALTER TABLE usage_events ADD note text;}
		  . sprintf(q{SELECT repcoord.add_worker('w1', $$%s$$)}, $worker->dsn)
	);
	$hub->sync->sql(
		q{ALTER TABLE usage_events_w1 ADD CONSTRAINT small CHECK (quantity < 100);
		SELECT repcoord.allocate_range('usage_events_id_seq', 10)}
	);
	$worker->sql('INSERT INTO usage_events (customer_id, quantity) VALUES (1, 100)');
	$worker->sql(sprintf q{SELECT repcoord.publish('lake', 'usage_events'), repcoord.create_mirror('lake', '%s', '{lake}')},
		File::Spec->rel2abs(PostgreSQL::Test::Utils::tempdir()))
	  if $has_mirror;
	return ($hub->sync, $worker);
}

my $writes = "INSERT INTO usage_events (customer_id, quantity) VALUES (1, 1);\nUPDATE stock SET n = n + 1;\n";
my $records = q{SELECT sequence_name, node, low, high, state FROM repcoord.id_ranges ORDER BY low;
	SELECT id, remote_row FROM repcoord.conflicts WHERE resolution = 'parked';
	SELECT synced_at FROM repcoord.subscribed_table ORDER BY 1};

sub is_whole
{
	my ($hub, $worker, $before, $name) = @_;

	$hub->sync->returns($records, $before, "$name: ranges, parked changes and copies are as they were");
	$hub->sql(
		q{ALTER TABLE usage_events_w1 DROP CONSTRAINT small;
		SELECT repcoord.resolve_conflict(id, 'retry') FROM repcoord.conflicts WHERE resolution = 'parked';
		ALTER TABLE plans ADD price int DEFAULT 3}
	);
	$worker->sql(q{SELECT repcoord.reserve_ids('usage_events_id_seq', 2000000000);} . $writes);
	$hub->sync;
	$hub->same_rows($worker, $_, "$name: $_ is level") for qw(usage_events stock plans);
	return if !$has_mirror;

	$worker->sql(q{CALL repcoord.flush_mirror('lake')});
	$worker->same_rows($hub, [ 'usage_events', 'lake_live.usage_events' ], "$name: so is the mirror");
	return;
}

for my $path ((map { [ $_, $current ] } @earlier, 'former'), [ $current, 'later' ])
{
	my ($from, $to) = @$path;
	my ($old, $fresh) = map { installed($_) } $from, $to;
	my $update = "ALTER EXTENSION repcoord UPDATE TO '$to'";
	my $can_run = $old->sql('SELECT repcoord.standing()') eq 'sound';

	isnt(differences($old, $fresh), '', "$from is not $to");
	$old->sql($update);
	is(differences($old, $fresh), '', "$from is updated to what a fresh $to has");
	next if !$can_run;

	my ($hub, $worker) = new_fleet($from);
	my $before = $hub->rows($records);

	$worker->start_load($writes);
	for my $node ($hub, $worker)
	{
		$node->sql("BEGIN; $update; ROLLBACK; $update");

		my $events = $hub->sql('SELECT count(*) FROM usage_events');
		$hub->wait_until("count(*) > $events + 100 FROM usage_events");
	}
	is($worker->stop_load, 2, "$from to $to: the application meets no error");
	is(differences($_, $fresh), '', 'a node in use has that catalog too') for $hub, $worker;
	is_whole($hub, $worker, $before, "$from to $to");
	$hub->returns(q{SELECT count(*) FROM repcoord.health() WHERE check_name = 'update_available'},
		$to eq $current ? 0 : 2, 'health names the nodes whose version is not that of the files');
	$hub->sql('SELECT repcoord.drop_node()');
}

# SQL that is too new for the library
my ($hub, $worker) = new_fleet($current);
my $before = $hub->rows($records);

$hub->refuses(q{ALTER EXTENSION repcoord UPDATE TO 'incompatible'},
	[ qr/another library/, qr/Restart/ ], 'an update that needs the next library waits for the restart');

# A library that is too new for the SQL.  To this one, the worker has an earlier release's.
$worker->sql(
	qq{ALTER VIEW repcoord.$mark RENAME TO catalog_version_0;
	UPDATE pg_extension SET extversion = 'former' WHERE extname = 'repcoord'}
);
$server->restart;

my $remedy = qr/ALTER EXTENSION repcoord UPDATE/;
$worker->reports('hub_to_w1', 'stopped', $remedy, 'a node whose SQL is too old takes no changes');
$hub->reports('w1_to_hub', 'retrying', $remedy, 'and its subscribers wait');
$worker->returns("SELECT state, reason ~ 'ALTER EXTENSION' FROM repcoord.mirrors", 'stopped|t', 'as does its mirror')
  if $has_mirror;
$worker->returns('SELECT severity, check_name FROM repcoord.health()', 'error|node_mismatched', 'health says so');
$worker->refuses($_, [$remedy], "it refuses $_")
  for q{SELECT repcoord.publish('s', 'plans')}, 'SELECT repcoord.rejoin()', 'SELECT repcoord.drop_node()';
$worker->accepts($writes, "but not the application's writes");
$hub->sql('UPDATE stock SET n = n + 10');
$worker->sql('ALTER EXTENSION repcoord UPDATE');
is_whole($hub, $worker, $before, 'after the update');

$hub->sql("ALTER VIEW repcoord.$mark RENAME TO catalog_version_0");
$hub->refuses('ALTER TABLE plans ADD n int', [$remedy], 'a migration of a published table waits for the update');

done_testing();
