# Random DDL on a hub, among writes there and on two workers, ends in equal
# schemas and rows.
#
# REPCOORD_SEEDS takes seeds and ranges, such as "7" or "1..200,314".  A seed
# fixes the steps, though not how they interleave with the streams.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node);
use RepcoordSchema qw(scenario same_definitions);
use Test::More;

my @seeds = map {
	/^(\d+)(?:\.\.(\d+))?$/
	  ? ($1 .. $2 // $1)
	  : die "REPCOORD_SEEDS takes numbers and ranges such as 1..200, not \"$_\""
} split /[ ,]+/, $ENV{REPCOORD_SEEDS} || '1..2';

my $steps = 80;
my @tables = qw(distributed collected shared);

# A node writes a table in whatever shape it has there at that moment.
my $write_function = q{
	CREATE FUNCTION write(tbl regclass, key int, value int) RETURNS void
	LANGUAGE plpgsql AS $$
	DECLARE
		columns text[];
		chosen text;
	BEGIN
		EXECUTE format('LOCK %s IN ROW EXCLUSIVE MODE', tbl);
		columns := ARRAY(SELECT attname FROM pg_attribute
			WHERE attrelid = tbl AND attnum > 1 AND NOT attisdropped ORDER BY attnum);
		chosen := columns[1 + value % cardinality(columns)];
		EXECUTE format('INSERT INTO %s (id, %I) VALUES ($1, $2)
			ON CONFLICT (id) DO UPDATE SET %2$I = $2', tbl, chosen) USING key, value;
	END$$};

sub pick
{
	my @choices = @_;
	return $choices[ rand @choices ];
}

# Node n owns the collected keys from 100 * n.
sub random_write
{
	my ($node, $table) = @_;
	my $key = int(rand 6) + ($table eq 'collected' ? 100 * $node : 0);

	return "DELETE FROM $table WHERE id = $key" if $table ne 'collected' && rand() < 0.15;
	return sprintf q{SELECT write('%s', %d, %d)}, $table, $key, rand 1000;
}

# Keeps @$columns up to date.  Names are few, so that they are used again.
sub random_ddl
{
	my ($table, $columns) = @_;
	my %used = map { $_ => 1 } @$columns;
	my $free = pick(grep { !$used{$_} } 'a' .. 'f');
	my $position = int rand @$columns;
	my $column = $columns->[$position];
	my $number = int rand 1000;
	my $alter = "ALTER TABLE $table";
	my @defaults = ('', "DEFAULT $number", "NOT NULL DEFAULT $number");
	my @conversions = ("$column + $number");

	if ($table eq 'distributed')
	{
		push @defaults, 'DEFAULT random() * 1000';
		push @conversions, "$column + id", 'floor(random() * 1000)';
	}

	my @kinds = qw(default index comment);
	push @kinds, qw(add add rename rename) if @$columns < 5;
	push @kinds, qw(drop drop) if @$columns > 1;
	push @kinds, qw(convert convert) if $table ne 'shared';

	my %statements = (
		default => sub { "$alter ALTER $column SET DEFAULT $number" },
		index => sub { "CREATE INDEX ON $table ($column)" },
		comment => sub { "COMMENT ON COLUMN $table.$column IS '$number'" },
		add => sub { push @$columns, $free; "$alter ADD $free int " . pick(@defaults) },
		rename => sub { $columns->[$position] = $free; "$alter RENAME $column TO $free" },
		drop => sub { splice @$columns, $position, 1; "$alter DROP $column" },
		convert => sub {
			sprintf "$alter ALTER $column TYPE %s USING %s", pick(qw(int bigint numeric)),
			  pick(@conversions);
		}
	);
	return $statements{ pick(@kinds) }->();
}

sub run_seed
{
	my ($server, $seed) = @_;
	my $hub = new_node($server, 'hub');
	my %columns = map { $_ => [qw(a b)] } @tables;

	$hub->sql("CREATE TABLE $_ (id int PRIMARY KEY, a int, b int)") for @tables;
	$hub->sql(
		q{SELECT repcoord.distribute('distributed'), repcoord.collect('collected'),
			repcoord.share('shared')}
	);
	my @nodes = ($hub, map { $hub->new_worker($server, "w$_") } 1, 2);
	$hub->sync;
	$_->sql($write_function) for @nodes;

	# The steps are drawn first, since the test library draws numbers too.
	my (@script, @paused);
	srand $seed;
	for (1 .. $steps)
	{
		my $node = int rand @nodes;
		my $table = pick(@tables);
		my $dice = rand;

		if ($dice < 0.12)
		{
			$paused[$node] = !$paused[$node];
			push @script, [ $node, $paused[$node] ? 'SELECT repcoord.pause()' : 'SELECT repcoord.resume()' ];
		}
		elsif ($dice < 0.45)
		{
			my @statements = random_ddl($table, $columns{$table});

			@statements = ('BEGIN', random_write(0, $table), @statements, random_write(0, $table), 'COMMIT')
			  if $table eq 'distributed' && rand() < 0.5;
			push @script, [ 0, join '; ', @statements ];
		}
		else
		{
			$node = 0 if $table eq 'distributed';
			$node ||= pick(1, 2) if $table eq 'collected';
			push @script, [ $node, join '; ', map { random_write($node, $table) } 1, 2 ];
		}
	}

	# The last writes leave no table empty.
	push @script, [ 0, q{SELECT write('distributed', 50, 1); SELECT write('shared', 50, 1)} ],
	  map { [ $_, "SELECT write('collected', $_ * 100, 1)" ] } 1, 2;

	for my $step (@script)
	{
		note $nodes[ $step->[0] ]->name, ": $step->[1]";
		$nodes[ $step->[0] ]->sql($step->[1]);
	}
	$_->sql('SELECT repcoord.resume()') for @nodes;
	$hub->sync;

	for my $n (1, 2)
	{
		same_definitions($nodes[$n], $hub, "seed $seed: w$n has the hub's definitions");
		$nodes[$n]->same_rows($hub, $_, "seed $seed: w$n has the hub's $_ rows")
		  for qw(distributed shared);
		$nodes[$n]->same_rows(
			$hub,
			[ "SELECT * FROM collected WHERE id / 100 = $n", 'collected' ],
			"seed $seed: the hub has the rows collected from w$n"
		);
	}
	$hub->returns('SELECT sum(parked) FROM repcoord.status', '0', "seed $seed: nothing is parked");
	return;
}

for my $seed (@seeds)
{
	my $server = start_server("seed_$seed");

	scenario "seed $seed" => sub { run_seed($server, $seed) };
	$server->stop;
}

done_testing();
