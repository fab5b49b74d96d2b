# A real framework's migrations run, unchanged, on a published schema.

use strict;
use warnings FATAL => 'all';

use File::Basename qw(dirname);
use File::Spec;
use IPC::Run;
use RepcoordTest qw(start_server);
use RepcoordSchema qw(new_pair same_schema follows);
use Test::More;

my $python = '/usr/bin/python3';

if (!-x $python
	|| !IPC::Run::run([ $python, '-c', 'import django, psycopg2' ], '>&', \my $ignored))
{
	my $reason = 'python3-django and python3-psycopg2 are needed';
	die "$reason\n" if $ENV{CI};
	plan skip_all => $reason;
}

my $server = start_server('django');
my ($source, $target) = new_pair($server, q{SELECT repcoord.publish_schema('main', 'public')});

local $ENV{PGHOST} = $server->host;
local $ENV{PGPORT} = $server->port;
local $ENV{PYTHONPATH} = File::Spec->rel2abs(dirname(__FILE__) . '/../data');
local $ENV{PYTHONDONTWRITEBYTECODE} = 1;

sub migrate
{
	my @arguments = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	local $ENV{PGDATABASE} = $source->name;
	my @command = ($python, qw(-m django migrate --settings=django_settings --skip-checks --no-input));
	my $name = join ' ', 'migrate', @arguments;
	my $output;

	ok(IPC::Run::run([ @command, @arguments ], '>&', \$output), "$name succeeds")
	  or diag $output;
	return same_schema($target->sync, $source, "$name leaves the subscriber equal");
}

# The later migrations of these tables then have rows to carry.
migrate(qw(auth 0001));
follows(
	$target, $source,
	q{INSERT INTO auth_user (password, last_login, is_superuser, username, first_name,
		last_name, email, is_staff, is_active, date_joined)
	VALUES ('!', now(), false, 'ann', 'Ann', 'Lee', 'ann@example.com', true, true, now());
	INSERT INTO auth_group (name) VALUES ('editors');
	INSERT INTO auth_user_groups (user_id, group_id) VALUES (1, 1)},
	'rows arrive in the first tables'
);

migrate();
$target->returns(
	q{SELECT count(DISTINCT app), (SELECT count(*) > 0 FROM auth_permission) FROM django_migrations},
	'7|t', 'every application is there, with its permissions');

migrate(qw(auth 0001));
migrate(qw(contenttypes 0001));
migrate($_, 'zero') for qw(contenttypes sites sessions);
$target->returns(q{SELECT tablename FROM pg_tables WHERE schemaname = 'public'},
	'django_migrations', 'going backward leaves only the list of migrations');

migrate();
$target->returns('SELECT count(*) FROM repcoord.conflicts', '0', 'all without a conflict');

done_testing();
