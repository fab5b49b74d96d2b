# Trino, set up as the manual says, finds PostgreSQL's rows.

use strict;
use warnings FATAL => 'all';

use File::Spec;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use RepcoordEngines qw(start_lake recipes check_engine);
use RepcoordMirror qw(lake);
use Test::More;

my $home = $ENV{REPCOORD_TRINO} or plan skip_all => 'Trino is not installed';
my ($node, $store) = start_lake('trino', $ENV{REPCOORD_RELEASES});
my ($catalog, $for_s3) = recipes('properties');
my %given = ('hub:5432' => '127.0.0.1:' . $node->server->port, 'https://s3.example.com' => $store->{endpoint}, KEY => $store->{access_key_id},
	SECRET => $store->{secret_access_key});

s/(hub:5432|https:\S+|KEY|SECRET)/$given{$1}/g for $catalog, $for_s3;
lake(
	'start_engine', 'Trino', $home,
	File::Spec->rel2abs(PostgreSQL::Test::Utils::tempdir()),
	PostgreSQL::Test::Cluster::get_free_port(),
	{ lake => $catalog, cloud => $catalog =~ s/name=lake/name=cloud/r . $for_s3 }
);
check_engine(table => sub { "$_[0].$_[1]" });

is(lake('engine_rows', q{SELECT table_name FROM lake.information_schema.tables WHERE table_schema = 'public' ORDER BY 1}),
	'ended, every_type, exported, plain, t, tokens, users', 'the tables are listed');

done_testing();
