# Partitioned tables on either side: each row arrives once, in the right place.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node);
use Test::More;

my $server = start_server('partitions');
my $source = new_node($server, 'source');
my $target = new_node($server, 'target');

# A plain source and a partitioned target, one leaf in another column order
$source->sql(
	q{CREATE TABLE routed (id int PRIMARY KEY, v text);
	INSERT INTO routed VALUES (1, 'a'), (2, 'b'), (101, 'c');
	CREATE TABLE journal (id int, v text);
	SELECT repcoord.publish('plain', 'routed');
	SELECT repcoord.publish('plain', 'journal')}
);
$target->sql(
	q{CREATE TABLE routed (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
	CREATE TABLE low PARTITION OF routed FOR VALUES FROM (0) TO (100);
	CREATE TABLE high (v text, id int NOT NULL);
	ALTER TABLE routed ATTACH PARTITION high FOR VALUES FROM (100) TO (200);
	CREATE TABLE journal (id int, v text) PARTITION BY LIST (id)}
);
$target->subscribe($source, 'plain')->sync;

my $placement = 'SELECT tableoid::regclass, id, v FROM routed ORDER BY id';
$target->returns(
	$placement,
	'low|1|a, low|2|b, high|101|c',
	'copied rows are routed'
);

$source->sql(
	q{INSERT INTO routed VALUES (3, 'd'), (103, 'e'), (4, 'f');
	UPDATE routed SET id = 102 WHERE id = 2;
	UPDATE routed SET v = 'E' WHERE id = 103;
	DELETE FROM routed WHERE id IN (1, 101)}
);
$target->sync;
$target->returns(
	$placement,
	'low|3|d, low|4|f, high|102|b, high|103|E',
	'streamed rows are routed, and an update moves one'
);

my $parked = q{FROM repcoord.conflicts WHERE resolution = 'parked'};

$source->sql(q{INSERT INTO routed VALUES (5, 'g'), (201, 'h'), (6, 'i')});
$target->sync;
$target->returns("SELECT kind, remote_row->>'id', error ~ 'partition' $parked",
	'apply_error|201|t', 'a row with no partition is parked');
$target->sql('CREATE TABLE rest PARTITION OF routed DEFAULT');
$target->sql("SELECT repcoord.resolve_conflict(id, 'retry') $parked");
$target->same_rows($source, 'routed', 'nothing is lost once there is one');

$target->sql(
	q{CREATE FOREIGN DATA WRAPPER nowhere;
	CREATE SERVER nowhere FOREIGN DATA WRAPPER nowhere;
	CREATE FOREIGN TABLE abroad PARTITION OF journal DEFAULT SERVER nowhere}
);
$source->sql(q{INSERT INTO journal VALUES (1, 'a')});
$target->sync;
$target->returns("SELECT kind, error ~ 'foreign' $parked",
	'apply_error|t', 'a row for a foreign partition is parked');
$target->sql(
	q{DROP FOREIGN TABLE abroad; CREATE TABLE at_home PARTITION OF journal DEFAULT}
);
$target->sql("SELECT repcoord.resolve_conflict(id, 'retry') $parked");
$target->same_rows($source, 'journal', 'nothing is lost once it is local');

$source->sql(q{TRUNCATE routed; INSERT INTO routed VALUES (7, 'j')});
$target->sync;
$target->returns($placement, 'low|7|j', 'TRUNCATE empties every partition');

# A partitioned source.  "visits" has no key, so that a row sent both as the
# parent's and as the leaf's would show twice.
$source->sql(
	q{CREATE TABLE visits (site int, v text) PARTITION BY LIST (site);
	CREATE TABLE visits_1 PARTITION OF visits FOR VALUES IN (1);
	CREATE TABLE visits_2 PARTITION OF visits FOR VALUES IN (2);
	INSERT INTO visits VALUES (1, 'copied'), (2, 'copied');
	SELECT repcoord.publish('parted', 'visits');
	SELECT repcoord.publish('parted', 'visits_1');

	CREATE TABLE tasks (id int PRIMARY KEY, open boolean, v text)
		PARTITION BY RANGE (id);
	CREATE TABLE tasks_a PARTITION OF tasks FOR VALUES FROM (0) TO (20)
		PARTITION BY RANGE (id);
	CREATE TABLE tasks_a1 PARTITION OF tasks_a FOR VALUES FROM (0) TO (10);
	CREATE TABLE tasks_a2 PARTITION OF tasks_a FOR VALUES FROM (10) TO (20);
	INSERT INTO tasks SELECT n, n % 2 = 0, 'copied' FROM generate_series(0, 19) n;
	SELECT repcoord.publish('parted', 'tasks', row_filter => 'open')}
);
$target->sql('CREATE TABLE tasks (id int PRIMARY KEY, open boolean, v text)');
$target->subscribe($source, 'parted')->sync;

my $visits = 'SELECT tableoid::regclass::text, * FROM visits';
$target->same_rows($source, $visits,
	'with parent and leaf in the set, each row is copied once');

$source->sql(
	q{INSERT INTO visits VALUES (1, 'by parent'), (2, 'by parent');
	INSERT INTO visits_1 VALUES (1, 'by leaf');
	UPDATE visits SET site = 2 WHERE site = 1 AND v = 'copied'}
);
$target->sync;
$target->same_rows($source, $visits, 'and streamed once');

$source->sql(
	q{CREATE TABLE visits_3 PARTITION OF visits FOR VALUES IN (3);
	INSERT INTO visits VALUES (3, 'kept'), (3, 'deleted');
	DELETE FROM visits WHERE v = 'deleted'}
);
$target->sync;
$target->same_rows($source, $visits,
	'a partition made later is made on the target, and can be written');

$source->sql(
	q{DROP TABLE visits_3;
	CREATE TABLE visits_3_4 PARTITION OF visits FOR VALUES IN (3, 4);
	INSERT INTO visits VALUES (3, 'old bounds'), (4, 'new bounds')}
);
$target->sync;
$target->same_rows($source, 'visits',
	'a partition is replaced by one with wider bounds');

# The filter needs old values from every leaf, whenever and however it came.
$source->sql(
	q{CREATE TABLE tasks_b PARTITION OF tasks FOR VALUES FROM (20) TO (30);
	CREATE TABLE tasks_c (v text, open boolean, id int NOT NULL);
	ALTER TABLE tasks ATTACH PARTITION tasks_c FOR VALUES FROM (30) TO (40);
	INSERT INTO tasks SELECT n, n % 2 = 0, 'streamed' FROM generate_series(20, 39) n;
	UPDATE tasks SET open = NOT open WHERE id % 10 < 6;
	DELETE FROM tasks WHERE id % 10 IN (1, 2)}
);
$source->returns(
	q{SELECT relname, relreplident FROM pg_partition_tree('tasks')
	JOIN pg_class ON oid = relid WHERE isleaf ORDER BY 1},
	'tasks_a1|f, tasks_a2|f, tasks_b|f, tasks_c|f',
	'the identity is raised on nested, later and attached leaves'
);
$target->sync;
$target->same_rows(
	$source,
	[ 'SELECT * FROM tasks WHERE open', 'tasks' ],
	'rows of every leaf enter and leave a plain target'
);

$source->sql(q{TRUNCATE tasks; INSERT INTO tasks VALUES (1, true, 'last')});
$target->sync;
$target->returns('TABLE tasks', '1|t|last', "the parent's TRUNCATE arrives");

done_testing();
