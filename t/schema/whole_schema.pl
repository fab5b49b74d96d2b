# An application's whole schema is brought into an empty database.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node data_file);
use Test::More;

my $server = start_server('schema');
my $source = new_node($server, 'source');
my $target = new_node($server, 'target');

my @tables = map { "shop.$_" } '"Order Lines"',
  qw(stores staff products orders payments deliveries price_log);

$source->sql(data_file('shop.sql'));
$source->sql(q{SELECT repcoord.publish_schema('shop', 'shop')});
my $messages =
  $target->messages('SELECT '
	  . $source->subscribe_call('shop')
	  . '; CALL repcoord.wait_for_sync()');

$target->same_rows($source, $_, "$_ is copied") for @tables;

my $in_shop = q{relnamespace = 'shop'::regnamespace};
my %definitions = (
	'tables and partitions' => qq{
		SELECT relname, relkind, pg_get_partkeydef(oid), pg_get_expr(relpartbound, oid)
		FROM pg_class WHERE $in_shop AND relkind IN ('r', 'p')},
	'columns' => qq{
		SELECT relname, attname, rank() OVER (PARTITION BY relname ORDER BY attnum),
			format_type(atttypid, atttypmod), attcollation::regcollation, attnotnull,
			attidentity, attgenerated
		FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
		WHERE $in_shop AND relkind IN ('r', 'p') AND attnum > 0 AND NOT attisdropped},
	'defaults' => qq{
		SELECT relname, pg_get_expr(adbin, adrelid)
		FROM pg_class c JOIN pg_attrdef ON adrelid = c.oid
		WHERE $in_shop AND relname <> 'price_log'},
	'constraints' => qq{
		SELECT relname, conname, pg_get_constraintdef(k.oid)
		FROM pg_class c JOIN pg_constraint k ON conrelid = c.oid
		WHERE $in_shop AND NOT relispartition AND contype <> 'n'
			AND conname <> 'orders_ledger_id_fkey'},
	'indexes' => qq{
		SELECT pg_get_indexdef(indexrelid), indisvalid
		FROM pg_class c JOIN pg_index ON indrelid = c.oid
		WHERE $in_shop AND NOT relispartition},
	'sequences' => q{
		SELECT sequencename, data_type, increment_by
		FROM pg_sequences WHERE schemaname = 'shop'},
	'enums' => q{SELECT enum_range(NULL::shop.order_state)},
	'domains' => q{
		SELECT t.oid::regtype, format_type(typbasetype, typtypmod), typnotnull,
			typdefault, pg_get_constraintdef(k.oid)
		FROM pg_type t JOIN pg_constraint k ON contypid = t.oid AND contype = 'c'
		WHERE typnamespace::regnamespace::text IN ('shop', 'common')},
	'owners and grants' => qq{
		SELECT relname, relowner::regrole, has_table_privilege('shop_reader', oid, 'SELECT')
		FROM pg_class WHERE $in_shop AND relkind IN ('r', 'p')}
);
$target->same_rows($source, $definitions{$_}, "the $_ are the source's")
  for sort keys %definitions;

$target->returns(q{SELECT to_regclass('common.ledger')},
	'', "another schema's table stays behind, though a key refers to it");
like(
	$messages,
	qr/NOTICE: .*ledger/s,
	'a notice names the foreign key that was left out'
);

# The source's triggers and cascades arrive as rows, and must not run again.
$source->sql(
	q{BEGIN;
	INSERT INTO shop.stores (name, manager_id) VALUES ('Quay', 3);
	INSERT INTO shop.staff (store_id, email) VALUES (3, 'cat@example.com');
	COMMIT;
	UPDATE shop.products SET price = price + 1, title = 'Green ' || title;
	UPDATE shop.products SET sku = 'TEA-200' WHERE sku = 'TEA-2';
	UPDATE shop.orders SET state = 'packed', past_states = past_states || state
		WHERE id % 3 = 0;
	DELETE FROM shop.orders WHERE id % 10 = 0;
	UPDATE shop.payments SET paid_on = paid_on + 200;
	INSERT INTO shop.deliveries VALUES (2, '[2024-05-01 10:00,2024-05-01 11:00)');
	REFRESH MATERIALIZED VIEW shop.takings}
);
$target->sync;
$target->same_rows($source, $_, "$_ follows the application") for @tables;

$source->sql(
	q{TRUNCATE shop.orders CASCADE; INSERT INTO shop.orders (store_id) VALUES (3)});
$target->sync;
$target->returns(
	q{SELECT (SELECT count(*) FROM shop.orders), (SELECT count(*) FROM shop.payments),
		(SELECT count(*) FROM shop."Order Lines")},
	'1|0|0',
	'tables tied by foreign keys are truncated together'
);
$target->returns('SELECT count(*) FROM repcoord.conflict_stats()',
	'0', 'all without a conflict');

done_testing();
