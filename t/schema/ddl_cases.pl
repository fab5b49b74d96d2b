# Migrations and rule changes that stop core replication, or make it diverge.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node);
use RepcoordSchema qw(scenario new_pair follows);
use Test::More;

my $server = start_server('cases');
my $published = q{CREATE TABLE t (id int PRIMARY KEY, v int, spare text);
	INSERT INTO t SELECT n, n, 'spare' FROM generate_series(1, 5) n;
	SELECT repcoord.publish_schema('main', 'public')};

scenario 'columns' => sub {
	my ($source, $target) = new_pair($server, $published);

	$target->sql('ALTER TABLE t ADD early text');
	follows($target, $source,
		q{ALTER TABLE t ADD early text; INSERT INTO t VALUES (6, 6, 'a', 'b')},
		'a column that was added by hand on the target passes');

	my $changes = q{INSERT INTO t VALUES (7, 7, 'before');
		ALTER TABLE t DROP spare;
		INSERT INTO t VALUES (8, 8, 'between');
		ALTER TABLE t RENAME v TO amount;
		UPDATE t SET amount = amount + 1 WHERE id % 2 = 0;
		ALTER TABLE t ALTER amount TYPE bigint USING amount * 100;
		INSERT INTO t VALUES (9, 9, 'after');
		DELETE FROM t WHERE id = 1};
	follows($target, $source, $changes, 'DROP, RENAME and USING, among writes');
	follows(
		$target, $source,
		'DELETE FROM t WHERE id > 6; ALTER TABLE t ADD spare text; ALTER TABLE t RENAME amount TO v;'
		  . "BEGIN; $changes; COMMIT",
		'and all in one transaction'
	);
	$target->returns('SELECT count(*) FROM repcoord.conflicts', '0', 'without a conflict');
};

scenario 'values that cannot be computed again' => sub {
	my ($source, $target) = new_pair($server, $published);
	my $id = 10;

	for my $column (
		'at timestamptz DEFAULT now()',
		'luck float8 DEFAULT random()',
		'token uuid NOT NULL UNIQUE DEFAULT gen_random_uuid()',
		'number serial'
	  )
	{
		$id++;
		follows($target, $source,
			"UPDATE t SET v = -v; ALTER TABLE t ADD $column; INSERT INTO t VALUES ($id)",
			"ADD $column has the source's values");
	}
	follows($target, $source, 'ALTER TABLE t ALTER v TYPE float8 USING v + random()',
		'so has a volatile USING');
	follows(
		$target, $source,
		q{CREATE FUNCTION twice(float8) RETURNS float8 IMMUTABLE RETURN $1 * 2;
		ALTER TABLE t ALTER v TYPE float8 USING twice(v)},
		'and one with a function that the target lacks'
	);
};

scenario 'a fleet' => sub {
	my $hub = new_node($server, 'hub');

	$hub->sql(
		q{CREATE TABLE events (id int PRIMARY KEY, v int, spare text);
		CREATE TABLE customers (id int PRIMARY KEY, v int, secret int, gone text);
		INSERT INTO customers VALUES (1, 1, 40, 'x');
		SELECT repcoord.collect('events');
		SELECT repcoord.distribute('customers', exclude_columns => '{secret,gone}')}
	);
	my $worker = $hub->new_worker($server, 'w1');
	$hub->sync;

	$worker->sql(q{INSERT INTO events VALUES (1, 1, 'applied')});
	$hub->sync->sql('SELECT repcoord.pause()');
	$worker->sql(q{INSERT INTO events VALUES (2, 2, 'in flight'); UPDATE events SET v = v + 1});
	$hub->sql(
		q{ALTER TABLE events DROP spare;
		ALTER TABLE events RENAME v TO amount;
		ALTER TABLE events ALTER amount TYPE bigint USING amount * 100;
		SELECT repcoord.resume()}
	);
	$hub->sync;
	$worker->sql('INSERT INTO events VALUES (3, 3)');
	$hub->sync;
	$_->returns('TABLE events ORDER BY id', '1|200, 2|300, 3|3',
		'rows of the old shape are converted once on ' . $_->name)
	  for $hub, $worker;

	$hub->sql(
		q{ALTER TABLE customers DROP gone;
		ALTER TABLE customers ALTER secret TYPE bigint USING secret + 1;
		INSERT INTO customers VALUES (2, 2, 50)}
	);
	$hub->sync;
	$worker->returns('TABLE customers ORDER BY id', '1|1, 2|2',
		'hidden columns are dropped and altered, and the table goes on');
	$worker->returns(
		q{SELECT count(*) FROM repcoord.ddl_log WHERE statements::text ~ 'secret|gone'},
		'0', 'the worker hears nothing of them');

	$hub->sql('ALTER TABLE customers ALTER v TYPE bigint USING v + secret');
	$hub->sync;
	$worker->returns('TABLE customers ORDER BY id', '1|42, 2|52',
		'a USING that reads a hidden column arrives as values');
};

scenario 'ways to run DDL' => sub {
	my ($source, $target) = new_pair($server, $published);

	follows($target, $source, @$_)
	  for (
		# psql sends statements that are joined by "\;" as one query.
		[   'CREATE TABLE joined (id int PRIMARY KEY) \; INSERT INTO joined VALUES (1)',
			'CREATE and INSERT in one query string'
		],
		[   q{DO $$BEGIN CREATE TABLE done (v int); INSERT INTO done VALUES (1);
				ALTER TABLE done ADD w int DEFAULT 2; END$$},
			'DDL in a DO block'
		],
		[   q{CREATE FUNCTION migrate() RETURNS void LANGUAGE plpgsql AS
				$$BEGIN EXECUTE 'ALTER TABLE t ADD w int'; UPDATE t SET w = v; END$$;
			SELECT migrate()},
			'DDL in a function'
		],
		[   'CREATE TABLE drawn AS SELECT n, random() FROM generate_series(1, 20) n',
			'CREATE TABLE AS'
		],
		[   'CREATE INDEX CONCURRENTLY ON t (v); INSERT INTO t VALUES (6)',
			'CREATE INDEX CONCURRENTLY'
		]
	  );

	$source->sql('CREATE ROLE app; GRANT CREATE ON SCHEMA public TO app');
	follows(
		$target, $source,
		q{BEGIN; SET LOCAL ROLE app; CREATE TABLE owned (id int PRIMARY KEY);
		RESET ROLE; INSERT INTO t VALUES (7); COMMIT},
		'an insert after DDL by another role is applied'
	);
	$target->returns(q{SELECT tableowner FROM pg_tables WHERE tablename = 'owned'},
		'app', 'and that role owns its table');
};

scenario 'partitions' => sub {
	my ($source, $target) = new_pair(
		$server, q{CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id);
		CREATE TABLE p0 PARTITION OF p FOR VALUES FROM (0) TO (10);
		CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (10) TO (20);
		CREATE TABLE p2 (id int PRIMARY KEY);
		INSERT INTO p VALUES (1), (11); INSERT INTO p2 VALUES (21);
		SELECT repcoord.publish('main', 'p')}
	);

	for my $step (
		[ 'ALTER TABLE p ATTACH PARTITION p2 FOR VALUES FROM (20) TO (30)', '1, 11, 21' ],
		[ 'ALTER TABLE p DETACH PARTITION p0', '11, 21' ],
		[ 'TRUNCATE p1', '21' ],
		[ 'ALTER TABLE p ATTACH PARTITION p0 FOR VALUES FROM (0) TO (10)', '1, 21' ],
		[ 'ALTER TABLE p DETACH PARTITION p2 CONCURRENTLY', '1' ],
		[ 'DROP TABLE p0; INSERT INTO p VALUES (12)', '12' ]
	  )
	{
		$source->sql($step->[0]);
		$target->sync->returns('TABLE p ORDER BY id', $step->[1], "the rows after $step->[0]");
	}
};

scenario 'publishing under an open transaction' => sub {
	my ($source, $target) = new_pair(
		$server, q{CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE late (LIKE t INCLUDING ALL);
		INSERT INTO late VALUES (1); SELECT repcoord.publish('main', 't')}
	);
	my ($writer, $publisher) = ($source->session, $source->session);

	# The call may return, or wait for the writer.
	$writer->query_safe('BEGIN; INSERT INTO late VALUES (2)');
	$publisher->query_until(qr/sent/,
		"\\echo sent\nSELECT repcoord.publish('main', 'late') AS publishing;\n");
	$source->wait_until(
		q{count(*) = 1 FROM pg_stat_activity
		WHERE pid <> pg_backend_pid() AND query LIKE '%AS publishing%'
			AND (state = 'idle' OR wait_event_type IN ('Lock', 'Timeout', 'Extension'))}
	);
	$writer->query_safe('INSERT INTO late VALUES (3); COMMIT');
	$publisher->query('SELECT 1');
	$_->quit for $writer, $publisher;
	$source->sql('INSERT INTO late VALUES (4)');
	$target->sync->returns('TABLE late ORDER BY id', '1, 2, 3, 4', 'every row arrives');
};

scenario 'changed rules' => sub {
	my ($source, $target) = new_pair(
		$server, q{CREATE TABLE t (id int PRIMARY KEY, v text, w text);
		CREATE TABLE child (id int PRIMARY KEY REFERENCES t);
		INSERT INTO t SELECT n, 'v' || n, 'w' || n FROM generate_series(1, 5) n;
		INSERT INTO child VALUES (1), (3);
		SELECT repcoord.publish('main', 't', 'id <= 3', columns => '{id,v}');
		SELECT repcoord.publish('main', 'child')}
	);
	my $publish = sub {
		$source->sql("SELECT repcoord.publish('main', 't', '$_[0]', columns => '{$_[1]}')");
	};
	my $version = $target->sql('SELECT xmin FROM t WHERE id = 1');

	$publish->('id <= 2', 'id,v');
	$target->sync->returns('TABLE t ORDER BY id', '1|v1, 2|v2',
		'a narrower filter removes rows, even one that a foreign key refers to');

	$target->close_gate(t => 'NEW.id = 4');
	$publish->('id <= 4', 'id,v');
	$target->wait_at_gate;
	$target->returns('SELECT * FROM t WHERE id <= 2 ORDER BY id',
		'1|v1, 2|v2', 'the table is readable while rows are fetched');
	$target->open_gate;
	$target->sync->returns('TABLE t ORDER BY id', '1|v1, 2|v2, 3|v3, 4|v4',
		'a wider filter brings rows');
	$target->returns('SELECT xmin FROM t WHERE id = 1', $version,
		'a row that stays is not written again');

	$publish->('id <= 2', 'id,v,w');
	$target->sync->returns('TABLE t ORDER BY id', '1|v1|w1, 2|v2|w2',
		'a column that joins the list arrives with its values');

	$publish->('id <= 2', 'id,w');
	$target->sync->returns('TABLE t ORDER BY id', '1|w1, 2|w2', 'one that leaves it is dropped');
	$target->returns('TABLE child ORDER BY id', '1, 3', 'the referring table is untouched');
};

done_testing();
