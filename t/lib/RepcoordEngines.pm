# What an outside engine must be able to read.  A mirror is made by the first release, if that is at hand, and then updated.
package RepcoordEngines;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use RepcoordMirror qw(lake new_mirror start_minio manual has_no_warnings);
use RepcoordServers qw(install_release);
use RepcoordTest qw(start_server new_node data_file);
use Test::More;

our @EXPORT_OK = qw(start_lake recipes check_engine);

my ($server, $node, $mirror, $s3, $store, $engine);

# The manual's blocks in that language.
sub recipes
{
	my ($language) = @_;
	return manual() =~ /^```$language\n(.*?)^```$/msg;
}

sub _fill_before_update
{
	$node->sql(
		q{CREATE TABLE tokens (id int PRIMARY KEY, token uuid);
		INSERT INTO tokens SELECT n, gen_random_uuid() FROM generate_series(1, 1000) n;
		CREATE TABLE plain AS SELECT 1 AS id; CREATE TABLE ended (LIKE tokens INCLUDING ALL); INSERT INTO ended TABLE tokens;
		SELECT repcoord.publish('lake', t) FROM unnest('{tokens,plain,ended}'::regclass[]) t;
		SELECT repcoord.publish('cloud', 'tokens')}
	);
	$mirror = new_mirror($node, 'lake')->flush;
	$node->sql(q{DELETE FROM tokens WHERE id % 10 = 0; SELECT repcoord.unpublish('lake', 'ended'), repcoord.export_query('lake', 'exported', 'TABLE ended')});
	$mirror->flush;
	$node->sql('UPDATE tokens SET token = gen_random_uuid() WHERE id % 10 = 1');
	return $mirror->capture;
}

# Returns the node, which has the mirrors "lake" and "cloud", and the options that reach the second's store.
sub start_lake
{
	my ($name, $releases) = @_;
	my $installation = $releases && "$releases/$name";

	install_release($installation, (glob "$releases/releases/*")[0]) if $releases;
	$server = start_server($name, install_path => $installation, conf => "listen_addresses = '127.0.0.1'\nlog_statement = none");
	$node = new_node($server, 'app');
	_fill_before_update();
	if ($releases)
	{
		install_release($installation);
		$server->restart;
		$node->sql('ALTER EXTENSION repcoord UPDATE');
	}
	$node->sql((recipes('sql'))[0]);
	lake('use_store', $store = start_minio());
	$s3 = new_mirror($node, 'cloud', location => 's3://lake/cloud', %$store);
	return ($node, $store);
}

sub _table
{
	my ($name, $in) = @_;
	my ($namespace, $bare) = $name =~ /\./ ? split(/\./, $name) : ('public', $name);
	my $location = $node->sql(
		sprintf q{SELECT metadata_location FROM repcoord.iceberg_tables WHERE (catalog_name, table_namespace, table_name) = ('%s', '%s', '%s')},
		$in //= 'lake', $namespace, $bare);

	return ($engine->{table}->($in, "$namespace.$bare", $location), $location);
}

sub _reads
{
	my ($table, $query, $name, $in) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is(lake('engine_differences', $node->dsn, _table($table, $in), $query // "TABLE $table"), '', $name);
}

sub _filters
{
	my ($table, $source, @how) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is(lake('engine_filters', $node->dsn, _table($table), $source, @how), '', "$table is filtered by $how[0]");
}

sub _check_updated
{
	$mirror->flush;
	_reads($_, undef, "a table from before the update: $_") for qw(tokens plain ended);
	_reads('exported', 'TABLE ended', 'and an export');
	_filters(@$_, 'token', ['='], 8) for [qw(tokens tokens)], [qw(ended ended)], [qw(exported ended)];
	_filters('public_changes.tokens', '(SELECT * FROM tokens WHERE id % 10 = 1) updated', 'token', ['='], 8);
	is($mirror->copies('tokens'), 1, 'with no new copy');
	$s3->flush;
	return _reads('tokens', undef, 'a mirror on S3', 'cloud');
}

sub _check_types
{
	$node->sql(data_file('every_type.sql') . ($engine->{samples} // '') . q{; CALL add_every_type(1); SELECT repcoord.publish('lake', 'every_type')});
	$mirror->alter(%{ $engine->{options} // {} })->flush;
	_reads('every_type', undef, 'every type');

	# Each of these files has other bounds.
	for my $id (1 .. 3)
	{
		$node->sql("UPDATE every_type SET touched = 1 WHERE id = $id");
		$mirror->flush;
	}
	for (split /\n/, $node->sql(q{SELECT type, iceberg FROM sample WHERE iceberg !~ '^(list|string)' OR type IN ('text', 'character(4)', 'numeric', 'jsonb', 'mood')}))
	{
		my ($type, $iceberg) = split /\|/;
		my $is_ordered = $iceberg !~ /^(string|boolean|uuid)$/ && !($type eq 'time' && $engine->{options}{time_type});

		_filters('every_type', 'every_type', $type, [ '=', $is_ordered ? ('>', '<=') : () ], $is_ordered ? 2 : 3);
	}
	return;
}

sub _check_changes
{
	$node->sql(
		q{CREATE TABLE t (id int PRIMARY KEY, n int, d numeric(9, 2), gone text, tags text[], "tags.element" int);
		INSERT INTO t SELECT n, n, n / 4.0, 'x', '{a}', n FROM generate_series(1, 1000) n; SELECT repcoord.publish('lake', 't')}
	);
	$mirror->flush;
	$node->sql('DELETE FROM t WHERE id % 10 = 0; UPDATE t SET n = -n WHERE id % 10 = 1');
	$mirror->flush;
	isnt(scalar @{ lake('layout', $mirror->target('t'))->{deletes} }, 0, 'there are position deletes');
	_reads('t', 'SELECT id, n, d, gone, tags, "tags.element" AS "_tags.element" FROM t', 'they are followed, and a name like an element\'s gives way');
	is(lake('engine_rows', sprintf 'SELECT _op, count(*), sum(id) FROM %s GROUP BY 1 ORDER BY 1', (_table('public_changes.t'))[0]),
		'delete|100|50500, update|100|49600', 'the change log');

	for my $statement (
		'ALTER TABLE t DROP "tags.element", DROP gone, ADD fresh text',
		'ALTER TABLE t RENAME n TO amount; ALTER TABLE t ALTER amount TYPE bigint, ALTER d TYPE numeric(20, 2)',
		'ALTER TABLE t ADD billed bool NOT NULL DEFAULT false',
		'ALTER TABLE t ALTER amount TYPE text',
		q{SELECT repcoord.resync_mirror('lake', 't')})
	{
		$node->sql("$statement; INSERT INTO t (id) SELECT max(id) + 1 FROM t");
		$mirror->flush;
		_reads('t', undef, "after $statement");
	}

	for (1 .. 9)
	{
		$node->sql('INSERT INTO t (id) SELECT max(id) + 1 FROM t; DELETE FROM t WHERE id = (SELECT min(id) FROM t)');
		$mirror->flush;
	}
	cmp_ok(scalar @{ lake('layout', $mirror->target('t'))->{data} }, '<', 8, 'files are merged');
	_reads('t', undef, 'and read');
	is(lake('engine_rows', sprintf 'SELECT _op, count(*) FROM %s GROUP BY 1 ORDER BY 1', (_table('public_changes.t'))[0]),
		'delete|9, insert|9, reload|1', "as are a change log's");

	$node->sql(q{CREATE TABLE "Users" AS SELECT 1 AS "userId"; SELECT repcoord.publish('lake', '"Users"')});
	$mirror->alter(table_names => 'lower')->flush;
	return _reads('users', 'TABLE "Users"', 'a table whose name has capitals');
}

# "table" gives what goes after FROM, for a mirror, a table's name and its location.  "options" are those that the engine
# needs, and "samples" is a statement that takes out the values which it cannot hold.
sub check_engine
{
	my (%given) = @_;

	$engine = \%given;
	lake('await_engine');
	_check_updated();
	_check_types();
	_check_changes();
	return has_no_warnings($server, qr/does not match the loaded library/);
}

1;
