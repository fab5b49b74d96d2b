# A 550 MB bytea arrives.  As text it would exceed the server's limit of 1 GB.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node);
use Test::More;

local $ENV{PG_TEST_TIMEOUT_DEFAULT} = 1800;

my $server = start_server('slow', conf => 'max_wal_size = 4GB');
my $source = new_node($server, 'source');
my $target = new_node($server, 'target');

my $blobs = 'SELECT id, n, length(raw), md5(raw) FROM blobs';

sub insert_blob
{
	my ($id) = @_;
	return $source->sql(
		qq{INSERT INTO blobs
		VALUES ($id, 0, convert_to(repeat(md5('$id'), 550 * 1024 * 1024 / 32), 'UTF8'))}
	);
}

$source->sql(
	q{CREATE TABLE blobs (id int PRIMARY KEY, n int, raw bytea);
	ALTER TABLE blobs ALTER raw SET STORAGE EXTERNAL;
	SELECT repcoord.publish('main', 'blobs')}
);
insert_blob(1);
$target->subscribe($source, 'main')->sync;
$target->same_rows($source, $blobs, 'by copy');

insert_blob(2);
$source->sql('UPDATE blobs SET n = 1');
$target->sync;
$target->same_rows($source, $blobs, 'by stream, and past an update beside it');

done_testing();
