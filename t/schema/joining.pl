# A worker is set up with many objects at once, and from a document that may be out of date by its first copy.

use strict;
use warnings FATAL => 'all';

use RepcoordCases qw(:all);
use Test::More;

my $schema = q{CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1); SELECT repcoord.manage_schema('public');};

scenario 'the schema changes before the first copy' => sub {
	my ($hub) = fleet(0, $schema);
	my $worker = spare_database('late');
	my $blocker = open_session($hub, q{BEGIN; CREATE VIEW seen AS SELECT 1 AS n});

	$hub->sql('SELECT ' . $worker->add_worker_call);
	$worker->wait_until(q{to_regclass('t') IS NOT NULL});
	$blocker->query_safe(q{ALTER TABLE t ADD note text DEFAULT 'new'; COMMIT});
	$hub->sync;
	$worker->returns('SELECT * FROM t, seen', '1|new|1', 'the worker has the new column and the view');
};

scenario "a table loses all that it had beside its columns before the first copy" => sub {
	my ($hub) = fleet(0, $schema . 'ALTER TABLE t ENABLE ROW LEVEL SECURITY, SET (fillfactor = 50); CREATE POLICY some_rows ON t USING (id > 1)');
	my $worker = spare_database('late');
	my $blocker = open_session($hub, q{BEGIN; CREATE VIEW seen AS SELECT 1 AS n});

	$hub->sql('SELECT ' . $worker->add_worker_call);
	$worker->wait_until('count(*) = 1 FROM pg_policy');
	$blocker->query_safe('DROP POLICY some_rows ON t; ALTER TABLE t DISABLE ROW LEVEL SECURITY, RESET (fillfactor); COMMIT');
	$hub->sync;
	$worker->returns(q{SELECT relrowsecurity, reloptions, (SELECT count(*) FROM pg_policy) FROM pg_class WHERE relname = 't'}, 'f||0', 'so does the worker');
};

scenario 'one object of many cannot be made' => sub {
	my ($hub) = fleet(0, $schema . join ' ', map { "CREATE FUNCTION f$_() RETURNS int RETURN $_;" } 1 .. 30);
	my $worker = spare_database('late');

	$worker->sql('CREATE FUNCTION f15() RETURNS int RETURN 0');
	$hub->sql('SELECT ' . $worker->add_worker_call);
	$hub->sync;
	$worker->returns('SELECT f1(), f14(), f15(), f16(), f30()', '1|14|0|16|30', 'the others are');
	$hub->returns('SELECT object, problem FROM repcoord.schema_diff()', 'routine public.f15()|differs', 'and it is reported');
};

done_testing();
