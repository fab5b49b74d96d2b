# An update or delete finds its row under each kind of partition bound.  The source has plain tables.

use strict;
use warnings FATAL => 'all';

use RepcoordCases qw(:all);
use Test::More;

# With no unique index on the target, a key settles the partition only if it is the whole row.
my $columns = '(a int, b text, c int)';
my %layouts = (
	hashed => [ 'HASH (a, b)', map { "FOR VALUES WITH (MODULUS $_->[0], REMAINDER $_->[1])" } [ 2, 0 ], [ 4, 1 ], [ 4, 3 ] ],
	listed => [ 'LIST (b)', q{FOR VALUES IN ('1', NULL)}, q{FOR VALUES IN ('3')}, 'DEFAULT' ],
	ranged => [ 'RANGE (a, b)', q{FOR VALUES FROM (MINVALUE, MINVALUE) TO (7, '2')}, q{FOR VALUES FROM (9, '0') TO (20, '0')}, 'DEFAULT' ],
	computed => [ 'LIST ((a % 2))', 'FOR VALUES IN (0)', 'FOR VALUES IN (1)' ]
);

sub create_partitioned
{
	my ($name) = @_;
	my ($key, @bounds) = @{ $layouts{$name} };

	# The last partition has its columns in another order, and partitions of its own.
	return "CREATE TABLE $name $columns PARTITION BY $key",
	  (map { "CREATE TABLE ${name}_$_ PARTITION OF $name $bounds[$_]" } 0 .. $#bounds - 1),
	  "CREATE TABLE ${name}_last (c int, b text, a int) PARTITION BY RANGE (c)",
	  "CREATE TABLE ${name}_low PARTITION OF ${name}_last FOR VALUES FROM (0) TO (15)",
	  "CREATE TABLE ${name}_high PARTITION OF ${name}_last FOR VALUES FROM (15) TO (200)",
	  "ALTER TABLE $name ATTACH PARTITION ${name}_last $bounds[-1]";
}

scenario 'rows are found in their partitions' => sub {
	my @tables = sort keys %layouts;
	my ($source, $target) = pair(
		join(';',
			map { "CREATE TABLE $_ $columns; INSERT INTO $_ SELECT g, nullif(g % 5, 4), g FROM generate_series(1, 30) g; SELECT repcoord.publish('main', '$_')" }
			  @tables),
		join(';', map { create_partitioned($_) } @tables)
	);

	$target->subscribe($source, 'main', 'ddl => false')->sync;
	$source->sql("UPDATE $_ SET c = c + 7; DELETE FROM $_ WHERE a % 3 = 0") for @tables;
	settle();
	all_agree("SELECT a, b, c FROM $_ ORDER BY a", "$_: the target has the source's rows") for @tables;
	$target->returns('SELECT kind FROM repcoord.conflicts', '', 'no row was missed');

	$target->sql('DROP TABLE computed_0');
	$source->sql('DELETE FROM computed WHERE a = 2');
	settle();
	$target->returns('SELECT kind, resolution FROM repcoord.conflicts', 'delete_missing|skipped', 'a row with no partition is not here');
};

done_testing();
