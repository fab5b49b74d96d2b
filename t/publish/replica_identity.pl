# publish gives a table the cheapest replica identity that serves its rule.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node);
use Test::More;

my $server = start_server('identity');
my $source = new_node($server, 'source');
my $target = new_node($server, 'target');

my $keyed = 'id int PRIMARY KEY, zone int NOT NULL, n int';
my $by_zone = q{row_filter => 'zone = 1'};

# Each case gives the columns, the rule, and pg_class.relreplident afterwards.
my %cases = (
	no_filter => [ $keyed, 'row_filter => NULL', 'd' ],
	filter_on_key => [ $keyed, q{row_filter => 'id > 0'}, 'd' ],
	filter_off_key => [ $keyed, $by_zone, 'f' ],
	covering_index => [ "$keyed, UNIQUE (id, zone)", $by_zone, 'i' ],
	deferrable_index => [ "$keyed, UNIQUE (id, zone) DEFERRABLE", $by_zone, 'f' ],
	nullable_filter_column =>
	  [ 'id int PRIMARY KEY, zone int, n int, UNIQUE (id, zone)', $by_zone, 'f' ],
	large_column => [ "$keyed, v text, UNIQUE (id, zone)", $by_zone, 'f' ],
	hidden_large_column => [
		"$keyed, v text, UNIQUE (id, zone)",
		"$by_zone, exclude_columns => '{v}'",
		'i'
	],
	no_key => [ 'id int, zone int, n int', 'row_filter => NULL', 'f' ],
	inserts_only =>
	  [ 'id int, zone int, n int', "$by_zone, operations => '{insert}'", 'd' ]
);

sub identity_of
{
	my ($table) = @_;
	return $source->sql(
		"SELECT relreplident FROM pg_class WHERE oid = '$table'::regclass");
}

for my $table (sort keys %cases)
{
	my ($columns, $rule, $identity) = @{ $cases{$table} };
	my $messages = $source->messages(
		qq{CREATE TABLE $table ($columns);
		INSERT INTO $table SELECT id, id % 2, 0 FROM generate_series(1, 8) id;
		SELECT repcoord.publish('main', '$table', $rule)}
	);

	is(identity_of($table), $identity, "$table: identity '$identity'");
	if ($identity eq 'd')
	{
		unlike($messages, qr/identity/i, "$table: no notice");
	}
	else
	{
		like($messages, qr/NOTICE: .*$table/, "$table: a notice says so");
	}
	like($messages, qr/\bWAL\b/, "$table: and says what FULL costs")
	  if $identity eq 'f';
}

# The identities that were chosen do serve.
$target->subscribe($source, 'main')->sync;
$source->sql(
	qq{UPDATE $_ SET n = 1;
	UPDATE $_ SET zone = 1 - zone WHERE id <= 4;
	DELETE FROM $_ WHERE id IN (5, 6)}
) for sort keys %cases;
$target->sync;
for my $table (grep { $_ ne 'inserts_only' } sort keys %cases)
{
	my $query = "SELECT id, zone, n FROM $table";
	my $where = $cases{$table}[1] =~ /zone/ ? 'WHERE zone = 1' : '';

	$target->same_rows(
		$source,
		[ "$query $where", $query ],
		"$table: updates and deletes arrive"
	);
}

$source->sql(
	qq{CREATE TABLE already_full ($keyed, UNIQUE (id, zone));
	ALTER TABLE already_full REPLICA IDENTITY FULL;
	SELECT repcoord.publish('other', 'already_full', $by_zone);
	CREATE TABLE had_nothing ($keyed);
	ALTER TABLE had_nothing REPLICA IDENTITY NOTHING;
	SELECT repcoord.publish('other', 'had_nothing')}
);
is(identity_of('already_full'), 'f', 'an identity that serves is left alone');
isnt(identity_of('had_nothing'), 'n', 'NOTHING is raised');

# With fix_identity off, the error gives the SQL, and that SQL is enough.
my $strict =
  "SELECT repcoord.publish('other', 'unfixed', $by_zone, fix_identity => false)";
$source->sql("CREATE TABLE unfixed ($keyed)");
$source->refuses(
	$strict,
	[qr/ALTER TABLE \S*unfixed REPLICA IDENTITY FULL/],
	'fix_identity => false fails, and gives the SQL'
);
$source->accepts("ALTER TABLE unfixed REPLICA IDENTITY FULL; $strict",
	'after which it succeeds');

# Core refuses to update a FULL table of which a publication lists columns.
$source->sql(
	qq{CREATE TABLE shared ($keyed);
	CREATE PUBLICATION core_feed FOR TABLE shared (id, zone)}
);
$source->refuses("SELECT repcoord.publish('other', 'shared', $by_zone)",
	[qr/core_feed/], 'FULL is refused where it would break a core publication');

done_testing();
