# Where tenants' rows live, and who may write them.

use strict;
use warnings FATAL => 'all';

use RepcoordCases qw(:all);
use RepcoordTenants qw(:all);
use Test::More;

my $elsewhere = qr/55R10/;

scenario 'a schema becomes a fleet' => sub {
	my ($hub, $w1, $w2) = fleet(2, billing_schema() . q{
		CREATE TABLE notes (id int PRIMARY KEY, invoice bigint REFERENCES invoices); CREATE TABLE stars (note int REFERENCES notes);
		CREATE TABLE log (org int, line text);
		SELECT repcoord.set_tenants('orgs'), repcoord.manage_schema('public', tenant_column => ' Org')});

	$hub->returns('SELECT table_name, direction, route_by FROM repcoord.rules ORDER BY 1', 'public.invoices|colocate|org, public.orgs|colocate|id, public.plans|distribute|', 'rules');
	$hub->returns('SELECT check_name, object FROM repcoord.health()', join(', ', map { "table_left_out|public.$_" } qw(log notes stars)), 'the tables that stay home are named');
	$hub->sql(q{SELECT repcoord.unmanage(t) FROM unnest('{log,notes,stars}'::regclass[]) t});
	is(placed($hub), '1|hub, 2|hub', 'present tenants stay on the hub');
	lives_where_placed('so workers have none of their rows', $hub, $w1, $w2);

	$hub->sql('CALL repcoord.rebalance()');
	is(placed($hub), '1|w1, 2|w2', 'rebalance() spreads them');
	$hub->returns(q{SELECT DISTINCT relreplident FROM pg_class WHERE relname IN ('orgs', 'invoices')}, 'd', 'no table needs another identity');
	$w1->sql('INSERT INTO invoices (org) VALUES (1); UPDATE invoices SET n = 1 WHERE id = 1; DELETE FROM invoices WHERE id = 2');
	$hub->sql(q{INSERT INTO invoices (org) VALUES (2), (NULL); UPDATE orgs SET name = 'B' WHERE id = 2; DELETE FROM invoices WHERE id = 3});
	my $made = $w2->sql(q{WITH made AS (INSERT INTO orgs (name) VALUES ('c') RETURNING id) INSERT INTO invoices (org) TABLE made RETURNING org});
	settle();
	$hub->sql(q{INSERT INTO orgs (id) VALUES (10), (11); INSERT INTO invoices (org) VALUES (10), (11)});
	settle();
	is(placed($hub), "1|w1, 10|w1, 11|w1, 2|w2, $made|w2", 'one made on a worker lives there, and one made on the hub goes to the emptiest');
	$w1->accepts('UPDATE invoices SET n = 5 WHERE org = 10', 'which serves it');
	settle();
	lives_where_placed('both sides write', $hub, $w1, $w2);
	$hub->returns('SELECT count(*), sum(n) FROM invoices', '8|6', 'and the hub has all');

	$hub->returns(q{SELECT repcoord.tenant_worker(' 02')}, 'w2', 'a key is read as its type');
	$hub->returns('SELECT subscription, tenants FROM repcoord.status ORDER BY 1', 'hub_to_w1|3, hub_to_w2|2, w1_to_hub|3, w2_to_hub|2', 'status');
	like($hub->sql('SELECT repcoord.metrics()'), qr/^repcoord_tenants\{node="w1",state="placed"\} 3$/m, 'metrics');
	all_return(q{SELECT * FROM repcoord.verify('invoices')}, '', 'verify() compares each node with its share');
	all_return('SELECT kind, error FROM repcoord.conflicts', '', 'there was no conflict');
	is_healthy($hub);

	$w1->refuses('\set VERBOSITY verbose' . "\nINSERT INTO invoices (org) VALUES (2)", [ $elsewhere, qr/tenant "2" is not served/ ], "another worker's tenant");
	$w1->refuses('\set VERBOSITY verbose' . "\nUPDATE invoices SET org = 2", $elsewhere, 'a change to such a tenant');
	$w1->refuses('SET session_replication_role = replica; INSERT INTO invoices (org) VALUES (2)', qr/not served/, 'whatever the role is');
	$w1->refuses('INSERT INTO invoices (org) VALUES (NULL)', [ qr/"org" is null/, qr/live on the hub/ ], 'no tenant');
	$_->refuses('UPDATE orgs SET id = 99 WHERE id = 1', qr/cannot change the key of tenant "1"/, 'a new key') for $hub, $w1;
	$hub->refuses('UPDATE invoices SET org = 2 WHERE org = 1', [ qr/off its worker/, qr/move both tenants/ ], 'a row that would change workers');
	$w1->sql('UPDATE invoices SET org = 11 WHERE org = 10; DELETE FROM orgs WHERE id = 1');
	$hub->sql('UPDATE invoices SET org = 2 WHERE org IS NULL');
	settle();
	lives_where_placed('other changes of tenant are carried out', $hub, $w1, $w2);
	is(placed($hub), "10|w1, 11|w1, 2|w2, $made|w2", 'a deleted tenant is gone');

	$w2->sql(q{INSERT INTO orgs (id) VALUES (1)});
	settle();
	$hub->returns(q{SELECT repcoord.tenant_worker('1')}, 'w2', 'and can be made again elsewhere');
	$hub->sql('TRUNCATE orgs CASCADE');
	settle();
	is(placed($hub), '', 'a truncate ends all');
	all_return('SELECT count(*) FROM invoices', 0, 'everywhere');
};

scenario 'bad input' => sub {
	my ($hub, $w1) = fleet(1, billing_schema() . q{CREATE TABLE t (id int PRIMARY KEY, org int, label text, must int NOT NULL); CREATE TABLE log (org int);
		CREATE TABLE pairs (a int, b int, PRIMARY KEY (a, b))});

	$hub->refuses($_, qr/no table of tenants.*set_tenants/s, "$_ comes too early") for q{SELECT repcoord.colocate('t', 'org')}, 'CALL repcoord.rebalance()';
	$hub->refuses(q{SELECT repcoord.set_tenants('pairs')}, qr/primary key of one column/, 'a key of two columns');
	$hub->sql(q{SELECT repcoord.set_tenants('orgs')});
	my %refused = (
		q{SELECT repcoord.set_tenants('plans')} => qr/has its tenants in table public.orgs/,
		q{SELECT repcoord.colocate('t', 'label')} => qr/has type text, and a tenant's key is an integer.*give it that type/s,
		q{SELECT repcoord.colocate('t', 'nope')} => qr/"nope".*does not exist/,
		q{SELECT repcoord.colocate('t', NULL)} => qr/must not be null/,
		q{SELECT repcoord.colocate('t', 'org', '{must}')} => qr/cannot keep column "must"/,
		q{SELECT repcoord.colocate('t', 'org', '{org}')} => qr/cannot keep column "org"/,
		q{SELECT repcoord.colocate('log', 'org')} => qr/has no key.*primary key/s,
		q{SELECT repcoord.colocate('orgs', 'plan')} => qr/colocated by its key/,
		q{SELECT repcoord.manage_schema('public', 'org_id')} => qr/no table of the schema has a column "org_id".*by "org"/s,
		q{SELECT repcoord.set_conflict_policy('orgs', 'park')} => qr/needs a policy that compares times/,
		q{CALL repcoord.move_tenant('7', 'w1')} => qr/tenant "7" does not exist.*public.orgs/s,
		q{CALL repcoord.move_tenant('x''; --', 'w1')} => qr/tenant "x'; --" does not exist/,
		q{CALL repcoord.move_tenant(NULL, 'w1')} => qr/"tenant" must not be null/,
		q{CALL repcoord.move_tenant('1', 'w9')} => qr/worker "w9" does not exist.*hub, w1/s,
		q{BEGIN; CALL repcoord.move_tenant('1', 'w1')} => qr/inside a transaction block/,
		q{CALL repcoord.drain_worker('hub')} => qr/is the hub/,
		q{SELECT repcoord.tenant_worker('7')} => qr/does not exist/);

	$hub->refuses($_, $refused{$_}, $_) for sort keys %refused;
	$hub->returns('SELECT table_name FROM repcoord.rules', 'public.orgs', 'no rule has changed');
	is(placed($hub), '1|hub, 2|hub', 'nor has a tenant');
	like($hub->messages(q{SELECT repcoord.colocate('t', 'org')}), qr/no index starts with the tenant column of public.t \(org\)/, 'a missing index');

	move($hub, 1, ' W1');
	$w1->refuses(q{CALL repcoord.move_tenant('1', 'hub')}, qr/is a worker, not a hub/, 'on a worker');
	$hub->refuses(q{SELECT repcoord.remove_worker('w1', false)}, qr/has 1 tenants.*drain_worker/s, 'removing a worker that has tenants');
	$hub->refuses(q{SELECT repcoord.unmanage('orgs')}, qr/must stay colocated/, "giving up the tenants' table");
	$hub->refuses(q{SELECT repcoord.colocate('t', 'must')}, qr/while workers have tenants/, 'another tenant column');
	$hub->refuses('ALTER TABLE t DROP org', qr/cannot drop column "org"/, 'dropping it');
	$hub->refuses('ALTER TABLE t ALTER org TYPE int USING org + 1', qr/new values of column "org"/, 'rewriting it');
};

for my $case ([ 'uuid', 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11' ], [ 'numeric', '1.0', '1.00' ], [ 'citext', q{O''Hara}, q{o''hara} ],
	[ 'timestamptz', '2026-01-01 01:00+01', '2026-01-01 00:00Z' ])
{
	my ($type, $key, $same) = @$case;

	scenario "a key of type $type" => sub {
		my ($hub, $w1) = fleet(1, qq{CREATE EXTENSION citext; CREATE TABLE orgs (id $type PRIMARY KEY); CREATE TABLE t (id int PRIMARY KEY, org $type);
			INSERT INTO orgs VALUES ('$key'); INSERT INTO t VALUES (1, '$same'); SELECT repcoord.set_tenants('orgs'), repcoord.manage_schema('public', 'org')});

		$hub->sql("SET TimeZone = 'Asia/Tokyo'; CALL repcoord.move_tenant('$same', 'w1')");
		$w1->sql("SET DateStyle = German; INSERT INTO t VALUES (2, '$key')");
		settle();
		all_return('SELECT id FROM t ORDER BY 1', '1, 2', 'equal keys are one tenant');
	};
}

scenario 'two workers make one tenant, and one key' => sub {
	my ($hub, $w1, $w2) = billing(2);

	$hub->sql(q{SELECT repcoord.pause('w2_to_hub')});
	$w2->sql(q{INSERT INTO orgs VALUES (7, 'second'); INSERT INTO invoices VALUES (70, 7, 2); INSERT INTO invoices VALUES (80, 2, 2)});
	$w1->sql(q{INSERT INTO orgs VALUES (7, 'first'); INSERT INTO invoices VALUES (80, 1, 1)});
	$hub->wait_until('count(*) = 1 FROM invoices WHERE id = 80');
	$hub->sql('SELECT repcoord.resume()');
	$w2->eventually_returns('SELECT count(*) FROM orgs', 1, 'the second gives the tenant up');
	is(parked($hub), 'orgs|apply_error, invoices|apply_error, invoices|apply_error', 'and its writes are parked');
	$hub->returns('SELECT name, n FROM orgs, invoices i WHERE orgs.id = 7 AND i.id = 80', 'first|1', "neither overwrites the other's");
	$hub->refuses(q{CALL repcoord.move_tenant('2', 'w1')}, qr/conflict \d+ on node "hub" is a parked change/, 'a tenant does not leave a parked change behind');

	settle_parked($hub, $_) for qw(keep_local apply_remote keep_local);
	is_healthy($hub);
	lives_where_placed('settling them levels all', $hub, $w1, $w2);
	$w1->returns('SELECT n FROM invoices WHERE org = 7', 2, "a parked row goes to its tenant's worker");
};

scenario 'migrations give tables their rules' => sub {
	my ($hub, $w1, $w2) = billing(2, 'CREATE TABLE tags (id int PRIMARY KEY); CREATE TABLE notes (id int PRIMARY KEY, invoice bigint); INSERT INTO tags VALUES (1), (2), (3)');

	$hub->sql(q{BEGIN; CREATE TABLE fees (id serial PRIMARY KEY, org int NOT NULL); INSERT INTO fees (org) VALUES (1), (2); COMMIT;
		CREATE TABLE taxes AS SELECT id, org FROM invoices; ALTER TABLE taxes ADD PRIMARY KEY (id);
		ALTER TABLE tags ADD org int; UPDATE tags SET org = id WHERE id < 3;
		ALTER TABLE notes ADD FOREIGN KEY (invoice) REFERENCES invoices; ALTER TABLE notes DROP CONSTRAINT notes_invoice_fkey;
		CREATE TABLE events (id int, org int, PRIMARY KEY (id)) PARTITION BY RANGE (id); CREATE TABLE events0 PARTITION OF events FOR VALUES FROM (0) TO (10);
		CREATE TABLE events1 (LIKE events INCLUDING ALL); INSERT INTO events1 VALUES (11, 1), (12, 2); ALTER TABLE events ATTACH PARTITION events1 FOR VALUES FROM (10) TO (20)});
	settle();
	$hub->returns(q{SELECT string_agg(substr(table_name, 8), ' ' ORDER BY table_name) FROM repcoord.rules WHERE direction = 'colocate'}, 'events fees invoices orgs tags taxes', 'colocated');
	$w1->returns(q{SELECT to_regclass('notes')}, '', 'one that has referred to tenants stays home');
	lives_where_placed('each worker has its share', $hub, $w1, $w2);

	$w1->sql('INSERT INTO fees (org) VALUES (1); INSERT INTO events VALUES (1, 1); UPDATE events SET id = 2 WHERE id = 11');
	$hub->sql(q{ALTER TABLE fees RENAME org TO owner; ALTER TABLE fees ALTER owner TYPE bigint; ALTER TABLE fees ADD secret text; SELECT repcoord.colocate('fees', 'owner', '{secret}');
		UPDATE fees SET secret = 's'; DROP TABLE taxes; CREATE TABLE taxes (id int PRIMARY KEY, org int); INSERT INTO taxes VALUES (1, 1); SELECT repcoord.unmanage('notes')});
	settle();
	move($hub, 1, 'w2');
	$w2->sql('UPDATE fees SET id = id + 50');
	settle();
	lives_where_placed('and follows them', $hub, $w1, $w2);
	$w2->refuses('SELECT secret FROM fees', qr/does not exist/, 'a hidden column stays home');
	$hub->returns(q{SELECT count(*) FROM fees WHERE secret = 's' AND id < 100}, 2, 'and keeps its values');
	is_healthy($hub);
};

for my $call (qw(share collect distribute))
{
	scenario "a table turns from $call to colocated, and back" => sub {
		my ($hub, $w1, $w2) = billing(2, "CREATE TABLE t (id int PRIMARY KEY, org int); SELECT repcoord.$call('t')");

		($call eq 'collect' ? $w1 : $hub)->sql('INSERT INTO t VALUES (1, 1), (2, 2)');
		settle();
		$hub->sql(q{SELECT repcoord.colocate('t', 'org')});
		settle();
		is_healthy($hub);
		lives_where_placed("each has only its tenant's rows", $hub, $w1, $w2);
		$w2->sql('INSERT INTO t VALUES (4, 2)');
		settle();
		$w1->sql(q{SELECT repcoord.note_seen('t', uuid, jsonb_build_object('time', now(), 'xid', 0)) FROM repcoord.node WHERE role = 'hub'});
		$hub->sql(q{SELECT repcoord.share('t')});
		settle();
		$w1->sql('INSERT INTO t VALUES (3, 2)');
		settle();
		all_return('SELECT id FROM t ORDER BY 1', '1, 2, 3, 4', 'and then all, those too that are older than its last purge');
	};
}

scenario 'a gap' => sub {
	my ($hub, $w1, $w2) = billing(2);

	gap([ $hub, 'DELETE FROM invoices WHERE id IN (1, 3); INSERT INTO orgs VALUES (5); INSERT INTO invoices (org) VALUES (5)' ],
		[ $w1, 'INSERT INTO orgs VALUES (6); INSERT INTO invoices (org) VALUES (6); UPDATE invoices SET n = 1 WHERE id = 2' ], [ $w2, 'DELETE FROM invoices WHERE id = 4' ]);
	is(placed($hub), '1|w1, 2|w2, 5|w1, 6|w1', 'tenants that were made in it are placed');
	$w1->accepts('UPDATE invoices SET n = n + 1', 'and served');
	settle();
	lives_where_placed('the rows are level', $hub, $w1, $w2);
	$hub->returns('SELECT org, n FROM invoices ORDER BY 1', '1|2, 5|1, 6|1', 'with every write');
	$w1->returns(q{SELECT count(*) FROM repcoord.row_version WHERE key_values = '{3}'}, 0, "a worker is not told of another's deletes");
	nothing_parked();
};

done_testing();
