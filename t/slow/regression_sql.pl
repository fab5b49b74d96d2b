# PostgreSQL's own regression SQL runs on a source whose schemas are published.  Its subscriber
# must have the same schema and rows before the files' drops, and at their ends.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils qw(slurp_file);
use RepcoordCases qw(:all);
use RepcoordSchema qw(dump_differences);
use Test::More;

my @files = qw(
  alter_generic alter_table collate constraints create_aggregate create_cast create_function_sql create_index create_misc
  create_operator create_procedure create_schema create_table create_table_like create_type create_view domain drop_if_exists enum
  fast_default foreign_key generated identity index_including indexing inherit insert matview privileges rangetypes
  rowsecurity rowtypes sequence stats_ext triggers truncate typed_table updatable_views
);
my $stops = $ENV{REPCOORD_STOPS} || 12;

# What repcoord refuses on purpose.
my $refusals = join '|', 'cannot be both replicated and (unlogged|foreign|a system table)';

# A domain over a temporary type, which pg_dump writes although it could not be restored.
my $unfollowed = 'array_of_recur1';

# Cuts a file into about that many pieces, each but the first before a DROP.  None has a part of a quoted body,
# nor a COPY with no data, after which some majors' psql would read on.
sub pieces
{
	my ($sql) = @_;
	my @parts = split /(?<=[;\n])\n(?=drop )/i, $sql =~ s/^(?i:COPY .* FROM stdin).*\n(?=\n|--|[A-Z]{3,} )//gmr;
	my @pieces = ('');

	for my $part (@parts)
	{
		$pieces[-1] .= "$part\n";
		push @pieces, '' if length $pieces[-1] > length($sql) / $stops && (() = $pieces[-1] =~ /\$\w*\$/g) % 2 == 0;
	}
	return @pieces;
}

# It stands for the publish_schema() that a user would call.
my $publish_new_schemas = q{
	SELECT repcoord.publish_schema('main', nspname) FROM pg_namespace
	WHERE nspname !~ '^(pg_|information_schema|repcoord)' AND nspname NOT IN (SELECT schema FROM repcoord.published_schema)};

my $rows = q{
	SET row_security = off;
	SELECT format($$SELECT %L, count(*), md5(string_agg(digest, '' ORDER BY digest COLLATE "C")) FROM (SELECT md5(concat(%s)) FROM ONLY %1$s) rows (digest)$$,
		oid::regclass, (SELECT coalesce(string_agg(format($$%I, '|'$$, attname), ', ' ORDER BY attname), $$''$$) FROM pg_attribute
			WHERE attrelid = c.oid AND attnum BETWEEN 1 AND 40 AND NOT attisdropped))
	FROM pg_class c WHERE relkind = 'r' AND relpersistence = 'p' AND relnamespace::regnamespace::text !~ '^(pg_|information_schema|repcoord)'
	ORDER BY oid::regclass::text \gexec};

sub compare
{
	my ($source, $target, $name) = @_;
	my %balance;

	$source->sql($publish_new_schemas);
	settle();
	$balance{$_}++ for split /\n/, $source->sql($rows);
	$balance{$_}-- for split /\n/, $target->sql($rows);
	my @differences = (dump_differences($source, $target, '--schema=*', map { "--exclude-schema=$_" } qw(pg_* information_schema repcoord)),
		grep { $balance{$_} } sort keys %balance);

	@differences = grep { !/$unfollowed/ } @differences;
	return ok(!@differences, $name) || diag join "\n", @differences, $target->sql('SELECT object, problem FROM repcoord.health(); SELECT table_name, remote_row, error FROM repcoord.conflicts');
}

for my $file (@files)
{
	scenario $file => sub {
		my ($source, $target) = pair(q{SELECT repcoord.publish_schema('main', 'public')});
		my $server = $source->server;
		my $start = -s $server->logfile;
		my $session = $server->background_psql($source->name, on_error_stop => 0, extra_params => [ '--set=ON_ERROR_STOP=off' ]);
		my $number = 0;

		$session->set_query_timer_restart;
		$session->query('SET log_error_verbosity = verbose; SET allow_in_place_tablespaces = on');
		for my $piece (slurp_file("$ENV{REPCOORD_REGRESS_SQL}/test_setup.sql") =~ s/^(CREATE TABLESPACE|\\getenv|\\set).*//mgr,
			pieces(slurp_file("$ENV{REPCOORD_REGRESS_SQL}/$file.sql")))
		{
			$session->query_until(qr/^piece $number is done/m, "\\o /dev/null\n$piece\n\\echo piece $number is done\n");
			$session->{stderr} = '';
			next if $number++ == 0 || $source->sql(q{SELECT count(*) FROM pg_stat_activity WHERE state ~ 'idle in' AND backend_type = 'client backend'});
			last if !compare($source, $target, "piece $number");
		}
		$session->quit;

		my @refused = grep { /repcoord|replicat(ion|ed)|(guard|identity|capture|objects|commit|conversion)\.c:/ && !/$refusals/ }
		  slurp_file($server->logfile, $start) =~ /^(.* \S+\.pl ERROR: .*\n(?:(?:\t|.* (?:DETAIL|HINT|CONTEXT|LOCATION|STATEMENT): ).*\n)*)/mg;
		is(join('', map { s/^.*?\.pl //mgr } @refused), '', 'nothing else is refused');
	};
}

done_testing();
