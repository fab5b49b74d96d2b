# Row security never hides a row from replication, on a source or on a target.

use strict;
use warnings FATAL => 'all';

use RepcoordRoles qw(start_guarded_server admin_database login);
use Test::More;

my $server = start_guarded_server('policies');
my %root = map { $_ => admin_database($server, $_) } qw(source target);
my ($source, $target) = map { login($root{$_}, 'ops')->create_node } qw(source target);

$_->sql(
	q{SET ROLE app;
	CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
	CREATE TABLE t_all PARTITION OF t DEFAULT;
	CREATE POLICY odd ON t USING (id % 2 = 1);
	CREATE POLICY odd ON t_all USING (id % 2 = 1);
	ALTER TABLE t ENABLE ROW LEVEL SECURITY;
	ALTER TABLE t_all ENABLE ROW LEVEL SECURITY}
) for $source, $target;
$source->sql(q{INSERT INTO t VALUES (1), (2); SELECT repcoord.publish('main', 't')});

sub force
{
	my ($table, $how) = @_;
	return $target->sql("ALTER TABLE $table @{[ $how // '' ]} FORCE ROW LEVEL SECURITY");
}

sub is_level
{
	my ($expected, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return $root{target}->sync->returns('SELECT id FROM t ORDER BY 1', $expected, $name);
}

# The copy
force('t');
$target->subscribe(login($source, 'feed'), 'main');
$target->reports('main', 'retrying', qr/permission denied for table t/, 'a copy needs SELECT on the source');
$source->sql('GRANT SELECT ON t TO feed');
$target->reports('main', 'retrying', qr/would hide rows/, 'and fails where a policy binds its role there');
$root{source}->sql('ALTER ROLE feed BYPASSRLS');
is_level('1, 2', 'one that binds the owner here loses no row');

# The stream, where row security comes later
my @changes = (
	[ 't', 'INSERT INTO t VALUES (4)', '1, 2, 4' ],
	[ 't_all', 'INSERT INTO t VALUES (6)', '1, 2, 4, 6' ],
	[ 't_all', 'UPDATE t SET id = 8 WHERE id = 6', '1, 2, 4, 8' ],
	[ 't', 'DELETE FROM t WHERE id = 8', '1, 2, 4' ],
	[ 't', 'TRUNCATE t', '' ]
);
for (@changes)
{
	my ($table, $change, $rows) = @$_;

	force($table);
	$source->sql($change);
	is_level($rows, "$change passes the policy of $table");
	force($table, 'NO');
}

# Calls
$target->sql('INSERT INTO t VALUES (2, 0)');
$source->sql('INSERT INTO t VALUES (2, 1), (4, 1)');
$target->sync;
force('t');
$target->sql(q{SELECT repcoord.resolve_conflict(id, 'apply_remote') FROM repcoord.conflicts});
$root{target}->returns('TABLE t ORDER BY id', '2|1, 4|1', 'so does a parked change');
$source->sql('ALTER TABLE t FORCE ROW LEVEL SECURITY');
for my $caller ($target->sync, $root{target})
{
	$caller->returns(q{SELECT count(*) FROM repcoord.verify('t')}, '0', 'verify does not take hidden rows for missing');
	$caller->returns(q{SELECT repcoord.repair('t')}, '0', 'nor does repair');
}
is_level('2, 4', 'which leaves them');
$target->returns('SET ROLE app; SELECT count(*) FROM t', '0', "the owner's own queries are still bound");

$target->sql(
	q{CREATE TABLE numbered (id serial); INSERT INTO numbered VALUES (500);
	ALTER TABLE numbered ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY}
);
$target->sql(q{SELECT repcoord.manage_sequence('numbered_id_seq')});
$target->returns(q{SELECT nextval('numbered_id_seq') > 500}, 't', 'hidden ids are not given again');

done_testing();
