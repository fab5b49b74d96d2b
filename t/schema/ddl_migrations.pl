# Migrations whose effect on the rows does not show in a table's definition,
# and those that go on while one of their tables waits to be read again.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node);
use RepcoordSchema qw(scenario new_pair follows same_schema same_definitions);
use Test::More;

my $server = start_server('migrations');
my $table = 'CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1), (2, 20)';
my $everything = q{SELECT repcoord.publish_schema('main', 'public')};

# The whole migration is over before the subscriber sees any of it.
sub while_paused
{
	my ($target, $source, $sql) = @_;

	$target->sql('SELECT repcoord.pause()');
	$target->wait_until(q{bool_and(state = 'paused') FROM repcoord.status});
	$source->sql($sql);
	$target->sql('SELECT repcoord.resume()');
	return $target->sync;
}

scenario 'values' => sub {
	my ($source, $target) = new_pair($server, "$table; $everything");

	follows($target, $source, $_, $_)
	  for 'ALTER TABLE t DROP v, ADD v float8 DEFAULT random()',
	  'ALTER TABLE t ADD w int DEFAULT 5, ALTER w SET DEFAULT NULL, ALTER id TYPE bigint',
	  'CREATE DOMAIN needed AS int NOT NULL; ALTER TABLE t ADD n needed DEFAULT 5',
	  'CREATE DOMAIN five AS int DEFAULT 5; ALTER TABLE t ADD f five DEFAULT NULL',
	  'EXPLAIN ANALYZE CREATE TABLE explained AS TABLE t';

	follows(
		$target, $source,
		q{CREATE FUNCTION audit() RETURNS event_trigger LANGUAGE plpgsql AS
			'BEGIN CREATE TEMP TABLE IF NOT EXISTS audit (); END';
		CREATE EVENT TRIGGER audit ON ddl_command_start WHEN TAG IN ('CREATE INDEX') EXECUTE FUNCTION audit();
		CREATE INDEX ON t (v)},
		'an index is noticed after an event trigger has made a table'
	);

	my $function = q{GRANT CREATE ON SCHEMA public TO app; SET ROLE app;
		CREATE FUNCTION twice(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1 * 2; END'};
	$source->sql('CREATE ROLE app');
	$target->sql($function);
	follows(
		$target, $source,
		"$function; CREATE TABLE own (id int PRIMARY KEY, v int DEFAULT twice(1) CHECK (twice(v) > 0),
			g int GENERATED ALWAYS AS (twice(id) + twice(1)) STORED); INSERT INTO own VALUES (1)",
		"a new table calls its owner's function"
	);
};

scenario 'rules' => sub {
	my ($source, $target) = new_pair(
		$server, qq{$table;
		CREATE TABLE p (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
		CREATE TABLE leaf PARTITION OF p DEFAULT; INSERT INTO p VALUES (1, 1);
		CREATE TABLE journal (LIKE t INCLUDING ALL); INSERT INTO journal TABLE t;
		CREATE TABLE keyless AS TABLE t;
		CREATE TABLE derived (id int PRIMARY KEY, v int, g int GENERATED ALWAYS AS (v * 2) STORED);
		INSERT INTO derived VALUES (1, 1);
		SELECT repcoord.publish('main', 't', 'v < 10'), repcoord.publish('main', 'leaf'),
			repcoord.publish('main', 'journal', operations => '{insert}'),
			repcoord.publish('main', 'keyless', operations => '{insert}'),
			repcoord.publish('main', 'derived', columns => '{id,g}')}
	);

	$source->sql('ALTER TABLE p ALTER v TYPE bigint USING v * 100');
	$target->sync->returns('TABLE leaf', '1|100', "a published partition gets its parent's USING");

	$source->sql('ALTER TABLE t ALTER v TYPE bigint USING 21 - v');
	$target->sync->returns('TABLE t', '2|1', 'a USING moves rows into and out of a filter');

	$source->refuses("ALTER TABLE $_", [ qr/double/, qr/HINT/ ], "without deletes, $_ is refused")
	  for 'journal ALTER id TYPE bigint USING id * 100 + 10 * random()',
	  'keyless ADD luck float8 DEFAULT random()', 'keyless ADD n serial PRIMARY KEY';
	$source->sql('ALTER TABLE journal ALTER id TYPE bigint USING id::bigint, ADD n serial');
	$target->sync->same_rows($source, 'journal', 'but a key may be widened');

  SKIP:
	{
		skip 'SET EXPRESSION needs PostgreSQL 17', 1 if $server->pg_version->major < 17;
		$source->sql('ALTER TABLE derived ALTER g SET EXPRESSION AS (v * 3)');
		$target->sync->returns('TABLE derived', '1|3', 'a column that travels as values gets the new ones');
	}
};

scenario 'a partition that is made apart and then attached' => sub {
	my ($source, $target) = new_pair(
		$server, qq{CREATE TABLE masked (id int PRIMARY KEY, secret text) PARTITION BY RANGE (id);
		CREATE TABLE keyless (id int) PARTITION BY RANGE (id);
		CREATE TABLE journal (id int) PARTITION BY RANGE (id);
		$everything, repcoord.publish('main', 'masked', 'id > 0', exclude_columns => '{secret}'),
			repcoord.publish('main', 'journal', operations => '{insert}')}
	);
	my $attach = sub {
		my ($parent, $n, $between) = @_;
		return "BEGIN; CREATE TABLE ${parent}_$n (LIKE $parent INCLUDING ALL); $between;
			ALTER TABLE $parent ATTACH PARTITION ${parent}_$n FOR VALUES FROM ($n - 10) TO ($n + 10); COMMIT;";
	};

	$source->sql($attach->('masked', 0, '') . q{INSERT INTO masked VALUES (1, 'x'), (-1, 'x')});
	$target->sync->returns('TABLE masked_0', '1', "it comes under its parent's rule");

	$source->sql($attach->('journal', $_, '') . "INSERT INTO journal VALUES ($_)") for 0, 20;
	$target->sync->returns('SELECT tableoid::regclass, id FROM journal ORDER BY id',
		'journal_0|0, journal_20|20', 'an empty one needs no copy');

	while_paused($target, $source, $attach->('keyless', 0, 'INSERT INTO keyless_0 VALUES (1)'));
	$target->returns('TABLE keyless', '1', 'its rows arrive once at a subscriber that was behind');
};

scenario 'while a table waits to be read again' => sub {
	my ($source, $target) = new_pair(
		$server, qq{$table; CREATE TYPE mood AS ENUM ('a', 'b', 'c');
		CREATE TABLE one (id int PRIMARY KEY, m mood); INSERT INTO one VALUES (1, 'a');
		CREATE TABLE two AS TABLE one; $everything}
	);
	my $convert = sub {
		join ';', map { "ALTER TABLE $_ ALTER m TYPE $_[0] USING m::text::$_[0]" } qw(one two);
	};
	my %migrations = (
		'a foreign key refers to its new column' => q{
			ALTER TABLE t ADD token uuid UNIQUE DEFAULT gen_random_uuid();
			CREATE TABLE child (token uuid REFERENCES t (token)); INSERT INTO child SELECT token FROM t},
		'a foreign key refers to a table that was made with rows' => q{
			CREATE TABLE kinds AS SELECT v FROM t; ALTER TABLE kinds ADD PRIMARY KEY (v);
			ALTER TABLE t ADD FOREIGN KEY (v) REFERENCES kinds},
		'another takes its name' => q{
			ALTER TABLE t ADD luck float8 DEFAULT random(); ALTER TABLE t RENAME TO t_old;
			CREATE TABLE t (id int); INSERT INTO t SELECT id FROM t_old},
		'its enum is replaced by a renamed one' => "CREATE TYPE next AS ENUM ('b', 'a');"
		  . $convert->('next')
		  . '; ALTER TYPE mood RENAME TO last; ALTER TYPE next RENAME TO mood; DROP TYPE last',
		'its enum is replaced by a new one' => "ALTER TYPE mood RENAME TO last; CREATE TYPE mood AS ENUM ('a');"
		  . $convert->('mood')
		  . '; DROP TYPE last'
	);

	for my $name (sort keys %migrations)
	{
		while_paused($target, $source, "BEGIN; $migrations{$name}; COMMIT");
		same_schema($target, $source, $name);
	}
};

scenario 'a constraint that a row of its own fails' => sub {
	my ($source, $target) = new_pair($server, "$table; SELECT repcoord.publish('main', 't', operations => '{insert}')");

	# The subscriber keeps a row that has no value for the new column.
	$source->sql('DELETE FROM t WHERE id = 1; ALTER TABLE t ADD a float8 NOT NULL DEFAULT random()');
	$target->sync->same_rows($source, 'SELECT * FROM t WHERE id = 2', 'the copy ends');
	$target->returns(q{SELECT object FROM repcoord.health() WHERE check_name = 'schema_drift'}, 'column public.t.a', 'the constraint is reported');
	$target->sql('UPDATE t SET a = 0 WHERE id = 1; SELECT repcoord.repair_schema()');
	same_definitions($target, $source, 'and made once the row suits it');
};

scenario 'a parked change' => sub {
	my ($source, $target) = new_pair($server, "$table; $everything");
	my $parked = q{FROM repcoord.conflicts WHERE resolution = 'parked'};
	my $id = 10;

	for my $change ('ALTER v TYPE bigint USING v * 100', 'RENAME v TO w', 'ADD n int DEFAULT 3, ALTER n SET DEFAULT 4')
	{
		$id++;
		$target->sql("ALTER TABLE t ADD CONSTRAINT small CHECK (id < $id)");
		$source->sql("INSERT INTO t VALUES ($id, 7); ALTER TABLE t $change");
		$target->sync->returns("SELECT count(*) $parked", '1', 'a copy parks the row in its place');
		$target->sql("ALTER TABLE t DROP CONSTRAINT small; SELECT repcoord.resolve_conflict(id, 'retry') $parked");
		$target->sync->same_rows($source, 't', "its row arrives rightly after $change");
	}

	$target->returns("SELECT count(*) $parked", '0', 'and none stays parked');

	$source->sql(q{SELECT repcoord.publish('main', 't', operations => '{insert}')});
	$target->sync->sql('ALTER TABLE t ADD CONSTRAINT small CHECK (id < 20)');
	$source->sql('INSERT INTO t VALUES (20, 7); DELETE FROM t');
	$target->sync;
	$source->sql('ALTER TABLE t ALTER w TYPE numeric USING w * 100');
	$target->reports('main', 'retrying', qr/parked changes/, 'one that no copy could replace holds the change');
	$target->sql("ALTER TABLE t DROP CONSTRAINT small; SELECT repcoord.resolve_conflict(id, 'retry') $parked");
	$target->sync->returns('SELECT w FROM t WHERE id = 20', '700', 'until it is settled');
};

scenario "a worker's old rows" => sub {
	my $hub = new_node($server, 'hub');

	$hub->sql(
		q{CREATE TYPE unit AS ENUM ('a', 'b'); CREATE TYPE tag AS ENUM ('a');
		CREATE TYPE pair AS (a int, b int); CREATE DOMAIN amount AS int;
		CREATE TABLE events (id int PRIMARY KEY, u unit, v amount, tags tag[], p pair);
		SELECT repcoord.collect('events')}
	);
	my $worker = $hub->new_worker($server, 'worker');

	$hub->sync->sql('SELECT repcoord.pause()');
	$worker->sql(q{INSERT INTO events VALUES (1, 'a', 1), (2, 'b', 2)});
	$hub->sql(
		q{ALTER TABLE events ADD later unit DEFAULT 'a';
		ALTER TABLE events ADD g int GENERATED ALWAYS AS (id * 2) STORED;
		ALTER TYPE unit RENAME VALUE 'a' TO 'z'; ALTER TYPE unit RENAME VALUE 'b' TO 'a';
		ALTER TABLE events ALTER v TYPE bigint USING v * 100; DROP DOMAIN amount;
		SELECT repcoord.resume()}
	);
	$hub->sync;
	$_->returns('SELECT u, later, v FROM events ORDER BY id', 'z|z|100, a|z|200',
		'they follow renamed labels and a dropped domain on ' . $_->name)
	  for $hub, $worker;

	$hub->refuses($_, [ qr/different values/, qr/HINT/ ], "the hub refuses $_")
	  for 'ALTER TYPE pair DROP ATTRIBUTE a, ADD ATTRIBUTE c int', q{ALTER TYPE tag RENAME VALUE 'a' TO 'b'},
	  'ALTER TABLE events ALTER g DROP EXPRESSION';
	$hub->accepts(q{ALTER TYPE tag ADD VALUE 'b'; ALTER TYPE pair RENAME ATTRIBUTE a TO c},
		'but not what leaves their meaning alone');
};

done_testing();
