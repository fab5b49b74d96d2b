# A statement that an older subscriber does not have.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node);
use Test::More;

plan skip_all => 'set REPCOORD_OTHER_INSTALL to the prefix of another major'
  unless $ENV{REPCOORD_OTHER_INSTALL};

my ($older, $newer) = sort { $a->pg_version->major <=> $b->pg_version->major } start_server('this'),
  start_server('other', install_path => $ENV{REPCOORD_OTHER_INSTALL});

plan skip_all => 'needs one major with SET EXPRESSION, and one without'
  if $older->pg_version->major >= 17 || $newer->pg_version->major < 17;

my $source = new_node($newer, 'source');
my $target = new_node($older, 'target');

$source->sql(
	q{CREATE TABLE t (id int PRIMARY KEY, g int GENERATED ALWAYS AS (id * 2) STORED);
	INSERT INTO t VALUES (1); SELECT repcoord.publish('main', 't')}
);
$target->subscribe($source, 'main')->sync;

$source->sql('ALTER TABLE t ALTER g SET EXPRESSION AS (id * 3); INSERT INTO t VALUES (2)');
$target->reports('main', 'retrying', qr/expression.*Drop the column/, 'SET EXPRESSION holds the stream, with a recipe');
$target->sql('ALTER TABLE t DROP g, ADD g int GENERATED ALWAYS AS (id * 3) STORED');
$target->sync->returns('TABLE t ORDER BY id', '1|3, 2|6', 'which works');

$source->sql('ALTER TABLE t ALTER g TYPE bigint, ALTER g SET EXPRESSION AS (id * 4)');
$target->reports('main', 'retrying', qr/expression.*Drop the column/, 'so it does with a change of type');

done_testing();
