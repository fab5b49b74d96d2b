# Taking over core subscriptions.

use strict;
use warnings FATAL => 'all';

use RepcoordTest
  qw(start_server crash_and_restart slots_and_origins new_database new_node literal);
use Test::More;

my $publisher = start_server('publisher', conf => 'max_prepared_transactions = 2');
my $subscriber = start_server('subscriber',
	conf => "wal_retrieve_retry_interval = '100ms'\nmax_logical_replication_workers = 10");
my $source = new_database($publisher, 'source');
my $target = new_node($subscriber, 'target');
my $other = new_node($subscriber, 'other');

sub core_subscribe
{
	my ($node, $name, $publications, $options) = @_;
	$node->sql(
		sprintf 'CREATE SUBSCRIPTION %s CONNECTION %s PUBLICATION %s %s',
		$name, literal($source->dsn), $publications, $options // ''
	);
	return;
}

sub await_core
{
	my ($node) = @_;
	return $node->wait_until(q{bool_and(srsubstate = 'r') FROM pg_subscription_rel});
}

# A change that is applied twice shows in "history", which has no key.
$_->sql(
	q{CREATE TABLE accounts (id int PRIMARY KEY, balance int);
	CREATE TABLE history (id int, delta int);
	CREATE TABLE notes (id int PRIMARY KEY, body text, secret text);
	CREATE TABLE late (id int PRIMARY KEY)}
) for $source, $target, $other;
$source->sql(
	q{INSERT INTO accounts SELECT i, 0 FROM generate_series(1, 100) i;
	INSERT INTO notes SELECT i, 'note', 'hidden' FROM generate_series(1, 100) i;
	CREATE PUBLICATION bank FOR TABLE accounts, history;
	CREATE PUBLICATION "Some Notes" FOR TABLE notes (id, body) WHERE (id > 50)}
);
core_subscribe($target, 'main', 'bank, "Some Notes"');
core_subscribe($other, 'second', 'bank');
await_core($_) for $target, $other;

my $adopt = q{SELECT repcoord.adopt('main')};

$target->refuses(q{SELECT repcoord.adopt('second')},
	[ qr/does not exist in this database/, qr/HINT/ ], 'an unknown subscription');
$target->refuses($adopt, [ qr/not a repcoord node/, qr/create_node/ ], 'a source that is no node');
$source->create_node;
$target->refuses(
	"BEGIN; ALTER SUBSCRIPTION main DISABLE; $adopt",
	[ qr/it is disabled/, qr/main ENABLE/ ], 'a disabled subscription'
);

core_subscribe($target, 'prepared', 'bank', 'WITH (connect = false, two_phase = true)');
$target->refuses(
	q{BEGIN; ALTER SUBSCRIPTION prepared ENABLE; SELECT repcoord.adopt('prepared')},
	[qr/two-phase/], 'two-phase commit'
);
$target->sql('ALTER SUBSCRIPTION prepared SET (slot_name = NONE); DROP SUBSCRIPTION prepared');

$source->sql('CREATE ROLE reader LOGIN REPLICATION');
$target->refuses(
	sprintf('BEGIN; ALTER SUBSCRIPTION main CONNECTION %s; %s',
		literal($source->dsn . ' user=reader'), $adopt),
	[ qr/cannot make rules/, qr/superuser/ ], 'a role that can only replicate'
);

$source->sql(q{INSERT INTO late VALUES (1); ALTER PUBLICATION "Some Notes" ADD TABLE late});
$target->refuses($adopt, [ qr/public\.late/, qr/REFRESH/ ], 'a table that core has not copied');
$target->close_gate(late => 'true');
$target->sql('ALTER SUBSCRIPTION main REFRESH PUBLICATION');
$target->wait_at_gate;
$target->refuses($adopt, [qr/public\.late is not ready/], 'a table that core is copying');
$target->open_gate;
await_core($target);

$source->sql(q{CREATE PUBLICATION narrow FOR TABLE notes (id)});
$target->refuses($adopt, [ qr/REPLICA IDENTITY FULL/, qr/"narrow"/ ],
	'a filter whose identity would break another publication');
$source->sql(q{DROP PUBLICATION narrow; SELECT repcoord.publish('bank', 'accounts', 'id = 1')});
$target->refuses($adopt, [ qr/"bank" already exists/, qr/HINT: .*agree/ ], 'a set that differs');
$source->sql(q{SELECT repcoord.unpublish('bank', 'accounts')});

$target->sql("BEGIN; $adopt; ROLLBACK");
$source->returns(
	q{SELECT (SELECT count(*) FROM repcoord.rule),
		(SELECT count(*) FROM pg_replication_slots WHERE plugin = 'repcoord'),
		(SELECT count(*) FROM pg_publication), relreplident
	FROM pg_class WHERE relname = 'history'},
	'0|0|2|d', 'refusals and a rollback leave nothing on the source'
);
$target->returns('SELECT count(*) FROM repcoord.status', '0', 'nor on the subscriber');

$source->start_load(
	q{\set id random(1, 100)
	BEGIN;
	UPDATE accounts SET balance = balance + 1 WHERE id = :id;
	UPDATE notes SET body = md5(body) WHERE id = :id;
	INSERT INTO history VALUES (:id, 1);
	COMMIT;}
);

# Core is held short of the rules.
$target->close_gate(late => 'true');
$source->sql('INSERT INTO late VALUES (2)');
$target->wait_at_gate;
$target->sql("$adopt; $adopt");
$target->reports('main', 'starting', qr/waiting for the core subscription/, 'the wait has a reason');

# The crash comes when our slot has been made, and its start is not yet recorded.
my $blocker = $target->session;
$blocker->query_safe('BEGIN; SELECT FROM repcoord.subscription FOR SHARE');
$target->open_gate;
$source->wait_until(q{count(*) = 1 FROM pg_replication_slots WHERE plugin = 'repcoord'});
crash_and_restart($subscriber);
$blocker->{run}->kill_kill;
$target->sync;

$source->returns(
	q{SELECT pubname, relreplident FROM pg_publication, pg_class WHERE relname = 'notes'},
	'bank|f', 'a shared publication stays, the other goes, and the identity is raised'
);

# This one meets no obstacle, and finds its set made.
$other->sql(q{SELECT repcoord.adopt('second')});
$other->sync;
is($source->stop_load, 2, 'the application met no error');
$source->sql(
	q{UPDATE accounts SET balance = -balance;
	UPDATE notes SET id = 200 WHERE id = 1; UPDATE notes SET id = 0 WHERE id = 100}
);

for my $node ($target, $other)
{
	my $name = $node->name;

	$node->sync;
	$node->same_rows($source, $_, "$name has the rows of $_") for qw(accounts history);
	$node->returns(
		q{SELECT sum(rows_copied), (SELECT count(*) FROM repcoord.conflicts) FROM repcoord.tables},
		'0|0', "$name has copied nothing, and met no conflict"
	);
}
$target->same_rows(
	$source, [ 'SELECT id, body, NULL FROM notes WHERE id > 50', 'notes' ],
	'the row filter and the column list hold'
);
$target->accepts($adopt, 'the call can be repeated afterwards');
$target->returns('SELECT count(*) FROM pg_subscription', '0', 'the core subscriptions are gone');
$source->returns('SELECT count(*) FROM pg_publication', '0', 'so are their publications');
is(slots_and_origins($publisher) . ' ' . slots_and_origins($subscriber),
	'2|0 0|2', 'and their slots and origins');

# With no rows on their way, core's origin stands still.
my $idle = new_node($subscriber, 'idle');
$_->sql(
	q{CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY RANGE (id);
	CREATE TABLE parts_all PARTITION OF parts DEFAULT}
) for $source, $idle;
$source->sql(
	q{INSERT INTO parts VALUES (1);
	CREATE PUBLICATION parts FOR TABLE parts WITH (publish_via_partition_root, publish = 'insert')}
);
core_subscribe($idle, 'quiet', 'parts');
await_core($idle);
$idle->sql(q{SELECT repcoord.adopt('quiet')});
$idle->sync;
$source->sql('DELETE FROM parts; INSERT INTO parts VALUES (2)');
$idle->sync->returns('SELECT id FROM parts ORDER BY 1', '1, 2', 'an idle subscription keeps its operations');

# Such a publication takes in repcoord's own tables, and so the rules as they are made.
$source = new_database($publisher, 'whole');
my $mirror = new_database($subscriber, 'mirror');
$_->sql('CREATE TABLE items (id int PRIMARY KEY)') for $source, $mirror;
$source->sql('INSERT INTO items VALUES (1); CREATE PUBLICATION everything FOR ALL TABLES');
core_subscribe($mirror, 'everything', 'everything');
await_core($mirror);
$_->create_node for $source, $mirror;
like(
	$mirror->messages(q{SELECT repcoord.adopt('everything')}),
	qr/only the tables.*Later ones/s, 'a publication of all tables brings a notice'
);
$mirror->sync;
$source->sql('INSERT INTO items VALUES (2)');
$mirror->sync->returns(
	q{SELECT table_name, rows_copied, (SELECT count(*) FROM items), (SELECT count(*) FROM repcoord.rule)
	FROM repcoord.tables},
	'public.items|0|2|0', 'and only the tables of the application'
);

done_testing();
