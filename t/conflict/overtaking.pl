# What could overtake or overwrite a change: a TRUNCATE, a copy, a repair, a resolver.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node);
use Test::More;

my $server = start_server('overtaking');
my $source = new_node($server, 'source');
my $target = new_node($server, 'target');

my $parked = q{FROM repcoord.conflicts WHERE resolution = 'parked'};

$_->sql(
	q{CREATE TABLE t (id int PRIMARY KEY, v text);
	CREATE TABLE keyless (n int);
	CREATE DOMAIN amount AS numeric(2) CHECK (VALUE >= 0);
	CREATE TABLE sums (id int PRIMARY KEY, n amount NOT NULL, v text);
	SELECT repcoord.set_counter_column('sums', 'n')}
) for $source, $target;
$source->sql(
	q{INSERT INTO t VALUES (1, 'old'), (2, 'old');
	INSERT INTO sums VALUES (1, 10, 'seed'), (2, 10, 'seed'), (3, 10, 'seed');
	SELECT repcoord.publish('main', t) FROM unnest('{t,keyless,sums}'::regclass[]) t}
);
$target->subscribe($source, 'main', 'ddl => false')->sync;

# Skips a transaction, which must begin with a row of t.
sub skip_on_missing_column
{
	my ($sql) = @_;

	$target->sql('ALTER TABLE t RENAME v TO other');
	$source->sql("BEGIN; $sql; COMMIT");
	$target->reports('main', 'retrying', qr/column/, 'the stream is stuck');
	$target->sql(q{SELECT repcoord.skip_transaction('main')});
	$target->sync->sql('ALTER TABLE t RENAME other TO v');
	return;
}

sub settle_truncate
{
	my ($action) = @_;
	return $target->sql(
		"SELECT repcoord.resolve_conflict(id, '$action') $parked AND key IS NULL");
}

skip_on_missing_column(
	q{INSERT INTO t VALUES (3, 'before'); TRUNCATE t; INSERT INTO t VALUES (4, 'within')});
$source->sql(q{INSERT INTO t VALUES (1, 'old'), (5, 'after')});
$target->sync;
$target->refuses(
	"SELECT repcoord.resolve_conflict(id, 'retry') $parked AND key->>'id' = '4'",
	[qr/waits behind/], 'what follows a parked TRUNCATE waits behind it');
settle_truncate('retry');
$target->same_rows($source, 't', 'so the TRUNCATE removes no later row');
$target->returns("SELECT key $parked", '', 'and supersedes the changes before it');

skip_on_missing_column(q{INSERT INTO t VALUES (6, 'before'); TRUNCATE t});
$source->sql(q{INSERT INTO t VALUES (7, 'after')});
$target->sync;
settle_truncate('keep_local');
$target->sql("SELECT repcoord.resolve_conflict(id, 'retry') $parked");
$target->returns('SELECT id FROM t ORDER BY id',
	'1, 4, 5, 6, 7', 'declining a TRUNCATE loses no other change');

# A copy
$target->sql('ALTER TABLE keyless ADD CONSTRAINT small CHECK (n < 10)');
$source->sql('INSERT INTO keyless VALUES (1), (10)');
$target->sync->sql('ALTER TABLE keyless DROP CONSTRAINT small');
$source->sql(q{SELECT repcoord.publish('main', 'keyless', row_filter => 'n > 0')});
$target->sync->sql("SELECT repcoord.resolve_conflict(id, 'retry') $parked");
$target->same_rows($source, 'keyless', 'a new copy does not double a parked row with no key');

# A change that is parked while repair() is looking
$target->sql('ALTER TABLE keyless ADD CONSTRAINT small CHECK (n < 20)');
$target->close_gate(t => 'true');
$source->sql(q{INSERT INTO t VALUES (8, 'gate'); INSERT INTO keyless VALUES (20)});
$target->wait_at_gate;

my $repair = $target->session;
$repair->query_until(qr/started/, "\\echo started\nSELECT repcoord.repair('keyless');\n");
$target->wait_until(
	q{count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND query ~ 'repair'});
$target->open_gate;
$target->wait_until(
	q{count(*) = 0 FROM pg_stat_activity
	WHERE query ~ 'repair' AND state = 'active' AND pid <> pg_backend_pid()}
);
$repair->{run}->finish;
like($repair->{stderr}, qr/parked changes/, 'repair overtakes no change parked meanwhile');

# A resolver is not told by how much a counter changed.
$target->sql(
	q{CREATE FUNCTION theirs(text, jsonb, jsonb) RETURNS jsonb LANGUAGE sql RETURN $3;
	SELECT repcoord.set_conflict_policy('sums', 'custom', resolver => 'theirs');
	UPDATE sums SET n = n + (ARRAY[5, -6, 60])[id], v = 'local'}
);
$source->sql(q{UPDATE sums SET n = n + (ARRAY[7, -6, 60])[id], v = 'remote'});
$target->sync->returns('SELECT n, v FROM sums WHERE id = 1',
	'22|remote', 'increments add up under a resolver');
$target->returns("SELECT key->>'id' $parked AND table_name = 'public.sums' ORDER BY 1",
	'2, 3', "a sum outside the column's domain or precision is parked");

done_testing();
