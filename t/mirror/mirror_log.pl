# A change log has each change for its whole retention, and says what it lacks.

use strict;
use warnings FATAL => 'all';

use RepcoordMirror qw(lake new_mirror poll has_no_warnings);
use RepcoordTest qw(start_server new_node);
use Test::More;

my $server = start_server('log');
my ($source, $node) = map { new_node($server, $_) } qw(source app);

$_->sql(q{CREATE TABLE t (id int PRIMARY KEY, n int); SELECT repcoord.publish('lake', 't')}) for $source, $node;
$source->sql('INSERT INTO t VALUES (1, 0), (2, 0)');
my $mirror = new_mirror($node, 'lake')->flush;

sub is_level
{
	my ($loads, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is_deeply([ $mirror->consume('t') ], [ $node->rows('TABLE t ORDER BY id'), $loads ], $name);
}

sub logged
{
	return lake('rows', $mirror->changes('t'), [qw(_op id)], @_);
}

is_level(1, 'a consumer starts from the target');

$node->subscribe($source, 'lake')->sync;
my $copied = $node->sql('SELECT repcoord.mark_position()');
$mirror->capture;
$node->returns("SELECT lsn < '$copied' FROM repcoord.mirror_snapshot('lake')", 't', 'a cut does not claim the rows of a copy before it has them');
$node->sql(
	q{SELECT pg_replication_origin_create('late'), pg_replication_origin_session_setup('late');
	BEGIN; SELECT pg_replication_origin_xact_setup('0/1', '2020-01-01'); INSERT INTO t VALUES (3, 0); COMMIT}
);
$mirror->capture;
$node->returns(q{SELECT lag < '1 hour' FROM repcoord.mirrors}, 't', "a late change's age is no lag");
$mirror->flush->flush;
is(logged(), 'insert|1, insert|2, insert|3', 'copied rows and late ones stay in the log');
is(logged(q{_commit_time < '2021-01-01T00:00:00+00:00'}), 'insert|3', "only the late one has an old time, its author's");
is_level(1, 'the consumer follows');

# The consumer is away.
$node->sql('UPDATE t SET n = 1 WHERE id = 3');
$mirror->flush;
my $last = lake('rows', $mirror->changes('t'), ['_order']) =~ s/.* //r;
$node->sql(q{UPDATE repcoord.mirror_capture SET since = since - interval '25 hours', until = until - interval '25 hours'; DELETE FROM t WHERE id = 3});
$mirror->flush;
is(logged(), 'delete|3', 'changes expire a day after their capture');
is(lake('metadata', $mirror->changes('t'))->{'repcoord.trimmed-order'}, $last, 'the log says up to where');
$node->returns('SELECT trimmed_order FROM repcoord.mirror_tables', $last, 'and so does the view');
is_level(2, 'a consumer that has missed one reads the target again');

# Another table keeps the new target from being published.
$node->sql(q{CREATE TABLE locked (id int PRIMARY KEY); SELECT repcoord.publish('lake', 'locked')});
$mirror->flush;
my $holder = $node->session;
$holder->query_safe('BEGIN; LOCK locked');
my $before = $node->rows('TABLE t ORDER BY id');
$node->sql(q{SELECT repcoord.resync_mirror('lake', 'locked'); ALTER TABLE t ALTER n TYPE bigint USING n + 100});
$mirror->hurry;
poll(sub { $mirror->copies('t') == 2 });
$node->sql('INSERT INTO t VALUES (4, 0)');
$mirror->hurry;
$node->eventually_returns('SELECT count(*) FROM lake_live.t', 3, 'a copied table is captured again');
is(logged(), 'delete|3, insert|4', 'but has no reload while its target is not published');
is(($mirror->consume('t'))[0], $before, 'for which the consumer waits');
$holder->quit;
$mirror->flush;
is(logged(), 'delete|3, insert|4, reload|', 'they come together');
is_level(4, 'and the consumer has all');

$node->sql('ALTER TABLE t DROP n; DELETE FROM t WHERE id = 4; ALTER TABLE t ADD n int DEFAULT 7');
$mirror->flush;
is_level(5, 'so it has after a new default');
is(lake('rows', $mirror->changes('t'), [qw(id n)], q{_op == 'delete'}), '3|, 4|', 'which a delete does not get');

$node->sql('ALTER TABLE t DROP n; ALTER TABLE t ADD n int');
$mirror->flush;
is_level(6, 'and after a column has lost its values');

my @uuids = map { lake('metadata', $mirror->$_('t'))->{uuid} } qw(target changes);
my $loads = 6;
for my $statement (q{SELECT repcoord.resync_mirror('lake')},
	q{BEGIN; SELECT repcoord.unsubscribe('lake'); DROP TABLE t; CREATE TABLE t AS SELECT 9 AS id, 9 AS n; SELECT repcoord.publish('lake', 't'); COMMIT})
{
	$node->sql($statement);
	$mirror->flush;
	is_deeply([ map { lake('metadata', $mirror->$_('t'))->{uuid} } qw(target changes) ], \@uuids, "the UUIDs stay through $statement");
	is_level(++$loads, 'and the consumer can tell that this is another log');
}

$node->sql(q{SELECT repcoord.drop_mirror('lake'); INSERT INTO t VALUES (10, 10)});
$mirror = new_mirror($node, 'lake')->flush;
is_level(++$loads, "or another mirror's");

has_no_warnings($server);
done_testing();
