# One random stream, applied through the batched path and row by row, gives the same rows.
#
# A BEFORE trigger that changes nothing takes its table off the batched path.
# REPCOORD_SEEDS takes a list of seeds.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node);
use Test::More;

my $server = start_server('server', conf => 'logical_decoding_work_mem = 256kB');
my $source = new_node($server, 'source');
my %targets = map { $_ => new_node($server, $_) } qw(batched single);
my @tables = qw(keyed parted keyless);
my $keys = 3000;

$source->sql(
	q{CREATE TABLE keyed (id int PRIMARY KEY, n int, v text);
	CREATE INDEX ON keyed (n);
	CREATE TABLE parted (id int PRIMARY KEY, n int, v text) PARTITION BY HASH (id);
	CREATE TABLE parted_0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	CREATE TABLE parted_1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
	CREATE TABLE keyless (id int, n numeric, v text);
	ALTER TABLE keyless REPLICA IDENTITY FULL;
	SELECT repcoord.publish_schema('main', 'public')}
);
$_->subscribe($source, 'main')->sync for values %targets;
$targets{single}->sql(
	q{CREATE SEQUENCE calls;
	CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS
	$$BEGIN PERFORM nextval('public.calls'); RETURN coalesce(NEW, OLD); END$$}
);
$targets{single}->sql(
	qq{CREATE TRIGGER pass BEFORE INSERT OR UPDATE OR DELETE ON $_
		FOR EACH ROW EXECUTE FUNCTION pass();
	ALTER TABLE $_ ENABLE ALWAYS TRIGGER pass}
) for @tables;

sub pick
{
	my @choices = @_;
	return $choices[ rand @choices ];
}

# The keyless table gets equal rows, and numerics that are equal but not the same.
sub random_statement
{
	my $table = pick(@tables);
	my $low = int rand $keys;
	my $high = $low + pick(0, 0, 3, 40, 1200);
	my $where = "WHERE id BETWEEN $low AND $high";
	my $n = pick('NULL', '1', '1.0', '1.00', 'i % 3');
	my $v = pick('NULL', q{''}, q{'same'}, 'md5(i::text)');
	my $insert = qq{INSERT INTO $table SELECT i, $n, $v FROM generate_series($low, $high) i
		ON CONFLICT DO NOTHING};

	return "TRUNCATE $table" if rand() < 0.01;
	return pick(
		$insert, $insert, $insert,
		"UPDATE $table SET n = coalesce(n, 0) + 1 $where",
		"UPDATE $table SET v = v $where",
		"UPDATE $table SET v = (SELECT string_agg(md5(i::text), '')
			FROM generate_series(1, 200) i) WHERE id = $low",
		"UPDATE $table t SET id = -id $where AND NOT EXISTS (SELECT FROM $table WHERE id = -t.id)",
		"DELETE FROM $table $where",
		"DELETE FROM $table $where AND ctid::text ~ '[12]\\)'",
		"SAVEPOINT s; DELETE FROM $table $where; $insert; ROLLBACK TO s");
}

for my $seed (split /,/, $ENV{REPCOORD_SEEDS} // '1,2,3')
{
	srand $seed;

	# A backlog makes the groups large.
	$_->sql('SELECT repcoord.pause()') for values %targets;
	$source->sql(
		join "\n",
		map { join ";\n", 'BEGIN', (map { random_statement() } 0 .. rand 4), 'COMMIT;' } 1 .. 100);
	$_->sql('SELECT repcoord.resume()') for values %targets;
	$_->sync for values %targets;

	for my $table (@tables)
	{
		$targets{batched}->same_rows($targets{single}, $table, "seed $seed: $table by both paths");
		$targets{batched}->same_rows($source, $table, "seed $seed: $table as on the source");
	}
}
$targets{single}->returns('SELECT last_value > 1000 FROM calls', 't', 'the trigger saw the rows');
$_->returns('SELECT count(*) FROM repcoord.conflict_stats()', '0', $_->name . ' met no conflict')
  for values %targets;

# Each index gets such rows in an order of its own.
my $target = $targets{batched};
my $scattered = 'INSERT INTO scattered SELECT md5(i::text)::uuid, nullif(hashint4(i) %% 50, 7), i FROM generate_series(%d, %d) i';

$source->sql('CREATE TABLE scattered (token uuid PRIMARY KEY, tenant int, n int UNIQUE)');
$target->sync->sql(
	'CREATE INDEX ON scattered (tenant, n); CREATE INDEX ON scattered (tenant) WHERE n % 2 = 0; CREATE INDEX ON scattered ((n % 9)); CREATE INDEX ON scattered USING hash (tenant)');
$source->sql(sprintf($scattered, 1, 25000) . '; UPDATE scattered SET tenant = 0 WHERE n = 24999');
$target->sync->same_rows($source, 'scattered', 'scattered rows arrive');
$target->returns("SET enable_seqscan = off; SELECT count(*) FROM scattered WHERE $_", $source->sql("SELECT count(*) FROM scattered WHERE $_"), "an index finds those where $_")
  for q{token > '00000000-0000-0000-0000-000000000000'}, 'n > 0', 'tenant IS NULL', 'tenant > -50', 'tenant < 9 AND n % 2 = 0', 'n % 9 = 4';
$target->sql(sprintf $scattered, 28000, 28000);
$source->sql(sprintf $scattered, 25001, 30000);
$target->sync->returns('SELECT kind, count FROM repcoord.conflict_stats()', 'insert_exists|1', 'and a key that one of them shares is a conflict');
$target->same_rows($source, 'scattered', 'which loses no other');

# These entries have values of their own, and are more than are ever held at once.
my $layout = 'CREATE TABLE wide (tenant int, n int, label text, PRIMARY KEY (tenant, n))';
$target->sql(
	"$layout PARTITION BY HASH (n);"
	  . join('', map { "CREATE TABLE wide_$_ PARTITION OF wide FOR VALUES WITH (MODULUS 3, REMAINDER $_);" } 0 .. 2)
	  . 'CREATE INDEX ON wide (tenant, upper(label)) INCLUDE (label)');
$source->sql($layout);
$target->sync->sql('SELECT repcoord.pause()');
$source->sql(
	q{DO $$BEGIN FOR t IN 0..29 LOOP
		INSERT INTO wide SELECT hashint4(i) % 300, i, CASE WHEN i % 10 > 0 THEN repeat(md5(i::text), 8) END FROM generate_series(1000 * t + 1, 1000 * t + 1000) i;
		COMMIT;
	END LOOP; END$$}
);
$source->sql('DELETE FROM wide WHERE n = 29999');
$target->sql('SELECT repcoord.resume()');
$target->sync->same_rows($source, 'wide', 'a backlog of scattered rows arrives in partitions');
$target->returns(
	q{SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
	SELECT count(*) FILTER (WHERE EXISTS (SELECT FROM wide x WHERE (x.tenant, x.n) = (w.tenant, w.n))),
		count(*) FILTER (WHERE EXISTS (SELECT FROM wide x WHERE (x.tenant, upper(x.label), x.label) = (w.tenant, upper(w.label), w.label)))
	FROM wide w}, '29999|26999', 'and each index has each of them'
);

done_testing();
