# Tenants' keys of several types, and tables that get or lose their colocation.

use strict;
use warnings FATAL => 'all';

use RepcoordCases qw(:all);
use RepcoordTenants qw(:all);
use Test::More;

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

scenario 'a key that would print otherwise' => sub {
	my ($hub) = fleet(0, q{CREATE EXTENSION citext; CREATE TABLE orgs (id text PRIMARY KEY); INSERT INTO orgs VALUES ('Acme'); SELECT repcoord.set_tenants('orgs')});

	$hub->refuses('ALTER TABLE orgs ALTER id TYPE citext', qr/other names/, 'is refused');
	$hub->accepts('ALTER TABLE orgs ALTER id TYPE varchar', 'and one that would not is taken');
};

scenario 'what could go unseen' => sub {
	my ($hub, $w1, $w2) = billing(2, q{CREATE TABLE docs (id int PRIMARY KEY, org int); INSERT INTO docs VALUES (1, 1), (2, 2);
		CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO docs VALUES (OLD.id, 2); RETURN NULL; END';
		CREATE TRIGGER keep AFTER DELETE ON docs FOR EACH ROW EXECUTE FUNCTION keep()});

	$hub->sql('DELETE FROM docs');
	settle();
	lives_where_placed('a row that a trigger puts back for another tenant', $hub, $w1, $w2);
	$hub->sql(q{ALTER TABLE invoices RENAME org TO account; CREATE TABLE fees (id int PRIMARY KEY, account int);
		CREATE SCHEMA crm; CREATE TABLE crm.contacts (id int PRIMARY KEY, firm int REFERENCES orgs); SELECT repcoord.manage_schema('crm')});
	$hub->returns(q{SELECT route_by FROM repcoord.rules WHERE table_name::text ~ 'fees|contacts' AND direction = 'colocate' ORDER BY 1}, 'account, firm',
		"a column's new name, and a schema that names none");
	$hub->refuses(q{CREATE TABLE crm.made (id int PRIMARY KEY, org int GENERATED ALWAYS AS (id) STORED); SELECT repcoord.colocate('crm.made', 'org')}, qr/is generated/, 'a generated tenant column');
	$hub->sql(q{CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO plans VALUES (NEW.id); RETURN NULL; END';
		CREATE TRIGGER audit AFTER INSERT ON fees FOR EACH ROW EXECUTE FUNCTION audit(); INSERT INTO docs VALUES (3, NULL); ALTER TABLE fees ADD doc int REFERENCES docs});
	$hub->returns(q{SELECT check_name, object FROM repcoord.health() WHERE check_name ~ '^trigger|without' ORDER BY 1}, 'rows_without_tenant|public.docs, trigger_left_out|public.fees',
		'rows and triggers that the workers lack');
	$hub->sql(q{BEGIN; UPDATE orgs SET name = name; TRUNCATE orgs CASCADE; INSERT INTO orgs VALUES (2, 'b'); COMMIT});
	is(placed($hub), '2|w2', 'a tenant that is loaded again after a truncate');
	settle();
	lives_where_placed('all is level', $hub, $w1, $w2);
};

scenario 'a hidden column, a missing index and a move that waits' => sub {
	my ($hub, $w1, $w2) = billing(2, q{CREATE TABLE cards (id int PRIMARY KEY, org int, secret text);
		INSERT INTO cards VALUES (1, 1, 'hidden');
		CREATE TABLE bulk (id int PRIMARY KEY, org int, pad char(1000)); INSERT INTO bulk SELECT generate_series(1, 9000), NULL, '';
		SELECT repcoord.set_tenants('orgs'), repcoord.colocate('cards', 'org', '{secret}')});
	my $writer = open_session($w1, 'BEGIN; UPDATE invoices SET n = 1 WHERE id = 1');
	my $caller = start_call($hub, q{CALL repcoord.move_tenant('1', 'w2')});

	$hub->eventually_returns('SELECT check_name FROM repcoord.health() ORDER BY 1', 'move_waiting, tenant_index_missing', 'health() names both');
	$writer->query_safe('COMMIT');
	$caller->query_safe('SELECT');
	$w2->returns('TABLE cards', '1|1', 'the row moves without its hidden column');
};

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
