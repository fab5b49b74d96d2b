# The options of publish and subscribe.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node literal);
use Test::More;

my $server = start_server('options');
my $source = new_node($server, 'source');
my $target = new_node($server, 'target');

sub publish_table
{
	my ($set_name, $table, @arguments) = @_;
	my $arguments = join ', ', literal($set_name), "'$table'", @arguments;

	return $source->sql(
		qq{CREATE TABLE $table (id int PRIMARY KEY, v text);
		INSERT INTO $table VALUES (1, 'old'), (2, 'old');
		SELECT repcoord.publish($arguments)}
	);
}

# operations: what the target has after an insert, an update and a delete, and
# then after a truncate.
my %outcomes = (
	insert => [ '1|old, 2|old, 3|new', '1|old, 2|old, 3|new' ],
	insert_update => [ '1|new, 2|old, 3|new', '1|new, 2|old, 3|new' ],
	insert_delete => [ '1|old, 3|new', '1|old, 3|new' ],
	insert_truncate => [ '1|old, 2|old, 3|new', '' ],
	update_delete_truncate => [ '1|new', '' ]
);
my @operations = sort keys %outcomes;

publish_table('operations', "only_$_", "operations => '{" . tr/_/,/r . "}'")
  for @operations;
$target->subscribe($source, 'operations')->sync;
$source->sql(
	qq{INSERT INTO only_$_ VALUES (3, 'new');
	UPDATE only_$_ SET v = 'new' WHERE id = 1;
	DELETE FROM only_$_ WHERE id = 2}
) for @operations;
$target->sync;
$target->returns("SELECT * FROM only_$_ ORDER BY id",
	$outcomes{$_}[0], "operations $_: row changes")
  for @operations;

$source->sql('TRUNCATE ' . join(', ', map { "only_$_" } @operations));
$target->sync;
$target->returns("SELECT * FROM only_$_ ORDER BY id",
	$outcomes{$_}[1], "operations $_: TRUNCATE")
  for @operations;

# copy_data
publish_table('uncopied', 'uncopied');
$target->subscribe($source, 'uncopied', 'copy_data => false')->sync;
$source->sql(q{INSERT INTO uncopied VALUES (3, 'new')});
$target->sync;
$target->returns('TABLE uncopied',
	'3|new', 'copy_data => false makes the table, and brings only new changes');

# create_tables
publish_table('premade', 'premade');
$target->sql('CREATE TABLE premade (id int PRIMARY KEY, v text)');
$target->subscribe($source, 'premade', 'create_tables => false')->sync;
$target->same_rows($source, 'premade',
	'create_tables => false fills a table that is there');

# name_map
publish_table('mapped', $_) for qw(by_schema by_table);
$target->subscribe($source, 'mapped',
	q{name_map => '{"public": "archive", "public.by_table": "public.renamed"}'})
  ->sync;
$source->sql(
	qq{TRUNCATE $_; INSERT INTO $_ VALUES (3, 'new'), (4, 'new');
	UPDATE $_ SET v = '$_'; DELETE FROM $_ WHERE id = 4}
) for qw(by_schema by_table);
$target->sync;
$target->returns('TABLE archive.by_schema',
	'3|by_schema', 'name_map maps a schema');
$target->returns(
	'TABLE public.renamed',
	'3|by_table',
	"a table's entry comes before its schema's"
);
$target->returns(
	q{SELECT oid::regclass FROM pg_class WHERE relname IN ('by_schema', 'by_table')},
	'archive.by_schema',
	'no table is made under an unmapped name'
);

# A URI for a DSN
publish_table('by_uri', 'by_uri');
$target->sql(
	sprintf q{SELECT repcoord.subscribe('by_uri',
		'postgresql:///source?host=%s&port=%d', '{by_uri}')},
	$server->host, $server->port
);
$target->sync;
$source->sql(q{INSERT INTO by_uri VALUES (3, 'new')});
$target->sync;
$target->same_rows($source, 'by_uri', 'a DSN may be a URI');

# Slot names allow only 63 of [a-z0-9_], and options travel in a list: names
# must survive both.  The long ones differ only in their last letter.
my $odd_node = new_node($server, q{Nöde "it's" odd});
my @names = (q{Sét, "it's" a\b}, map { 'n' x 62 . $_ } qw(a b));
for my $i (keys @names)
{
	publish_table($names[$i], "odd_$i");
	$odd_node->subscribe($source, $names[$i]);
}
$odd_node->sync;
$source->sql("INSERT INTO odd_$_ VALUES (3, 'for $_')") for keys @names;
$odd_node->sync;
for my $i (keys @names)
{
	$odd_node->same_rows($source, "odd_$i", "odd name $i replicates");
	$odd_node->returns(
		'SELECT source, target FROM repcoord.status WHERE subscription = '
		  . literal($names[$i]),
		'source|' . $odd_node->name,
		"odd name $i is in status"
	);
}

done_testing();
