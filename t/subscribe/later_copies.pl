# Tables that are copied while the others stream, with each process killed on the way.
use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node crash_and_restart);
use Test::More;

my $source = new_node(start_server('source'), 'source');
my $server = start_server('target');
my $target = new_node($server, 'target');
my @late = map { "late_$_" } 1 .. 4;

# With no keys, a change that is applied twice shows as a row too many.
my $tables = join '', map { "CREATE TABLE $_ (n bigint);" } 'busy', @late;
$source->sql("$tables SELECT repcoord.publish('main', 'busy')");
$source->sql("INSERT INTO $_ SELECT -generate_series(1, 100)") for @late;
$target->sql($tables);
$target->subscribe($source, 'main')->sync;
$source->start_load(
	"BEGIN;\n" . join('', map { "INSERT INTO $_ VALUES (txid_current());\n" } 'busy', @late) . "COMMIT;\n");

sub terminate
{
	my ($type) = @_;
	return $target->sql(
		"SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE backend_type = 'repcoord $type'");
}

sub busy_advances
{
	my $count = $target->sql('SELECT count(*) FROM busy');
	return $target->wait_until("count(*) > $count + 50 FROM busy");
}

my %faults = (
	late_1 => sub { $target->open_gate },
	late_2 => sub { terminate('apply'); busy_advances(); $target->open_gate },
	late_3 => sub { terminate('copy'); busy_advances(); $target->open_gate },
	late_4 => sub {
		$target->open_gate;
		$target->wait_until('count(*) > 0 FROM late_4');
		crash_and_restart($server);
	}
);

for my $table (@late)
{
	$target->close_gate($table => 'NEW.n = -50');
	$source->sql("SELECT repcoord.publish('main', '$table')");
	$target->wait_at_gate;
	busy_advances();
	$target->returns("SELECT count(*) FROM $table", '0', "$table: the stream goes on during its copy");
	$faults{$table}->();
	$target->sync;
}

is($source->stop_load, 2, 'no write has failed');
$target->sync;
$target->same_rows($source, $_, "$_ has every row once") for 'busy', @late;
$target->returns('SELECT count(*) FROM repcoord.conflict_stats()', '0', 'with no conflict');

done_testing();
