# verify finds the rows that have drifted, and no others; repair mends them.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node new_metering_hub);
use Test::More;

my $server = start_server('verify');
my $source = new_node($server, 'source');
my $target = new_node($server, 'target');

$source->sql(
	q{CREATE TABLE t (id int PRIMARY KEY, v text);
	INSERT INTO t SELECT n, md5(n::text) FROM generate_series(1, 20000) n;
	CREATE TABLE empty (id int PRIMARY KEY);
	CREATE TABLE filtered (id int PRIMARY KEY, open boolean, v text, secret text);
	INSERT INTO filtered SELECT n, n <= 5, 'a', 'hush' FROM generate_series(1, 9) n;
	CREATE TABLE keyless (n int, doc json);
	INSERT INTO keyless VALUES (1, '{}'), (1, '{}'), (1, '{}'), (2, '[]'), (NULL, NULL);
	CREATE TABLE wider (id int PRIMARY KEY, price numeric(5, 1), code varchar(3));
	INSERT INTO wider VALUES (1, 1.5, 'a'), (2, 2.5, 'b'), (3, NULL, NULL);
	SELECT repcoord.publish('main', r) FROM unnest('{t,empty,keyless,wider}'::regclass[]) r;
	SELECT repcoord.publish('main', 'filtered', row_filter => 'open',
		exclude_columns => '{secret}')}
);
$target->sql(
	q{CREATE TABLE wider (code text, extra int DEFAULT 7, price numeric(12, 3),
		id bigint PRIMARY KEY);
	CREATE TABLE filtered (id int PRIMARY KEY, open boolean, v text, secret text);
	CREATE TABLE own (id int PRIMARY KEY)}
);
$target->subscribe($source, 'main')->sync;

sub problems
{
	my ($table, $columns) = @_;
	$columns //= q{key->>'id', problem};
	return "SELECT $columns FROM repcoord.verify('$table') ORDER BY key, problem";
}

sub repairs
{
	my ($node, $table, $count) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$node->returns("SELECT repcoord.repair('$table')",
		$count, "$table: repair mends $count rows");
	return $node->returns(problems($table), '', "$table: and leaves no problem");
}

$target->returns(problems($_), '', "$_: equal tables have no problem")
  for qw(t empty filtered keyless wider);
$target->returns(q{SELECT repcoord.repair('t')}, '0', 'and need no repair');
$target->refuses("SELECT repcoord.$_('own')", [qr/own/],
	"$_ refuses a table that no stream feeds")
  for qw(verify repair);

$target->sql(
	q{DELETE FROM t WHERE id IN (1, 20000);
	UPDATE t SET v = NULL WHERE id = 7000;
	UPDATE t SET v = v || ' ' WHERE id = 13000;
	INSERT INTO t VALUES (0, 'stray'), (20001, 'stray');
	INSERT INTO empty VALUES (1);
	DELETE FROM filtered WHERE id = 1;
	UPDATE filtered SET v = 'b' WHERE id = 2;
	UPDATE filtered SET secret = 'ours' WHERE id IN (2, 3);
	INSERT INTO filtered VALUES (8, true, 'a');
	DELETE FROM keyless WHERE ctid = (SELECT min(ctid) FROM keyless WHERE n = 1);
	INSERT INTO keyless VALUES (NULL, NULL);
	UPDATE wider SET price = 2.501 WHERE id = 2;
	UPDATE wider SET extra = 8}
);

my $bystander = 'SELECT xmin, ctid FROM t WHERE id = 7001';
my $untouched = $target->sql($bystander);

$target->returns(
	problems('t'),
	'0|extra, 1|missing, 7000|differs, 13000|differs, 20000|missing, 20001|extra',
	'each problem is found, at the ends of the key too'
);
repairs($target, 't', 6);
$target->same_rows($source, 't', 'the tables are equal again');
$target->returns($bystander, $untouched, 'and sound rows were left alone');

$target->returns(problems('empty', 'subscription, key, problem'),
	'main|{"id": 1}|extra', 'a problem names its subscription and key');
repairs($target, 'empty', 1);

$target->returns(problems('filtered'), '1|missing, 2|differs, 8|extra',
	'only the rows and columns of the rule are compared');
repairs($target, 'filtered', 3);
$target->returns(
	'SELECT id, v, secret FROM filtered ORDER BY id',
	'1|a|, 2|a|ours, 3|a|ours, 4|a|, 5|a|',
	'and no others are fetched or overwritten'
);

$target->returns(q{SELECT problem FROM repcoord.verify('keyless') ORDER BY 1},
	'extra, missing', 'duplicates without a key are counted');
repairs($target, 'keyless', 2);
$target->same_rows($source, 'keyless', 'one is added and one removed');

$target->returns(problems('wider'), '2|differs', 'a wider type is compared by value');
repairs($target, 'wider', 1);

$source->sql(q{UPDATE t SET v = 'next' WHERE id IN (1, 7000)});
$target->sync;
$target->returns('SELECT kind FROM repcoord.conflict_stats()',
	'', 'a repaired row raises no conflict at its next update');

# Under load, on other rows than the one that has drifted
$source->start_load(
	q{\set id random(100, 400)
	INSERT INTO t VALUES (:id, random()) ON CONFLICT (id) DO UPDATE SET v = excluded.v;
	DELETE FROM t WHERE id = :id + 1;}
);
$target->returns(problems('t'), '', "changes in flight are no problem ($_)") for 1 .. 3;
$target->sql('DELETE FROM t WHERE id = 99');
$target->returns(problems('t'), '99|missing', 'real drift is told from them');
repairs($target, 't', 1);
is($source->stop_load, 2, 'all under load');
$target->sync;
$target->same_rows($source, 't', 'which the repair did not disturb');

# A fleet
my $hub = new_metering_hub($server, 'hub');
my ($w1, $w2) = map { $hub->new_worker($server, $_) } qw(w1 w2);
my $events = 'INSERT INTO usage_events (customer_id, quantity) SELECT %d, generate_series(1, 3)';

$hub->sync;
$w1->sql(sprintf $events, 1);
$w2->sql(sprintf $events, 2);
$hub->sync;
$w1->returns(problems('customers'), '', "a worker lacks no other worker's rows");

$w1->sql('DELETE FROM usage_events WHERE quantity = 3');
$hub->sql(
	q{DELETE FROM usage_events WHERE (worker_id, quantity) = (1, 1);
	UPDATE usage_events SET quantity = 0 WHERE (worker_id, quantity) = (2, 2)}
);
$hub->sync;
$hub->returns(problems('usage_events'), '', 'a row that either holder has deleted is neither missing nor extra');
$hub->returns(q{SELECT repcoord.repair('usage_events')}, '0', 'so repair leaves it');
$hub->returns('SELECT worker_id, sum(quantity) FROM usage_events GROUP BY 1 ORDER BY 1',
	'1|5, 2|4', "and the hub's delete and edit stand");

# An edit that the worker passes over.
$w2->sql(
	q{CREATE FUNCTION pass_over() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
	CREATE TRIGGER pass_over BEFORE UPDATE ON usage_events FOR EACH ROW EXECUTE FUNCTION pass_over();
	SET repcoord.replicate_ddl = off; ALTER TABLE usage_events ENABLE ALWAYS TRIGGER pass_over}
);
$hub->sql('UPDATE usage_events SET quantity = 9 WHERE (worker_id, quantity) = (2, 3)');
$hub->sync;
$w2->sql('DROP TRIGGER pass_over ON usage_events');
$hub->returns(q{SELECT subscription, problem FROM repcoord.verify('usage_events')}, 'w2_to_hub|differs', 'the hub checks each worker');
like($hub->messages(q{SELECT repcoord.repair('usage_events')}), qr/hub has edited it.*on the worker/s, 'its repair keeps its own edit');
repairs($w2, 'usage_events', 1);
$_->returns('SELECT sum(quantity) FROM usage_events WHERE worker_id = 2', '10', 'which ' . $_->name . ' has in the end') for $hub, $w2;

done_testing();
