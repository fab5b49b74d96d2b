# Objects other than tables arrive at set-up, and follow later changes.  pg_dump is the judge.

use strict;
use warnings FATAL => 'all';

use RepcoordCases qw(:all);
use RepcoordSchema qw(dump_differences);
use Test::More;

sub same_schema
{
	my ($source, $target, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	settle();
	is(join("\n", dump_differences($source, $target, '--schema=app')), '', $name);
	return $target->returns('SELECT object, problem, fix FROM repcoord.schema_diff()', '', 'and schema_diff agrees');
}

my $home = q{CREATE ROLE app; CREATE ROLE reader; CREATE SCHEMA app AUTHORIZATION app; SELECT repcoord.publish_schema('main', 'app')};
my $objects = <<'SQL';
	CREATE EXTENSION btree_gist SCHEMA app;
	SET ROLE app;
	SET search_path = app;
	GRANT USAGE ON SCHEMA app TO reader;
	CREATE TYPE mood AS ENUM ('sad', 'glad');
	CREATE TYPE pair AS (a int, b mood);
	CREATE SEQUENCE tickets START 7;
	CREATE COLLATION plain (locale = 'C');
	CREATE FUNCTION twice(n int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT n * 2';
	CREATE FUNCTION is_sane(n int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql SET search_path = app AS 'BEGIN RETURN twice(n) < 1000; END';
	CREATE DOMAIN sane AS int CHECK (is_sane(VALUE));
	CREATE TABLE t (id int PRIMARY KEY, n sane DEFAULT twice(2), label text COLLATE plain, during int4range, tenant name,
		EXCLUDE USING gist (id WITH =, during WITH &&)) WITH (fillfactor = 80);
	CREATE INDEX t_twice ON t (twice(id));
	CREATE TABLE parts (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
	CREATE TABLE parts_1 PARTITION OF parts FOR VALUES FROM (0) TO (10);
	CREATE INDEX only_here ON parts_1 (n);
	CREATE FUNCTION rows_of() RETURNS SETOF t STABLE SECURITY DEFINER BEGIN ATOMIC SELECT * FROM t; END;
	REVOKE ALL ON FUNCTION rows_of FROM PUBLIC;
	CREATE PROCEDURE nothing(INOUT p pair) LANGUAGE plpgsql AS 'BEGIN END';
	CREATE CAST (mood AS int) WITH INOUT;
	CREATE AGGREGATE total (int) (sfunc = int4pl, stype = int, initcond = '0', finalfunc = twice, parallel = safe);
	CREATE FUNCTION near(int, int) RETURNS boolean IMMUTABLE RETURN abs($1 - $2) < 2;
	CREATE OPERATOR ~= (function = near, leftarg = int, rightarg = int, commutator = ~=);
	CREATE TEXT SEARCH DICTIONARY words (template = simple, stopwords = english);
	CREATE TEXT SEARCH CONFIGURATION search (copy = pg_catalog.simple);
	ALTER TEXT SEARCH CONFIGURATION search ALTER MAPPING FOR asciiword WITH words;
	CREATE VIEW v WITH (security_barrier) AS SELECT id, n FROM t WHERE id ~= 1;
	CREATE VIEW totals AS SELECT total(id) FROM v;
	ALTER VIEW v ALTER n SET DEFAULT 3;
	COMMENT ON VIEW v IS 'a view';
	COMMENT ON COLUMN v.n IS 'its column';
	CREATE MATERIALIZED VIEW m AS SELECT id FROM t;
	CREATE UNIQUE INDEX m_id ON m (id);
	CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.n := coalesce(NEW.n, 0) + 1; RETURN NEW; END';
	CREATE TRIGGER stamp BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION stamp();
	CREATE TRIGGER stamp BEFORE INSERT ON parts FOR EACH ROW EXECUTE FUNCTION stamp();
	CREATE CONSTRAINT TRIGGER later AFTER UPDATE ON t DEFERRABLE FOR EACH ROW EXECUTE FUNCTION stamp();
	ALTER TABLE t DISABLE TRIGGER later;
	CREATE RULE keep AS ON DELETE TO v DO INSTEAD NOTHING;
	CREATE STATISTICS both_of ON id, n FROM t;
	ALTER TABLE t ENABLE ROW LEVEL SECURITY;
	CREATE POLICY own ON t TO reader USING (tenant = current_user AND is_sane(id));
	GRANT SELECT ON v, t TO reader;
	GRANT UPDATE (n) ON t TO reader;
	CREATE TABLE base (id serial, n int CHECK (n > 0));
	CREATE TABLE heir (extra int) INHERITS (base);
	CREATE TABLE typed OF pair;
	CREATE UNLOGGED TABLE cache (key text PRIMARY KEY);
	CREATE SEQUENCE spare OWNED BY base.n;
	GRANT USAGE ON base_id_seq TO reader;
	REVOKE USAGE ON TYPE mood FROM PUBLIC;
	ALTER TABLE base ALTER n SET STATISTICS 50, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
	ALTER TABLE t CLUSTER ON t_pkey, SET (toast.autovacuum_enabled = off);
	ALTER TABLE parts_1 ADD CONSTRAINT positive CHECK (n > 0), ALTER n SET DEFAULT 1;
	COMMENT ON POLICY own ON t IS 'a policy';
	ALTER DEFAULT PRIVILEGES IN SCHEMA app GRANT SELECT ON TABLES TO reader;
	INSERT INTO heir (n) VALUES (1);
	INSERT INTO t (id) VALUES (1);
SQL

# Each is a migration of its own.
my @changes = (
	q{CREATE OR REPLACE FUNCTION near(int, int) RETURNS boolean IMMUTABLE RETURN abs($1 - $2) < 3; ALTER FUNCTION twice PARALLEL SAFE},
	q{CREATE FUNCTION thrice(n int) RETURNS int IMMUTABLE RETURN n * 3; CREATE INDEX ON t (thrice(id))},
	q{ALTER FUNCTION thrice RENAME TO triple; ALTER VIEW v RENAME TO w; ALTER VIEW w RENAME n TO number; ALTER TRIGGER stamp ON t RENAME TO mark},
	q{ALTER TABLE t RENAME TO u; ALTER TABLE u RENAME tenant TO owner; DROP TRIGGER later ON u},
	q{BEGIN; DROP VIEW w CASCADE; DROP FUNCTION rows_of; ALTER TABLE u ALTER n TYPE bigint; CREATE VIEW w AS TABLE u; COMMIT},
	q{ALTER TYPE mood ADD VALUE 'odd'; ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'; ALTER TABLE parts ADD feeling mood},
	q{ALTER POLICY own ON u USING (true); CREATE POLICY small ON u AS RESTRICTIVE USING (id < 5); REVOKE SELECT ON u FROM reader},
	q{GRANT SELECT ON ALL TABLES IN SCHEMA app TO reader; ALTER TABLE u RESET (fillfactor), DISABLE TRIGGER mark},
	q{ALTER TABLE base ADD note text, ALTER n TYPE bigint USING n * 2; ALTER TABLE base RENAME note TO remark; ALTER TABLE cache ADD value text},
	q{ALTER TYPE pair ADD ATTRIBUTE c text CASCADE; ALTER SEQUENCE tickets INCREMENT 2; ALTER SEQUENCE base_id_seq OWNED BY NONE; CREATE TABLE granted ()},
	q{ALTER TABLE base DROP remark, ALTER n SET STATISTICS -1, NO FORCE ROW LEVEL SECURITY; ALTER TABLE parts_1 DROP CONSTRAINT positive, DISABLE TRIGGER stamp},
	q{ALTER DEFAULT PRIVILEGES IN SCHEMA app REVOKE SELECT ON TABLES FROM reader; ALTER TABLE heir NO INHERIT base; ALTER TABLE cache SET LOGGED},
	q{RESET ROLE; DROP OWNED BY reader; DROP TABLE base, typed CASCADE},
	q{DROP FUNCTION triple CASCADE; DROP FUNCTION is_sane CASCADE; COMMENT ON FUNCTION twice IS 'doubles'},
	q{DROP POLICY small ON u; ALTER TABLE u DISABLE ROW LEVEL SECURITY; DROP OPERATOR ~= (int, int); DROP SEQUENCE tickets},
	q{DROP TABLE u CASCADE; DROP PROCEDURE nothing; DROP TYPE pair}
);

sub migrate
{
	my ($node, $sql) = @_;
	return $node->sql("SET ROLE app; SET search_path = app; $sql");
}

scenario 'objects arrive at set-up' => sub {
	my ($source, $target) = pair("$home; $objects");

	same_schema($source, $target, 'the subscriber has the same schema');
	$target->returns(q{SELECT casttarget::regtype FROM pg_cast WHERE castsource = 'app.mood'::regtype}, 'integer', 'and the cast, which that leaves out');
	$target->returns('SELECT n FROM app.t', '5', 'a trigger does not fire for a replicated row');
	$target->returns('INSERT INTO app.t (id) VALUES (2) RETURNING n', '5', 'but for its own, as does a default');
};

scenario 'objects follow changes' => sub {
	my ($source, $target) = pair($home);

	$source->sql($objects);
	same_schema($source, $target, 'they are made');
	for my $change (@changes)
	{
		migrate($source, $change);
		same_schema($source, $target, substr($change, 0, 70));
	}
	$target->returns('SELECT check_name FROM repcoord.health()', '', 'nothing is left over');
};

scenario 'objects change in a gap' => sub {
	my ($source, $target) = pair("$home; $objects");

	gap(sub { migrate($source, $_) for @changes[ 0 .. 11 ] });
	same_schema($source, $target, 'the subscriber has them as they are now');
};

my $tables = q{CREATE ROLE reader; CREATE SCHEMA app; GRANT USAGE ON SCHEMA app TO reader;
	CREATE TABLE app.t (id int PRIMARY KEY, tenant text, secret text); INSERT INTO app.t VALUES (1, 'a'), (2, 'b');
	CREATE TABLE app.e (id int PRIMARY KEY, n int); GRANT SELECT ON app.t, app.e TO reader};

scenario 'workers get what the tables of their fleet need' => sub {
	my ($hub, $w1) = fleet(1, qq{$tables; SELECT repcoord.distribute('app.t', exclude_columns => '{secret}'), repcoord.collect('app.e')});

	$hub->sql(
		q{CREATE FUNCTION helper() RETURNS text RETURN 'a';
		CREATE FUNCTION tenant() RETURNS text LANGUAGE plpgsql AS 'BEGIN RETURN helper(); END';
		CREATE FUNCTION unrelated() RETURNS int RETURN 1;
		ALTER TABLE app.t ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON app.t USING (tenant = tenant());
		REVOKE SELECT ON app.e FROM reader;
		CREATE VIEW app.shown AS SELECT id FROM app.t; CREATE VIEW app.hidden AS SELECT secret FROM app.t;
		CREATE VIEW app.above_hidden AS SELECT count(*) FROM app.hidden;
		CREATE FUNCTION app.peek() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.secret := 1; RETURN NEW; END';
		CREATE TRIGGER peek BEFORE INSERT ON app.t FOR EACH ROW EXECUTE FUNCTION app.peek();
		CREATE VIEW app.events AS SELECT n FROM app.e}
	);
	$hub->sql('SELECT ' . (my $w2 = spare_database('w2'))->add_worker_call);
	settle();
	for my $worker ($w1, $w2)
	{
		$worker->returns('SET ROLE reader; SELECT id FROM app.t', '1', 'row security is in force on ' . $worker->name);
		$worker->refuses('SET ROLE reader; TABLE app.e', [qr/permission denied/], 'and so is a revoke');
		$worker->returns(
			q{SELECT proname FROM pg_proc WHERE pronamespace::regnamespace::text IN ('public', 'app')
			UNION ALL SELECT viewname FROM pg_views WHERE schemaname = 'app' ORDER BY 1},
			'events, helper, shown, tenant', 'what is of no use to them, or names a hidden column, stays home'
		);
	}

	$hub->sql(q{CREATE OR REPLACE FUNCTION helper() RETURNS text RETURN 'b';
		BEGIN; DROP VIEW app.events; ALTER TABLE app.e ALTER n TYPE bigint; CREATE VIEW app.events AS SELECT n FROM app.e; COMMIT});
	settle();
	$w1->returns('SET ROLE reader; SELECT id FROM app.t', '2', "a function that only another's body names is followed");
	$w1->returns(q{SELECT atttypid::regtype FROM pg_attribute WHERE attrelid = 'app.events'::regclass}, 'bigint', 'as is a view over a collected table');
	$hub->returns('TABLE repcoord.rules ORDER BY 1',
		'repcoord_collected|app.e|collect|||{id,n}|{insert,update}, repcoord_distributed|app.t|distribute|||{id,tenant}|{delete,insert,truncate,update}',
		'the view of rules has both tables');

	$w1->sql('SET repcoord.replicate_ddl = off; DROP VIEW app.shown; ALTER TABLE app.t DISABLE ROW LEVEL SECURITY; CREATE INDEX ON app.t (tenant); CREATE TABLE app.own ()');
	$w2->sql(q{SET repcoord.replicate_ddl = off; CREATE OR REPLACE FUNCTION helper() RETURNS text RETURN 'c'; GRANT SELECT ON app.e TO reader});
	$hub->returns('SELECT node, object, problem FROM repcoord.schema_diff()',
		'w1|table app.t|differs, w1|view app.shown|missing, w2|routine public.helper()|differs, w2|table app.e|differs', 'the hub finds what differs');
	$hub->returns('SELECT DISTINCT fix FROM repcoord.schema_diff()', 'Call repcoord.repair_schema().', 'with the remedy');
	$hub->returns(q{SELECT count(*) FROM repcoord.health() WHERE check_name = 'schema_drift'}, 4, 'and so does health');
	$hub->returns(q{SELECT repcoord.repair_schema('w1')}, '2', 'and mends one worker');
	$hub->returns('SELECT repcoord.repair_schema(); SELECT count(*) FROM repcoord.schema_diff()', '2, 0', 'or all');
	$hub->refuses(q{SELECT repcoord.repair_schema('w3')}, [ qr/neither this node/, qr/schema_diff/ ], 'an unknown node is refused');
};

my $stays = q{CREATE FUNCTION first_room() RETURNS int RETURN 7;
	CREATE TABLE stays (id int PRIMARY KEY, room int DEFAULT first_room(), during int4range)};
my $collect = q{SELECT repcoord.collect('stays')};
my $no_overlaps = 'CREATE EXTENSION btree_gist; ALTER TABLE stays ADD EXCLUDE USING gist (room WITH =, during WITH &&)';

for my $case ([ 'at set-up', "$stays; $no_overlaps", 'SELECT' ], [ 'later', $stays, $no_overlaps ])
{
	my ($when, $schema, $migration) = @$case;

	scenario "a worker gets a default's function, and a constraint's extension $when" => sub {
		my ($hub, $w1) = fleet(1, "$schema; $collect");

		$hub->sql($migration);
		settle();
		$w1->returns(q{INSERT INTO stays VALUES (1, DEFAULT, '[1,5)') RETURNING room}, 7, 'the default works');
		$w1->refuses(q{INSERT INTO stays VALUES (2, 7, '[4,9)')}, [qr/exclusion constraint/], 'and so does the constraint');
	};
}

scenario 'a worker hears of our own triggers on a collected table before it has the table' => sub {
	my ($hub, $w1) = fleet(1, q{CREATE ROLE reader; CREATE TABLE d (id int PRIMARY KEY); SELECT repcoord.distribute('d')});

	# The set-up goes by the stream that is paused.
	$hub->sql('SELECT repcoord.pause()');
	$hub->wait_until(q{state = 'paused' FROM repcoord.status WHERE source = 'w1'});
	$hub->sql("$stays; GRANT SELECT ON stays TO reader; $collect; INSERT INTO d VALUES (1)");
	$w1->wait_until('count(*) = 1 FROM d');
	$hub->sql('SELECT repcoord.resume()');
	settle();
	$w1->returns('INSERT INTO stays VALUES (1) RETURNING room', 7, "it gets the default's function all the same");
	$hub->sql('REVOKE SELECT ON stays FROM reader');
	settle();
	$w1->refuses('SET ROLE reader; TABLE stays', [qr/permission denied/], 'and follows a revoke');
};

scenario "a hub's triggers act once for a worker's row" => sub {
	my $trigger = q{CREATE FUNCTION %1$s() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE %1$s SET n = n + 1; RETURN NULL; END';
		CREATE TRIGGER %1$s AFTER INSERT ON app.e FOR EACH ROW EXECUTE FUNCTION %1$s()};
	my ($hub, $w1) = fleet(
		1, join ';', $tables,
		(map { sprintf "CREATE TABLE %1\$s (id int PRIMARY KEY, n int NOT NULL); INSERT INTO %1\$s VALUES (1, 0); $trigger", $_ } qw(usage own kept sent)),
		q{ALTER TABLE app.e ENABLE ALWAYS TRIGGER usage; ALTER FUNCTION usage SET search_path = public;
		SELECT repcoord.set_counter_column(t, 'n'), repcoord.share(t) FROM unnest('{usage,own}'::regclass[]) t; SELECT repcoord.collect('app.e'), repcoord.distribute('sent')}
	);

	$w1->sql('INSERT INTO app.e VALUES (1)');
	settle();
	all_return('SELECT usage.n, own.n FROM usage, own', '1|1', 'one fires on the hub, and an ordinary one on the worker');
	$hub->returns('SELECT kept.n, sent.n FROM kept, sent', '0|0', "those that write the hub's tables are not in the worker's way");
};

scenario 'a trigger that always fires acts once for a row' => sub {
	my ($source) = pair(
		qq{$home; CREATE TABLE app.t (v text); CREATE FUNCTION app.shout() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.v := NEW.v || ''!''; RETURN NEW; END';
		CREATE TRIGGER shout BEFORE INSERT ON app.t FOR EACH ROW EXECUTE FUNCTION app.shout(); ALTER TABLE app.t ENABLE ALWAYS TRIGGER shout;
		INSERT INTO app.t VALUES ('a')}
	);

	$source->sql(q{INSERT INTO app.t VALUES ('b')});
	settle();
	all_return('TABLE app.t ORDER BY v', 'a!, b!', 'in a copy and in the stream');
};

scenario "a partition's objects stay with it" => sub {
	my ($source, $target) = pair(
		qq{$home; CREATE TABLE app.p (id int PRIMARY KEY, n int) PARTITION BY LIST (id); CREATE TABLE app.p1 PARTITION OF app.p FOR VALUES IN (1);
		CREATE VIEW app.v AS TABLE app.p1; CREATE INDEX own ON app.p1 (n); ALTER TABLE app.p1 ENABLE ROW LEVEL SECURITY; INSERT INTO app.p VALUES (1)}
	);

	for my $change ('DETACH PARTITION app.p1', 'ATTACH PARTITION app.p1 FOR VALUES IN (1)')
	{
		$source->sql("ALTER TABLE app.p $change");
		same_schema($source, $target, $change);
	}
};

scenario 'a worker shows no more than its hub' => sub {
	my ($hub, $w1) = fleet(
		1, qq{$tables; CREATE FUNCTION app.ok(id int) RETURNS boolean RETURN true; ALTER TABLE app.t ENABLE ROW LEVEL SECURITY;
		CREATE POLICY ok ON app.t USING (app.ok(id)); CREATE VIEW app.v AS TABLE app.e; CREATE VIEW app.w AS SELECT id FROM app.t; GRANT SELECT ON app.v, app.w TO reader;
		SELECT repcoord.distribute('app.t', exclude_columns => '{secret}'), repcoord.share('app.e')}
	);

	away($w1, [ $hub, 'REVOKE SELECT ON app.e FROM reader; DROP VIEW app.v' ]);
	$w1->returns(q{SELECT has_table_privilege('reader', 'app.e', 'SELECT'), to_regclass('app.v')}, 'f|', 'after it has been away');

	$w1->sql('CREATE VIEW mine AS TABLE app.w');
	$hub->sql('DROP VIEW app.w; CREATE OR REPLACE FUNCTION app.ok(id int) RETURNS boolean RETURN EXISTS (SELECT FROM app.t WHERE secret IS NULL)');
	settle();
	$w1->returns('SET ROLE reader; TABLE app.t', '', "when a policy's function comes to need a hidden column");
	$w1->refuses('SET ROLE reader; TABLE app.w', [qr/permission denied/], 'or a dropped view has to stay');
};

scenario "a subscriber's own objects stay" => sub {
	my $function = 'CREATE FUNCTION app.%s() RETURNS int RETURN %d';
	my ($source, $target) = pair(
		join(';', $home, (map { sprintf $function, $_, 1 } qw(same other)), 'CREATE TABLE app.t (id int PRIMARY KEY, n int DEFAULT 5 CHECK (n > 0))'),
		join(';', 'CREATE SCHEMA app', sprintf($function, 'same', 1), sprintf($function, 'other', 2))
	);

	like($target->messages('SELECT ' . $source->subscribe_call('main')), qr/routine app.other\(\): this node has another/, 'subscribe names the one that differs');
	$source->sql('CREATE OR REPLACE FUNCTION app.same() RETURNS int RETURN 3');
	settle();
	$target->returns('SELECT app.same(), app.other()', '3|2', 'one that is the same is followed');
	$target->returns('SELECT check_name, object FROM repcoord.health()', 'schema_drift|routine app.other()', 'the other is reported');

	$target->sql('CREATE VIEW mine AS SELECT app.same(); ALTER TABLE app.t DROP CONSTRAINT t_n_check, ALTER n DROP DEFAULT');
	$source->sql('DROP FUNCTION app.same');
	settle();
	$target->returns('SELECT object, problem FROM repcoord.schema_diff()',
		'column app.t.n|differs, constraint t_n_check on app.t|missing, routine app.other()|differs, routine app.same()|extra', 'as is one that is still in use');
	$target->returns('SELECT repcoord.repair_schema(); SELECT app.other()', '3, 1', 'repair_schema mends the rest');
};

scenario 'an owner revokes privileges from itself' => sub {
	my ($source, $target) = pair(
		qq{$home; SET ROLE app; CREATE TABLE app.audit (id serial PRIMARY KEY); INSERT INTO app.audit VALUES (1);
		REVOKE UPDATE, DELETE, TRUNCATE ON app.audit FROM app; REVOKE UPDATE ON app.audit_id_seq FROM app;
		CREATE FUNCTION app.f() RETURNS int RETURN 1; CREATE VIEW app.v AS SELECT 1}
	);

	same_schema($source, $target, 'at set-up');
	$target->refuses('SET ROLE app; DELETE FROM app.audit', [qr/permission denied/], 'and that is in force');
	$source->sql('REVOKE ALL ON app.audit, app.v FROM app; REVOKE ALL ON FUNCTION app.f FROM app; TRUNCATE app.audit; INSERT INTO app.audit VALUES (2)');
	same_schema($source, $target, 'and later');
	$target->returns(q{TABLE app.audit; SELECT count(*) FROM repcoord.verify('app.audit') v WHERE v::text ~ 'differ'}, '2, 0', 'the table is still truncated and read');
	$source->sql('GRANT ALL ON app.audit TO app');
	same_schema($source, $target, 'it gets them back');
};

scenario "a domain's check is not valid" => sub {
	my ($source, $target) = pair(
		qq{$home; CREATE DOMAIN app.price AS int CHECK (VALUE < 100); CREATE DOMAIN app.fee AS app.price; CREATE DOMAIN app.doc AS jsonb;
		CREATE DOMAIN app.tag AS text; CREATE TABLE app.t (id int PRIMARY KEY, fee app.fee, doc app.doc, tags app.tag[]);
		INSERT INTO app.t VALUES (1, -1, '1', '{""}'); ALTER DOMAIN app.price ADD CONSTRAINT positive CHECK (VALUE > 0) NOT VALID}
	);

	$source->sql(q{ALTER DOMAIN app.doc ADD CHECK (jsonb_typeof(VALUE) = 'object') NOT VALID; UPDATE app.t SET id = 2});
	same_schema($source, $target, 'it arrives');
	$source->sql(q{ALTER DOMAIN app.tag ADD CHECK (VALUE <> '') NOT VALID; UPDATE app.t SET id = 3});
	settle();
	$target->returns('SELECT id, fee, doc FROM app.t', '3|-1|1', 'older values are copied and updated, in an array too');
	$target->refuses('INSERT INTO app.t VALUES (4, -1)', [qr/"positive"/], 'it binds local writes');
	$source->sql('CREATE TABLE app.u (id int PRIMARY KEY, docs app.doc[]); INSERT INTO app.u SELECT 1, array_agg(doc) FROM app.t');
	settle();
	$target->returns('SELECT docs FROM app.u; SELECT * FROM repcoord.health()', '{1}', 'and in an array that comes after the check');
	$target->sql('ALTER DOMAIN app.fee ADD CONSTRAINT own CHECK (VALUE <> 5) NOT VALID');
	$source->sql('INSERT INTO app.t VALUES (5, 5)');
	settle();
	like(parked($target), qr/^app\.t\|/, "the subscriber's own binds replicated rows");
};

scenario "the names of a partition's inherited parts" => sub {
	my ($source, $target) = pair(
		qq{$home; CREATE TABLE app.t (id int PRIMARY KEY, n int CONSTRAINT up REFERENCES app.t) PARTITION BY RANGE (id);
		CREATE TABLE app.old (id int NOT NULL, n int CONSTRAINT up CHECK (n > 0)); ALTER TABLE app.t ATTACH PARTITION app.old DEFAULT;
		ALTER TABLE app.old RENAME TO rest; CREATE TABLE app.mid PARTITION OF app.t FOR VALUES FROM (0) TO (9) PARTITION BY RANGE (id);
		CREATE TABLE app.leaf PARTITION OF app.mid DEFAULT}
	);

	same_schema($source, $target, 'at set-up');
	$source->sql(
		q{CREATE INDEX a ON ONLY app.t (n); CREATE INDEX b ON ONLY app.mid (n); CREATE INDEX c ON app.leaf (n); CREATE INDEX d ON app.rest (n);
		ALTER INDEX app.a ATTACH PARTITION app.b; ALTER INDEX app.b ATTACH PARTITION app.c; ALTER INDEX app.a ATTACH PARTITION app.d}
	);
	same_schema($source, $target, 'of an index that is built level by level');
	$source->sql('ALTER INDEX app.old_pkey RENAME TO rest_pkey; ALTER INDEX app.leaf_pkey RENAME TO e; ALTER INDEX app.b RENAME TO mid_n_idx');
	same_schema($source, $target, 'and when they change');
};

scenario 'a schema that came with an object goes with it' => sub {
	my ($source, $target) = pair("$home; CREATE TABLE app.t (a int, b int); CREATE SCHEMA side; CREATE STATISTICS side.s ON a, b FROM app.t");
	my $side = q{SELECT to_regnamespace('side')};

	$target->returns($side, 'side', 'it comes');
	$source->sql('DROP SCHEMA side CASCADE');
	$target->sync->returns($side, '', 'and goes');
};

scenario 'a role is missing' => sub {
	my $elsewhere = RepcoordTest::start_server('elsewhere');
	my ($source) = pair(qq{$home; CREATE TABLE app.t (id int PRIMARY KEY); INSERT INTO app.t VALUES (1); GRANT SELECT ON app.t TO PUBLIC; GRANT USAGE ON SCHEMA app TO PUBLIC}, '');
	my $target = RepcoordTest::new_node($elsewhere, 'far')->subscribe($source, 'main')->sync;

	$source->sql(
		q{ALTER TABLE app.t ENABLE ROW LEVEL SECURITY; CREATE POLICY open ON app.t USING (true);
		CREATE POLICY narrow ON app.t AS RESTRICTIVE TO reader USING (id = 1);
		SET ROLE app; CREATE FUNCTION app.who() RETURNS name SECURITY DEFINER RETURN current_user}
	);
	$target->sync->sql('CREATE ROLE visitor');
	$target->returns('SET ROLE visitor; TABLE app.t', '', 'a table that lacks a policy shows no rows');
	$target->returns(q{SELECT to_regproc('app.who')}, '', "a function does not get another's rights");
	$target->returns(q{SELECT substring(problem FROM 'CREATE ROLE \w+') FROM repcoord.health() ORDER BY 1},
		'CREATE ROLE app, CREATE ROLE reader', 'health has the statements');

	$target->sql('CREATE ROLE app; CREATE ROLE reader');
	$source->sql('CREATE TABLE app.next ()');
	$target->sync->returns('SET ROLE visitor; SELECT id, app.who() FROM app.t', '1|app', 'both come with the next step');
	$elsewhere->stop;
};

scenario "core's publications stay home" => sub {
	my ($source, $target) = pair(
		q{CREATE TABLE t (id int PRIMARY KEY); CREATE PUBLICATION earlier FOR TABLES IN SCHEMA public; CREATE PUBLICATION single FOR TABLE t;
		SELECT repcoord.publish_schema('main', 'public')}
	);

	$source->sql('CREATE PUBLICATION later FOR TABLES IN SCHEMA public');
	$target->sync->returns('TABLE pg_publication', '', 'none comes');
	$target->returns('SELECT * FROM repcoord.health(); SELECT * FROM repcoord.schema_diff()', '', 'and none is missed');
};

scenario 'a subscription may take only tables' => sub {
	my ($source, $target) = pair(
		qq{$home; CREATE TYPE app.mood AS ENUM ('glad'); CREATE TABLE app.t (id int PRIMARY KEY, mood app.mood); INSERT INTO app.t VALUES (1, 'glad');
		ALTER TABLE app.t ENABLE ROW LEVEL SECURITY; GRANT SELECT ON app.t TO reader; CREATE VIEW app.v AS TABLE app.t}, ''
	);
	my $access = q{SELECT relrowsecurity, has_table_privilege('reader', oid, 'SELECT') FROM pg_class WHERE oid = 'app.t'::regclass};
	my $view = q{SELECT to_regclass('app.v')};

	$target->refuses('SELECT ' . $source->subscribe_call('main', q{objects => 'views'}), [ qr/unknown choice/, qr/"all" or "tables"/ ], 'there are two choices');
	$target->subscribe($source, 'main', q{objects => ' Tables'})->sync->returns($view, '', 'no view comes');
	$target->returns('TABLE app.t', '1|glad', "but a column's type does");
	$source->sql('ALTER TABLE app.t DISABLE ROW LEVEL SECURITY; REVOKE SELECT ON app.t FROM reader');
	$target->sync->returns($access, 't|t', 'row security and grants stay as they were at first');
	$target->subscribe($source, 'main', q{objects => 'all'})->sync->eventually_returns($view, 'app.v', 'until it asks for all');
	$target->sync->eventually_returns('SELECT check_name, object FROM repcoord.health()', 'schema_drift|table app.t', 'health then names what it has kept');
	$target->returns("SELECT repcoord.repair_schema(); $access", '1, f|f', 'which repair_schema takes away');
};

done_testing();
