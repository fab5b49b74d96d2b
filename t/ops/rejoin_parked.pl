# A table is read again while some of its rows are parked.
#
# The rule has no deletes, so a parked change may be a row's only copy, and has to stay.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node);
use Test::More;

my $server = start_server('server');
my ($source, $target) = map { new_node($server, $_) } qw(source target);
my $parked = q{SELECT key->>'id', remote_row->>'v' FROM repcoord.conflicts WHERE resolution = 'parked' ORDER BY 1, id};

$source->sql(
	q{CREATE TABLE t (id int PRIMARY KEY, v text);
	SELECT repcoord.publish('main', 't', operations => '{insert,update}')}
);
$target->subscribe($source, 'main')->sync;
$target->sql(q{INSERT INTO t SELECT generate_series(1, 5), 'local'});
$source->sql(
	q{INSERT INTO t SELECT generate_series(1, 5), 'first';
	UPDATE t SET v = 'second' WHERE id IN (2, 5)}
);
$target->sync->returns($parked, '1|first, 2|first, 2|second, 3|first, 4|first, 5|first, 5|second', 'seven changes are parked');

$target->sql('SELECT repcoord.pause()');
$source->wait_until('NOT bool_or(active) FROM pg_replication_slots');
$source->sql(
	q{SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots;
	UPDATE t SET v = 'missed' WHERE id = 3;
	DELETE FROM t WHERE id = 4;
	UPDATE t SET v = 'first' WHERE id = 5}
);
$target->sql('SELECT repcoord.rejoin(), repcoord.resume()');
$target->sync->returns(
	$parked,
	'1|first, 2|first, 2|second, 3|first, 3|missed, 4|first, 5|first, 5|second, 5|first',
	'rejoin parks a row only if it differs from the last change that is parked for it'
);

$target->sql(
	q{SELECT repcoord.resolve_conflict(min(id), 'apply_remote') FROM repcoord.conflicts
	WHERE resolution = 'parked' GROUP BY key}
);
$target->returns('TABLE t ORDER BY id', '1|first, 2|second, 3|missed, 4|first, 5|first', 'and no change is lost');

done_testing();
