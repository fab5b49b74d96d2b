# A table's policy, or a user's resolver, decides which row stays.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node);
use Test::More;

my $server = start_server('policies');
my $source = new_node($server, 'source');
my $target = new_node($server, 'target');

# Outside a fleet, each node declares its own policies.
sub on_both
{
	my ($sql) = @_;
	$_->sql($sql) for $source, $target;
	return;
}

sub policy
{
	my ($table, $policy, @arguments) = @_;
	return sprintf 'SELECT repcoord.set_conflict_policy(%s);',
	  join(', ', "'$table'", "'$policy'", @arguments);
}

sub conflicts_of
{
	my ($table, $columns) = @_;
	return qq{SELECT $columns FROM repcoord.conflicts
		WHERE table_name = 'public.$table' ORDER BY key, id};
}

# The target writes rows 1 and 3 before the source does, and rows 2 and 4 after.
# Rows 1 and 2 are inserted, and the others updated.  These are the winners.
my %winners = (
	apply_remote => [qw(remote remote remote remote)],
	keep_local => [qw(local local local local)],
	last_update_wins => [qw(remote local remote local)],
	first_update_wins => [qw(local remote local remote)],
	park => [qw(parked parked parked parked)],
	default => [qw(parked parked remote remote)]
);
my @policies = sort keys %winners;
my @tables = ((map { "by_$_" } @policies), qw(one_kind resolved rewritten));

on_both(join ';', map { "CREATE TABLE $_ (id int PRIMARY KEY, v text)" } @tables);
on_both(
	policy('by_default', 'keep_local')
	  . join('', map { policy("by_$_", $_) } @policies)
	  . policy('one_kind', 'keep_local', q{kind => 'update_origin_differs'}));
on_both(
	q{CREATE FUNCTION merge(kind text, local_row jsonb, remote_row jsonb) RETURNS jsonb
	LANGUAGE sql RETURN CASE remote_row->>'v'
		WHEN 'undecided' THEN NULL
		WHEN 'neither' THEN jsonb 'null'
		ELSE coalesce(remote_row, local_row) || jsonb_build_object('v',
			concat_ws(' ', kind, coalesce(local_row->>'v', 'none'),
				coalesce(remote_row->>'v', 'none')))
		END;} . policy('resolved', 'custom', q{resolver => 'merge'})
);
$source->sql(join ';', map { "SELECT repcoord.publish('main', '$_')" } @tables);
$target->subscribe($source, 'main')->sync;
$source->sql(join ';',
	map { "INSERT INTO $_ SELECT n, 'seed' FROM generate_series(3, 5) n" } @tables);
$target->sync;

sub write_rows
{
	my ($node, $value, $inserted, $updated) = @_;
	return $node->sql(
		join ';',
		map {
			qq{INSERT INTO $_ SELECT unnest(ARRAY[$inserted]), '$value';
			UPDATE $_ SET v = '$value' WHERE id IN ($updated)}
		} 'one_kind', map { "by_$_" } @policies
	);
}

$target->sql('SELECT repcoord.pause()');
write_rows($target, 'local', '1', '3');
write_rows($source, 'remote', '1, 2', '3, 4');
write_rows($target, 'local', '2', '4');
$target->sql('SELECT repcoord.resume()');
$target->sync;

my %resolution = (remote => 'apply_remote', local => 'keep_local', parked => 'parked');
for my $policy (@policies)
{
	my @winners = @{ $winners{$policy} };

	$target->returns(
		"SELECT v FROM by_$policy WHERE id <= 4 ORDER BY id",
		join(', ', map { s/parked/local/r } @winners),
		"$policy: the rows"
	);
	$target->returns(
		conflicts_of("by_$policy", q{resolution, local_row->>'v', remote_row->>'v'}),
		join(', ', map { "$resolution{$_}|local|remote" } @winners),
		"$policy: winners and losers are recorded"
	);
}
$target->returns(
	conflicts_of('one_kind', 'resolution'),
	'parked, parked, keep_local, keep_local',
	'a policy for one kind leaves the others alone'
);

# A resolver
$target->sql(
	q{INSERT INTO resolved VALUES (1, 'local'), (2, 'local'), (6, 'local');
	UPDATE resolved SET v = 'local' WHERE id IN (3, 4);
	DELETE FROM resolved WHERE id = 5}
);
$source->sql(
	q{INSERT INTO resolved VALUES (1, 'remote'), (2, 'undecided'), (6, 'neither');
	UPDATE resolved SET v = 'remote' WHERE id IN (3, 5);
	DELETE FROM resolved WHERE id = 4}
);
$target->sync;
$target->returns("SELECT v FROM resolved WHERE id = $_->[0]", $_->[1], $_->[2])
  for [ 1, 'insert_exists local remote', "a resolver's row is kept for an insert" ],
  [ 3, 'update_origin_differs local remote', 'and for an update' ],
  [ 4, 'delete_origin_differs local none', 'a delete has no remote row' ],
  [ 5, 'update_missing none remote', 'a missing row is NULL too' ],
  [ 2, 'local', 'NULL changes nothing' ], [ 6, '', 'JSON null leaves no row' ];
$target->returns(
	conflicts_of('resolved', 'resolution'),
	'custom, parked, custom, custom, custom, custom',
	'and only NULL parks'
);

# Rewrites
$target->sql('ALTER TABLE rewritten ADD noise float8 DEFAULT random()');
$source->sql(
	q{UPDATE rewritten SET v = 'remote'; DELETE FROM rewritten WHERE id = 3});
$target->sync;
$target->same_rows($source, 'SELECT id, v FROM rewritten',
	'a table that was rewritten here streams on');
$target->returns(conflicts_of('rewritten', 'kind'), '', 'with no false conflict');
$target->refuses('ALTER TABLE by_last_update_wins ALTER id TYPE bigint USING id * 10',
	[qr/by_last_update_wins.*"id"/], 'a rewrite with new values is refused where times decide');
$source->returns(
	q{SELECT relreplident FROM pg_class WHERE relname = 'by_last_update_wins'},
	'f', 'such a table sends whole rows');

# A copy
on_both('CREATE TABLE merged (id int PRIMARY KEY, v text);'
	  . policy('merged', 'apply_remote'));
$target->sql(q{INSERT INTO merged VALUES (1, 'local')});
$source->sql(
	q{INSERT INTO merged VALUES (1, 'remote'), (2, 'remote');
	SELECT repcoord.publish('merged', 'merged')}
);
$target->subscribe($source, 'merged')->sync;
$target->same_rows($source, 'merged', 'a copy follows the policy');
$target->returns(conflicts_of('merged', q{local_row->>'v'}),
	'local', 'and records the row that it replaces');

# Bad declarations
$target->sql(
	q{CREATE TABLE keyless (v text);
	CREATE TABLE sums (id int PRIMARY KEY, maybe int, inexact float8 NOT NULL);
	CREATE FUNCTION unfit(jsonb) RETURNS jsonb LANGUAGE sql RETURN $1}
);
$target->refuses($_->[0], [ $_->[1] ], "refused: $_->[2]")
  for [ policy('sums', 'coin_toss'), qr/coin_toss/, 'an unknown policy' ],
  [ policy('sums', 'park', q{'quarrel'}), qr/quarrel/, 'an unknown kind' ],
  [ policy('sums', 'custom'), qr/resolver/, 'custom with no resolver' ],
  [ policy('sums', 'custom', q{resolver => 'unfit'}), qr/unfit/, 'an unfit resolver' ],
  [ policy('keyless', 'last_update_wins'), qr/\bkey\b/, 'last_update_wins with no key' ];
$target->refuses("SELECT repcoord.set_counter_column('sums', '$_')",
	[qr/$_/], "column $_ cannot be a counter")
  for qw(maybe inexact absent);

done_testing();
