# A mirror's tables and change logs hold what was committed, through the rules.

use strict;
use warnings FATAL => 'all';

use RepcoordMirror qw(lake new_mirror has_no_warnings);
use RepcoordTest qw(start_server new_node new_metering_hub);
use Test::More;

my $server = start_server('mirror', conf => 'max_prepared_transactions = 2');
my $node = new_node($server, 'app');

$node->sql(
	q{CREATE TABLE t (id int PRIMARY KEY, v text);
	CREATE TABLE keyless (n int, doc json);
	CREATE TABLE large (id int PRIMARY KEY, n int, a text, b int[]);
	ALTER TABLE large ALTER a SET STORAGE EXTERNAL, ALTER b SET STORAGE EXTERNAL;
	CREATE TABLE filtered (id int PRIMARY KEY, shop int NOT NULL, secret text);
	CREATE TABLE parts (id int, shop int, v text, PRIMARY KEY (id, shop)) PARTITION BY LIST (shop);
	CREATE TABLE parts_1 PARTITION OF parts FOR VALUES IN (1);
	CREATE TABLE parts_2 (v text, shop int NOT NULL, id int NOT NULL);
	ALTER TABLE parts ATTACH PARTITION parts_2 FOR VALUES IN (2);
	CREATE TABLE archive (id int PRIMARY KEY, v text);

	CREATE FUNCTION filler(seed int) RETURNS text LANGUAGE sql AS
		$$SELECT string_agg(md5(seed || '.' || n), '') FROM generate_series(1, 500) n$$;
	INSERT INTO t SELECT n, 'copied' FROM generate_series(1, 100) n;
	INSERT INTO keyless VALUES (1, '{}'), (1, '{}'), (NULL, NULL), (NULL, NULL);
	INSERT INTO large SELECT n, 0, filler(n), ARRAY(SELECT generate_series(n, 4000)) FROM generate_series(1, 4) n;
	INSERT INTO filtered SELECT n, n % 2, 'hidden' FROM generate_series(1, 10) n;
	INSERT INTO parts SELECT n, n % 2 + 1, 'copied' FROM generate_series(1, 10) n;
	INSERT INTO archive SELECT n, 'copied' FROM generate_series(1, 5) n;

	SELECT repcoord.publish('lake', t::regclass) FROM unnest('{t,keyless,large,parts}'::text[]) t;
	SELECT repcoord.publish('lake', 'filtered', 'shop = 1', exclude_columns => '{secret}');
	SELECT repcoord.publish('lake', 'archive', operations => '{insert,update}')}
);
my $mirror = new_mirror($node, 'lake')->flush;

$mirror->holds($_, undef, "$_ is copied") for qw(t keyless large parts);
$mirror->reports('streaming', qr/$/, 'the mirror streams');
is( $mirror->table_names,
	join(' ', map { my $schema = $_; map { "$schema.$_" } qw(archive filtered keyless large parts t) } qw(public public_changes)),
	'the catalog lists each table and its change log'
);

#
# The change log
#

my $before = $node->sql('SELECT pg_current_wal_insert_lsn() - pg_lsn(0)');
$node->sql(
	q{INSERT INTO t VALUES (200, 'a'); UPDATE t SET v = 'b' WHERE id = 200;
	DELETE FROM t WHERE id = 200; INSERT INTO t VALUES (200, 'c'); UPDATE t SET id = 201 WHERE id = 1}
);
my $target = $mirror->target('t');
$mirror->capture;
is( lake('rows', $mirror->changes('t'), [qw(_op id v)]),
	'insert|200|a, update|200|b, delete|200|, insert|200|c, delete|1|, insert|201|copied',
	'the change log has each change, in order'
);
is($mirror->target('t'), $target, 'capturing leaves the target alone');

my ($lsn, $time) = split /\|/, lake('rows', $mirror->changes('t'), [qw(_commit_lsn _commit_time)], 'id = 201');
$node->returns(
	"SELECT extract(epoch FROM pg_xact_commit_timestamp(xmin)) * 1000000 = $time,
		$lsn BETWEEN $before AND (SELECT captured_lsn - pg_lsn(0) FROM repcoord.mirrors)
	FROM t WHERE id = 201",
	't|t', 'with the time and the position of its commit'
);
$mirror->follows('t', 'an insert, update, delete and insert of one key leave one row');

my $files = lake('layout', $mirror->target('t'));
is(scalar @{ $files->{deletes} }, 1, 'a few deleted rows go to a delete file');
$node->sql(q{UPDATE t SET v = 'again' WHERE id = 2});
$mirror->follows('t', 'a second delete from one file');
is(scalar @{ lake('layout', $mirror->target('t'))->{deletes} }, 1, 'which replaces the first');

$mirror->alter(max_deleted_share => 0);
$node->sql(q{DELETE FROM t WHERE id = 3});
$mirror->follows('t', 'copy on write');
is_deeply(lake('layout', $mirror->target('t'))->{deletes}, [], 'leaves no delete file');

$mirror->alter(max_deleted_share => undef, merge_memory => '64 kB');
$node->sql(
	q{INSERT INTO t SELECT n, 'new' FROM generate_series(1000, 6000) n;
	UPDATE t SET v = v || id; DELETE FROM t WHERE id % 3 = 0; UPDATE t SET id = -id WHERE id % 5 = 0}
);
$mirror->follows('t', 'more keys than merge_memory holds');

$node->sql(q{BEGIN; INSERT INTO t VALUES (0, 'first'); TRUNCATE t; INSERT INTO t VALUES (0, 'last'); COMMIT});
$mirror->follows('t', 'an insert, a TRUNCATE and an insert leave the last row');

$node->sql(
	q{BEGIN; INSERT INTO t VALUES (1, 'kept'); SAVEPOINT s; INSERT INTO t VALUES (2, 'undone'); ROLLBACK TO s; COMMIT;
	BEGIN; INSERT INTO t VALUES (3, 'aborted'); ROLLBACK;
	BEGIN; INSERT INTO t VALUES (4, 'prepared'); PREPARE TRANSACTION 'later'}
);
$mirror->follows('t', 'only what has committed arrives');
$node->sql(q{COMMIT PREPARED 'later'});
$mirror->follows('t', 'a prepared transaction arrives when it commits');

#
# Kinds of table
#

$node->sql(
	q{DELETE FROM keyless WHERE ctid = (SELECT min(ctid) FROM keyless WHERE n = 1);
	INSERT INTO keyless VALUES (2, '[]'), (2, '[]'), (2, '[]'), (NULL, NULL);
	UPDATE keyless SET n = 3 WHERE ctid = (SELECT min(ctid) FROM keyless WHERE n = 2);
	DELETE FROM keyless WHERE ctid = (SELECT max(ctid) FROM keyless WHERE n IS NULL)}
);
$mirror->follows('keyless', 'of equal rows without a key, one goes');

$node->sql(q{UPDATE large SET n = 1 WHERE id = 1; UPDATE large SET a = filler(9) WHERE id = 2});
$mirror->capture;
$node->sql(
	q{BEGIN; UPDATE large SET n = 2 WHERE id <= 2; UPDATE large SET id = 30 WHERE id = 3;
	INSERT INTO large VALUES (5, 0, filler(5), '{}'); UPDATE large SET n = 1 WHERE id = 5;
	UPDATE large SET id = 3 WHERE id = 5; UPDATE large SET n = n + 1; COMMIT}
);
$mirror->follows('large', 'large values outlast updates that leave them alone');
is(lake('rows', $mirror->changes('large'), ['id'], "_op != 'delete' AND a IS NULL"), '', 'and the change log has them too');
$node->returns(q{SELECT relreplident FROM pg_class WHERE oid = 'large'::regclass}, 'd', 'without REPLICA IDENTITY FULL');

$node->sql(q{UPDATE filtered SET shop = 1 - shop WHERE id <= 4; INSERT INTO filtered VALUES (11, 1), (12, 0)});
$mirror->follows('filtered', 'rows enter and leave a filter', 'SELECT id, shop FROM filtered WHERE shop = 1');
ok(!exists lake('schema', $mirror->changes('filtered'))->{secret}, 'a hidden column is not in the change log');

$node->sql(q{UPDATE parts SET shop = 3 - shop WHERE id <= 4; UPDATE parts SET v = 'changed' WHERE id > 8});
$mirror->follows('parts', 'partitions are one table');

$node->sql(q{DELETE FROM archive WHERE id <= 2; INSERT INTO archive VALUES (1, 'again')});
$mirror->follows('archive', 'without deletes, rows stay, and a key is not doubled',
	q{SELECT * FROM archive UNION ALL SELECT 2, 'copied'});

$node->returns('SELECT max(copies) FROM repcoord.mirror_tables', 1, 'all of that was streamed');

#
# Backfill and stream meet, and all tables move together
#

$node->sql(
	q{CREATE TABLE checking (id int PRIMARY KEY, balance int); CREATE TABLE savings (LIKE checking INCLUDING ALL);
	CREATE TABLE history (id int);
	INSERT INTO checking SELECT n, 100 FROM generate_series(1, 1000) n; INSERT INTO savings TABLE checking;
	SELECT repcoord.publish('bank', t::regclass) FROM unnest('{checking,savings,history}'::text[]) t}
);
$node->start_load(
	q{\set id random(1, 1000)
	BEGIN;
	UPDATE checking SET balance = balance - 7 WHERE id = :id;
	UPDATE savings SET balance = balance + 7 WHERE id = :id;
	INSERT INTO history VALUES (:id);
	END;}
);
my $bank = new_mirror($node, 'bank', capture_interval => '20 ms', apply_interval => '50 ms')->capture;
my (%totals, %positions);
for my $round (1 .. 12)
{
	$node->sql(q{SELECT repcoord.resync_mirror('bank', 'savings')}) if $round % 4 == 0;
	$bank->flush if $round % 4 == 2;

	my ($position, @locations) = split /[| ]/, $node->sql(
		q{SELECT min(lsn), string_agg(metadata_location, ' ') FROM repcoord.mirror_snapshot('bank')
		WHERE table_name <> 'public.history'}
	);
	$positions{$position} = 1;
	$totals{ lake('total', \@locations, 'balance') } = 1;
	$totals{ $node->sql('SELECT (SELECT sum(balance) FROM bank_live.checking) + (SELECT sum(balance) FROM bank_live.savings)') } = 1
	  if $round % 4 >= 2;
}
is($node->stop_load, 2, 'the transfers ran throughout');
is_deeply([ keys %totals ], [200_000], 'the total is the same in every snapshot, and in the live views');
cmp_ok(scalar keys %positions, '>=', 3, 'at several positions');
$bank->follows($_, "$_ was copied under load") for qw(checking savings history);
is($bank->copies('checking') . $bank->copies('history'), '11', 'in one copy');

#
# A hub
#

my $hub = new_metering_hub($server, 'hub');
my $worker = $hub->new_worker($server, 'w1');

$hub->sync->sql(q{SELECT repcoord.publish('events', 'usage_events')});
my $events = new_mirror($hub, 'events')->flush;
$worker->sql(q{INSERT INTO usage_events (customer_id, quantity) SELECT min(id), 5 FROM customers});
$hub->sync;
$events->follows('usage_events', 'rows that a hub collects are mirrored');

has_no_warnings($server);
done_testing();
