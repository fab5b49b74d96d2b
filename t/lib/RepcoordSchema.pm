# What the tests of schema changes share.
package RepcoordSchema;

use strict;
use warnings FATAL => 'all';

use Carp;
use Exporter 'import';
use PostgreSQL::Test::Utils qw(run_command);
use RepcoordTest qw(new_node);
use Test::More;

our @EXPORT_OK = qw(scenario new_pair same_schema same_definitions follows dump_differences);

# Both queries read the first schema of the search path, and print its objects
# unqualified, so that schemas with different names compare equal.
my $definitions = q{
	WITH here AS (SELECT oid FROM pg_namespace WHERE nspname = current_schema()),
	tables AS (
		SELECT * FROM pg_class WHERE relnamespace = (TABLE here) AND relkind IN ('r', 'p')),
	types AS (SELECT * FROM pg_type WHERE typnamespace = (TABLE here))
	SELECT concat_ws(' ', 'table', relname, pg_get_partkeydef(oid),
		(SELECT inhparent::regclass FROM pg_inherits WHERE inhrelid = t.oid),
		pg_get_expr(relpartbound, oid), obj_description(oid, 'pg_class'))
	FROM tables t
	UNION ALL
	SELECT concat_ws(' ', 'column', relname,
		rank() OVER (PARTITION BY relname ORDER BY attnum), attname,
		format_type(atttypid, atttypmod), nullif(attcollation, 0)::regcollation,
		CASE WHEN attnotnull THEN 'not null' END,
		'identity ' || nullif(attidentity::text, ''),
		'generated ' || nullif(attgenerated::text, ''),
		pg_get_expr(adbin, adrelid), col_description(c.oid, attnum))
	FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
		LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
	WHERE relnamespace = (TABLE here) AND relkind IN ('r', 'p', 'c')
		AND attnum > 0 AND NOT attisdropped
	UNION ALL
	SELECT concat_ws(' ', 'constraint', relname, CASE WHEN NOT relispartition THEN conname END,
		pg_get_constraintdef(k.oid), obj_description(k.oid, 'pg_constraint'))
	FROM tables t JOIN pg_constraint k ON conrelid = t.oid WHERE contype <> 'n'
	UNION ALL
	SELECT concat_ws(' ', 'index', CASE WHEN NOT indisvalid THEN 'invalid' END,
		CASE WHEN relispartition
			THEN substring(pg_get_indexdef(indexrelid, 0, true) FROM ' ON .*')
			ELSE pg_get_indexdef(indexrelid, 0, true) END,
		obj_description(indexrelid, 'pg_class'))
	FROM tables t JOIN pg_index ON indrelid = t.oid
	UNION ALL
	SELECT concat_ws(' ', 'enum', typname, array_agg(enumlabel ORDER BY enumsortorder))
	FROM types t JOIN pg_enum ON enumtypid = t.oid GROUP BY typname
	UNION ALL
	SELECT concat_ws(' ', 'domain', typname, format_type(typbasetype, typtypmod),
		CASE WHEN typnotnull THEN 'not null' END, pg_get_expr(typdefaultbin, 0),
		conname, pg_get_constraintdef(k.oid))
	FROM types t LEFT JOIN pg_constraint k ON contypid = t.oid AND contype = 'c'
	WHERE typtype = 'd';
};

my $contents = q{
	SELECT format($$SELECT concat_ws(' ', 'rows', %L, count(*),
		md5(string_agg(ROW(compared.*)::text, ',' ORDER BY ROW(compared.*)::text)))
		FROM %I compared$$, relname, relname)
	FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
	WHERE nspname = current_schema() AND relkind IN ('r', 'p') \gexec
};

# Runs the code, and makes its death one failed test, so that the file goes on.
sub scenario
{
	my ($name, $code) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	note $name;
	return if eval { $code->(); 1 };

	my $error = $@;
	fail "$name: runs to its end";
	diag $error;
	return;
}

# A source, on which $sql has made the set "main", and its subscriber, in sync.
sub new_pair
{
	my ($server, $sql, @arguments) = @_;
	my $number = $server->safe_psql('postgres', 'SELECT count(*) FROM pg_database');
	my ($source, $target) = map { new_node($server, "${_}_$number") } qw(source target);

	$source->sql($sql);
	$target->subscribe($source, 'main', @arguments)->sync;
	return ($source, $target);
}

sub _compare
{
	my ($queries, $target, $source, $name, @schemas) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 2;
	my $theirs = $schemas[0] // 'public';
	my $ours = $schemas[1] // $theirs;
	my %balance;

	$balance{$_}++ for split /\n/, $source->sql("SET search_path = $theirs; $queries");
	croak 'nothing to compare on ' . $source->name if !%balance;
	$balance{$_}-- for split /\n/, $target->sql("SET search_path = $ours; $queries");

	my @differences =
	  map { sprintf 'only on %s: %s', ($balance{$_} > 0 ? $source : $target)->name, $_ }
	  grep { $balance{$_} } sort keys %balance;
	return ok(!@differences, $name) || diag join "\n", @differences;
}

# Takes the target, the source and a test name, and asserts that a schema has
# the same definitions and rows on both.  The schema is "public" unless its name
# follows; a second name is the one that it has on the target.
sub same_schema
{
	my @arguments = @_;
	return _compare("$definitions $contents", @arguments);
}

# The same, for nodes that hold different rows.
sub same_definitions
{
	my @arguments = @_;
	return _compare($definitions, @arguments);
}

# Runs $sql on the source, and asserts that the target comes out the same.
sub follows
{
	my ($target, $source, $sql, @comparison) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$source->sql($sql);
	$target->sync;
	return same_schema($target, $source, @comparison);
}

# Roughly one line for each fact.  The order of columns and the names of NOT NULL constraints are each node's own, and a
# view may come out with other parentheses.  Unfinished indexes and types, and what rests on temporary objects, stay home.
sub _dump
{
	my ($node, $invalid, @options) = @_;
	my ($dump, $errors) = run_command([ $node->server->installed_command('pg_dump'), '--schema-only', @options, $node->dsn ]);

	croak $errors if $errors =~ /error:/;
	$dump = join '', grep { !/\A.*\b(?:$invalid)\b|^CREATE TYPE \S+;$/m } split /^(?=-- Name: )/m, $dump;
	$dump =~ s/CONSTRAINT \w+_not_null\d* //g;
	return map { s/,$|[()]//gr =~ s/TRUE/true/gr } grep { !/^(--|\\|$)|repcoord|REPLICA IDENTITY|ENABLE ALWAYS/ } split /\n/, $dump;
}

# The lines that pg_dump writes for only one of the two.  $options go to it.
sub dump_differences
{
	my ($source, $target, @options) = @_;
	my $invalid = join '|', 'pg_temp_\d+', split /\n/, $source->sql(
		q{SELECT relname FROM pg_index, pg_partition_tree(indexrelid) JOIN pg_class ON oid = relid WHERE NOT indisvalid});
	my %balance;

	$balance{$_}++ for _dump($source, $invalid, @options);
	$balance{$_}-- for _dump($target, $invalid, @options);
	return map { sprintf 'only on %s: %s', ($balance{$_} > 0 ? $source : $target)->name, $_ } grep { $balance{$_} } sort keys %balance;
}

1;
