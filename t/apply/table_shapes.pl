# Rows are applied rightly to tables with generated, reordered, large or no
# key columns.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node);
use Test::More;

my $server = start_server('shapes');
my $source = new_node($server, 'source');
my $target = new_node($server, 'target');

my $virtual =
  $server->pg_version >= 18
  ? ', thrice int GENERATED ALWAYS AS (n * 3) VIRTUAL'
  : '';

$source->sql(
	qq{CREATE TABLE computed (id int GENERATED ALWAYS AS IDENTITY (START 500) PRIMARY KEY,
		n int, twice int GENERATED ALWAYS AS (n * 2) STORED $virtual);
	INSERT INTO computed (n) VALUES (1), (2);

	CREATE TABLE reshaped (id int PRIMARY KEY, gone int, code varchar(5),
		price numeric(5, 2), ratio float4);
	ALTER TABLE reshaped DROP COLUMN gone;
	INSERT INTO reshaped VALUES (1, 'a', 1.25, 0.5), (2, 'b', NULL, NULL);

	CREATE TABLE documents (id int PRIMARY KEY, small int, large text);
	ALTER TABLE documents ALTER large SET STORAGE EXTERNAL;
	INSERT INTO documents VALUES (1, 0, repeat(md5('copied'), 512));

	CREATE TABLE long_keys (id text PRIMARY KEY, small int);
	ALTER TABLE long_keys ALTER id SET STORAGE EXTERNAL;
	INSERT INTO long_keys VALUES (repeat('a', 2400), 0), (repeat('b', 2400), 0);

	CREATE TABLE keyless (n int, v text, doc json);
	INSERT INTO keyless SELECT n, v, doc::json
	FROM (VALUES (1, NULL, '{"a": 1}'), (1, NULL, '{"a":1}'), (NULL, NULL, NULL),
		(2, 'x', '[]')) made (n, v, doc), generate_series(1, 3);

	CREATE TABLE ancestor (id int PRIMARY KEY);
	CREATE TABLE heir (v text) INHERITS (ancestor);
	INSERT INTO ancestor VALUES (1);
	INSERT INTO heir VALUES (2, 'unpublished');

	SELECT repcoord.publish('shapes', t) FROM unnest(
		'{computed,reshaped,documents,long_keys,keyless,ancestor}'::regclass[]) t}
);
$target->sql(
	q{CREATE TABLE reshaped (note text NOT NULL DEFAULT 'default', ratio float8,
		price numeric(12, 4), local_id serial, code text, id bigint PRIMARY KEY,
		shout text GENERATED ALWAYS AS (upper(code)) STORED)}
);
$target->subscribe($source, 'shapes')->sync;
$target->same_rows($source, $_, "$_ is copied")
  for qw(computed documents long_keys keyless);

# Identity and generated columns
$source->sql(
	q{INSERT INTO computed (n) VALUES (3);
	UPDATE computed SET n = 20 WHERE n = 2;
	UPDATE computed SET id = DEFAULT WHERE n = 1}
);
$target->sync;
$target->same_rows($source, 'computed',
	"identity columns have the source's ids, and generated ones their values");

# Another shape on the target
$target->sql(q{UPDATE reshaped SET note = 'local' WHERE id = 1});
$source->sql(
	q{INSERT INTO reshaped VALUES (3, 'c', 999.99, -2), (4, 'd', 0, 0);
	UPDATE reshaped SET code = 'z' WHERE id = 1;
	DELETE FROM reshaped WHERE id = 4}
);
$target->sync;
$target->returns(
	'SELECT id, code, price, ratio, note, shout FROM reshaped ORDER BY id',
	'1|z|1.2500|0.5|local|Z, 2|b|||default|B, 3|c|999.9900|-2|default|C',
	'columns are matched by name and widened; extra ones get defaults, then keep their values'
);
$target->returns(
	'SELECT count(DISTINCT local_id) FROM reshaped',
	'3',
	'a default is computed for each row'
);

# Values stored out of line, which the WAL omits while they are unchanged
$source->sql('UPDATE documents SET small = 1');
$target->sync;
$target->same_rows($source, 'documents',
	'a large value outlives an update beside it');

$source->sql(
	q{BEGIN;
	INSERT INTO documents VALUES (2, 0, repeat(md5('streamed'), 512));
	UPDATE documents SET small = 2 WHERE id = 2;
	COMMIT;
	UPDATE documents SET id = 3 WHERE id = 2;
	UPDATE long_keys SET small = 1 WHERE id LIKE 'a%';
	DELETE FROM long_keys WHERE id LIKE 'b%'}
);
$target->sync;
$target->same_rows($source, 'documents',
	'and an update in the inserting transaction, then a change of key');
$target->same_rows($source, 'long_keys', 'a key may be stored out of line');

# No key
my %changes = (
	'one duplicate is deleted, told from its like by json text' =>
	  q{DELETE FROM keyless
		WHERE ctid = (SELECT min(ctid) FROM keyless WHERE doc::text = '{"a":1}')},
	'one all-NULL duplicate is deleted' => q{DELETE FROM keyless
		WHERE ctid = (SELECT min(ctid) FROM keyless WHERE n IS NULL)},
	'all duplicates are updated, each once' =>
	  q{UPDATE keyless SET v = 'y' WHERE n = 2}
);
for my $name (sort keys %changes)
{
	$source->sql($changes{$name});
	$target->sync;
	$target->same_rows($source, 'keyless', $name);
}

$source->sql(
	q{INSERT INTO heir VALUES (3, 'unpublished'); INSERT INTO ancestor VALUES (4)});
$target->sync;
$target->returns('SELECT id FROM ancestor ORDER BY 1',
	'1, 4', "an inheriting table's rows are neither copied nor streamed");

done_testing();
