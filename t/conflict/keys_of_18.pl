# Keys that only PostgreSQL 18 has: on a column that is NOT NULL but not validated, and WITHOUT OVERLAPS.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node);
use Test::More;

my $server = start_server('keys');

plan skip_all => 'these keys need PostgreSQL 18' if $server->pg_version < 18;

my ($source, $target) = map { new_node($server, $_) } qw(source target);
my $parked = q{SELECT kind FROM repcoord.conflicts WHERE resolution = 'parked' ORDER BY id};
my $stays = 'SELECT during, guest FROM stays ORDER BY 1';

$source->sql(
	q{CREATE TABLE codes (k int UNIQUE, v text); INSERT INTO codes VALUES (NULL, 'first'), (NULL, 'second'), (NULL, 'third');
	ALTER TABLE codes ADD CONSTRAINT filled NOT NULL k NOT VALID;
	CREATE TABLE stays (room int4range, during int4range, guest text, PRIMARY KEY (room, during WITHOUT OVERLAPS));
	SELECT repcoord.publish('s', 'codes'), repcoord.publish('s', 'stays')}
);
$target->subscribe($source, 's')->sync;

$source->sql(q{DELETE FROM codes WHERE v = 'second'; UPDATE codes SET k = 3 WHERE v = 'third'});
$target->sync->returns('TABLE codes ORDER BY v', '|first, 3|third', 'rows with a null in such a column are told apart');
$source->sql(
	q{UPDATE codes SET k = 1 WHERE k IS NULL; ALTER TABLE codes VALIDATE CONSTRAINT filled;
	UPDATE codes SET v = 'changed' WHERE k = 1}
);
$target->sync->same_rows($source, 'codes', 'and the stream goes on once it is validated');
$target->sql(q{UPDATE codes SET v = 'local'});
$source->sql('DELETE FROM codes WHERE k = 1');
$target->sync->returns('SELECT k FROM codes', 3, 'from then on the column is the key');

$target->sql(
	q{CREATE TABLE tallies (id int PRIMARY KEY, n int); INSERT INTO tallies VALUES (1, NULL);
	ALTER TABLE tallies ADD NOT NULL n NOT VALID}
);
$target->refuses(q{SELECT repcoord.set_counter_column('tallies', 'n')}, [qr/must be a NOT NULL/], 'nor can it be a counter before that');

$target->sql(q{INSERT INTO stays VALUES ('[1,2)', '[0,10)', 'local'), ('[1,2)', '[20,30)', 'local'), ('[1,2)', '[30,40)', 'local')});
$source->sql(q{INSERT INTO stays VALUES ('[1,2)', '[0,10)', 'local')});
$target->sync->returns($parked, '', 'the same row on a key WITHOUT OVERLAPS is skipped');
$source->sql(q{INSERT INTO stays VALUES ('[1,2)', '[18,22)', 'early')});
$target->sync->returns($parked, 'insert_exists', 'one that overlaps is an insert_exists');

$target->sql(q{SELECT repcoord.set_conflict_policy('stays', 'apply_remote', 'insert_exists')});
$source->sql(q{INSERT INTO stays VALUES ('[1,2)', '[25,35)', 'late')});
$target->sync->returns($stays, '[0,10)|local, [25,35)|late', "under the table's policy, it replaces both rows that it overlaps");

$target->sql(
	q{INSERT INTO stays VALUES ('[1,2)', '[50,60)', 'local');
	SELECT repcoord.set_conflict_policy('stays', 'keep_local', 'insert_exists')}
);
$source->sql(q{INSERT INTO stays VALUES ('[1,2)', '[55,65)', 'loser'); UPDATE stays SET during = '[0,12)' WHERE guest = 'local'});
$target->sync->returns($stays, '[0,12)|local, [25,35)|late, [50,60)|local', 'or gives way; and no row is in its own way');

done_testing();
