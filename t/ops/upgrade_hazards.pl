# What must not get past prepare_upgrade() and finish_upgrade() unnoticed.
use strict;
use warnings FATAL => 'all';

use RepcoordServers qw(cold_copy set_dsn);
use RepcoordTest qw(start_server new_node);
use Test::More;

my $source = new_node(start_server('source'), 'source');
my $target = new_node(start_server('target'), 'target');

$source->sql(
	q{CREATE TABLE whole (id int PRIMARY KEY) PARTITION BY RANGE (id);
	CREATE TABLE part PARTITION OF whole FOR VALUES FROM (0) TO (100);
	CREATE TABLE parent (id int); CREATE TABLE heir (PRIMARY KEY (id)) INHERITS (parent);
	CREATE TABLE t (id bigserial PRIMARY KEY);
	INSERT INTO whole VALUES (1); INSERT INTO heir VALUES (1); INSERT INTO t DEFAULT VALUES;
	CREATE SEQUENCE striped; SELECT repcoord.manage_sequence('striped', 'stripe', max_nodes => 1);
	SELECT repcoord.manage_sequence('t_id_seq'), repcoord.publish('main', t) FROM unnest('{part,heir,t}'::regclass[]) t}
);
$target->subscribe($source, 'main')->sync;

$source->start_load('INSERT INTO t DEFAULT VALUES');
$source->sql('CALL repcoord.prepare_upgrade()');
$source->stop_load;
$target->same_rows($source, 't', 'what was written while the node froze has arrived');
$source->refuses($_, [qr/prepared for an upgrade/], "a write by way of a table that is not published is refused: $_")
  for 'INSERT INTO whole VALUES (2)', 'DELETE FROM parent', 'TRUNCATE whole';

# The subscriber first hears of the new slot when the next upgrade is under way.
$target->sql('SELECT repcoord.pause()');
$source->sql('CALL repcoord.finish_upgrade(); INSERT INTO whole VALUES (3)');
ok(RepcoordTest::poll(sub { ($source->attempt(q{CALL repcoord.prepare_upgrade('0.3s')}))[2] =~ /is not connected/ }), 'a subscriber that is away is named');
$target->sql('SELECT repcoord.resume()');
$source->accepts(q{CALL repcoord.prepare_upgrade('20s')}, 'the call goes on once it is back');
$target->same_rows($source, 'part', 'and it has missed nothing');

# The upgrade is finished on one cluster, which takes writes, and then on another.
my $second = cold_copy($source->server, 'second');
$source->sql('CALL repcoord.finish_upgrade()');
my $lost = $source->sql('INSERT INTO t DEFAULT VALUES RETURNING id');
$target->sync;
$source->server->stop;
$second->start;
$source = $source->on($second);
$source->sql('SELECT repcoord.mark_position(), pg_switch_wal(); CALL repcoord.finish_upgrade()');
isnt($source->sql('INSERT INTO t DEFAULT VALUES RETURNING id'), $lost, 'the second cluster issues ids of its own');
$source->returns(q{SELECT nextval('striped') > 2e9}, 't', 'the gaps of a stripe add up, though it was not used between them');
$source->returns('SELECT max(high - low + 1) FROM repcoord.id_ranges', 1_000_000_000, 'ranges that were hardly used do not grow');
set_dsn($_, 'source', $source->dsn) for $source, $target;
$target->reports('main', 'stopped', qr/has been restored/, 'a subscriber that has followed the first one stops');
$target->sql('SELECT repcoord.rejoin()');
$target->sync->same_rows($source, 't', 'and rejoin levels the data');
$source->returns(q{SELECT count(*) FROM pg_trigger WHERE tgname ~ '^repcoord_upgrade'}, 0, 'no trigger is left');

done_testing();
