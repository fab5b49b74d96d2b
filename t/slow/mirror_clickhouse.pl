# ClickHouse, used as the manual says, finds PostgreSQL's rows.

use strict;
use warnings FATAL => 'all';

use RepcoordEngines qw(start_lake recipes check_engine);
use RepcoordMirror qw(lake);
use Test::More;

my $library = $ENV{REPCOORD_CHDB} or plan skip_all => 'ClickHouse is not installed';
my ($node, $store) = start_lake('clickhouse', $ENV{REPCOORD_RELEASES});
my $recipe = (recipes('sql'))[1];

# The recipe leaves out change logs, exports and tables that have ended.
sub table_function
{
	my ($mirror, $name, $location) = @_;
	my %printed = map { split /\|/ } split /\n/, $node->sql($recipe);
	my ($folder, $file) = $location =~ m{^\w+://(.*/)(metadata/.*)};
	my $setting = "SETTINGS iceberg_metadata_file_path = '$file'";

	return "icebergS3('$store->{endpoint}/$folder', '$store->{access_key_id}', '$store->{secret_access_key}', $setting)" if $mirror eq 'cloud';
	return $printed{$name} // "icebergLocal('$folder', $setting)";
}

lake('start_engine', 'ClickHouse', $library);
check_engine(
	table => \&table_function,
	options => { time_type => 'string' },
	samples => q{UPDATE sample SET samples = '{2024-02-29 03:04:05.678901,1969-12-31 23:59:59.999999,1900-01-02,2299-12-30}' WHERE iceberg ~ '^(date|timestamp)'}
);

done_testing();
