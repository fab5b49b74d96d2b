# A call with bad input fails at once, with the cause and the remedy, and leaves
# nothing behind on either side.

use strict;
use warnings FATAL => 'all';

use RepcoordTest
  qw(start_server has_setting slots_and_origins new_database new_node literal);
use Test::More;

my $server = start_server('good');
my $bare_server = start_server('bare', bare => 1);
my $source = new_node($server, 'source');
my $target = new_node($server, 'target');
my $empty = new_database($server, 'empty');
my $bare = new_database($bare_server, 'bare');

$source->sql(
	q{CREATE TABLE t (id int PRIMARY KEY, v text, day date);
	INSERT INTO t VALUES (1, 'a', NULL);
	CREATE TABLE events (id bigserial PRIMARY KEY, node int, day date);
	CREATE UNLOGGED TABLE scratch (id int PRIMARY KEY);
	CREATE VIEW lens AS TABLE t;
	CREATE MATERIALIZED VIEW summary AS TABLE t;
	CREATE FUNCTION is_odd(int) RETURNS boolean IMMUTABLE RETURN $1 % 2 = 1;
	CREATE OPERATOR @@@ (FUNCTION = is_odd, RIGHTARG = int);
	SELECT repcoord.publish('main', 't');
	SELECT repcoord.publish('narrow', 't', columns => '{id,v}');
	SELECT repcoord.distribute('t')}
);
$source->sync;

# Slots, origins, and every table with its number of rows.  The extension's own
# tables are among them, whatever they are called.
sub footprint
{
	my $tables =
	  q{SELECT format('SELECT %L, count(*) FROM %s', oid::regclass, oid::regclass)
		FROM pg_class WHERE relkind = 'r' AND relnamespace::regnamespace::text
			NOT IN ('pg_catalog', 'information_schema')
		ORDER BY 1 \gexec};

	return {
		(map { $_->name => slots_and_origins($_) } $server, $bare_server),
		(   map { 'database ' . $_->name => $_->rows($tables) } $source,
			$target, $empty, $bare
		)
	};
}

# Each case is a call and the patterns that its error must match.
sub refuses_all
{
	my ($node, $group, @cases) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $before = footprint();

	for my $case (@cases)
	{
		my ($call, @patterns) = @$case;

		$node->refuses(
			"SELECT $call",
			[ @patterns, qr/^(?:DETAIL|HINT):/m ],
			"$group: " . $call =~ s/port=\d+ host=\S+ //r
		);
	}
	return is_deeply(footprint(), $before, "$group: nothing is left behind");
}

# Server settings.  One error has the line to add for each.
my @lines = (
	qr/wal_level = '?logical/,
	qr/shared_preload_libraries = '[^']*repcoord/,
	qr/track_commit_timestamp = '?on/
);
push @lines, qr/output_plugin_libraries = '[^']*repcoord/
  if has_setting($bare_server, 'output_plugin_libraries');

$bare->refuses(
	sprintf(
		q{BEGIN; CREATE EXTENSION repcoord; SELECT repcoord.create_node('bare', %s)},
		literal($bare->dsn)),
	\@lines,
	'a node needs its server set up'
);
refuses_all($source, 'settings', [ $bare->add_worker_call, @lines ]);

# DSNs
my $closed_port = PostgreSQL::Test::Cluster::get_free_port();
my $unreachable = literal('host=' . $server->host . " port=$closed_port");
my $no_database = literal($server->connstr('no_such_db'));
my $source_dsn = literal($source->dsn);

refuses_all(
	$target, 'DSN',
	[   "repcoord.subscribe('s', $unreachable, '{main}')", qr/connect/,
		qr/$closed_port/
	],
	[ "repcoord.subscribe('s', $no_database, '{main}')", qr/no_such_db/ ],
	[ q{repcoord.subscribe('s', 'colour=red', '{main}')}, qr/DSN|connection/i ],
	[ $empty->subscribe_call('main'), qr/node|extension/i ],
	[ $target->subscribe_call('main'), qr/itself|same node|this node/ ]
);
refuses_all(
	$source,
	"worker's DSN",
	[ "repcoord.add_worker('w', $unreachable)", qr/connect/, qr/$closed_port/ ],
	[ "repcoord.add_worker('w', $no_database)", qr/no_such_db/ ],
	[   "repcoord.add_worker('w', $source_dsn)",
		qr/itself|same node|this node|already/
	],
	[   sprintf(q{repcoord.add_worker('source', %s)}, literal($empty->dsn)),
		qr/"source"/
	]
);

# Subscriptions
refuses_all(
	$target,
	'subscribe',
	[ $source->subscribe_call('no_such_set'), qr/no_such_set/ ],
	[ "repcoord.subscribe('s', $source_dsn, '{main,typo}')", qr/typo/ ],
	[ "repcoord.subscribe('s', $source_dsn, '{}')", qr/set/ ],
	[ "repcoord.subscribe('s', $source_dsn, '{main,narrow}')", qr/column/ ],
	[ $source->subscribe_call('main', q{origin => 'some'}), qr/"some"/, qr/none/ ],
	[ $source->subscribe_call('main', 'create_tables => false'), qr/\bt\b/ ],
	[ $source->subscribe_call('main', q{name_map => '["a"]'}), qr/name_map/ ],
	[   $source->subscribe_call('main', q{name_map => '{"public": "repcoord"}'}),
		qr/repcoord/
	],
	[   $source->subscribe_call(
			'main', q{name_map => '{"public.t": "pg_catalog.pg_description"}'}
		),
		qr/pg_catalog|system/
	],
	[ q{repcoord.pause('no_such_stream')}, qr/no_such_stream/ ]
);

# Rules
refuses_all(
	$source,
	'table',
	[ q{repcoord.publish('s', 'scratch')}, qr/scratch/, qr/unlogged/i ],
	[ q{repcoord.publish('s', 'lens')}, qr/lens/, qr/view/ ],
	[ q{repcoord.publish('s', 'summary')}, qr/summary/, qr/view/ ],
	[ q{repcoord.publish('s', 'pg_class')}, qr/pg_class/ ],
	[ q{repcoord.publish_schema('s', 'no_such_schema')}, qr/no_such_schema/ ],
	[ q{repcoord.distribute('lens')}, qr/lens/, qr/view/ ],
	[ q{repcoord.collect('scratch')}, qr/scratch/, qr/unlogged/i ]
);
refuses_all(
	$source,
	'columns and options',
	[ q{repcoord.publish('s', 't', columns => '{id,typo}')}, qr/typo/ ],
	[ q{repcoord.publish('s', 't', exclude_columns => '{typo}')}, qr/typo/ ],
	[   q{repcoord.publish('s', 't', columns => '{v}')}, qr/\bid\b/,
		qr/key|identity/
	],
	[   q{repcoord.publish('s', 't', exclude_columns => '{id}')}, qr/\bid\b/,
		qr/key|identity/
	],
	[   q{repcoord.publish('s', 't', operations => '{upsert}')}, qr/upsert/,
		qr/truncate/
	],
	[ q{repcoord.distribute('events', route_by => 'typo')}, qr/typo/ ],
	[   q{repcoord.distribute('events', route_by => 'day')}, qr/day/,
		qr/integer|text/
	],
	[ q{repcoord.collect('events', node_column => 'typo')}, qr/typo/ ],
	[   q{repcoord.collect('events', operations => '{insert,delete}')},
		qr/node_column/
	]
);

# Some of these are the parser's errors, which have no hint.
my %filters = (
	'id IN (SELECT 1)' => qr/subquer/i,
	'random() < 0.5' => qr/random|volatile|mutable/,
	'day < now()' => qr/now|stable|mutable/,
	'is_odd(id)' => qr/is_odd|user-defined|built-in/,
	'@@@ id' => qr/\@\@\@|is_odd|user-defined|built-in/,
	'count(*) > 1' => qr/aggregate/,
	q{ctid <> '(0,1)'} => qr/ctid|system column/,
	'typo = 1' => qr/typo/,
	'id + 1' => qr/boolean/,
	'id >' => qr/syntax|filter/,
	'true; DROP TABLE events' => qr/syntax|filter/,
	'true ORDER BY 1' => qr/syntax|filter/
);
my $before = footprint();
$source->refuses(
	sprintf(q{SELECT repcoord.publish('s', 't', row_filter => %s)}, literal($_)),
	[ $filters{$_} ],
	"filter: $_"
) for sort keys %filters;
is_deeply(footprint(), $before, 'filter: nothing is left behind');

# A target that cannot take the rows
my %misfits = (
	'a missing column' => [ 'TABLE t (id int PRIMARY KEY, v text)', qr/day/ ],
	'another type' =>
	  [ 'TABLE t (id int PRIMARY KEY, v text, day point)', qr/day/, qr/point/ ],
	'an extra NOT NULL column' => [
		'TABLE t (id int PRIMARY KEY, v text, day date, extra int NOT NULL)',
		qr/extra/
	],
	'a view' =>
	  [ q{VIEW t AS SELECT 1 AS id, text 'a' AS v, current_date AS day}, qr/view/ ]
);
for my $misfit (sort keys %misfits)
{
	my ($definition, @patterns) = @{ $misfits{$misfit} };
	my ($kind) = split / /, $definition;

	$_->sql("CREATE $definition") for $target, $empty;
	refuses_all($target, $misfit, [ $source->subscribe_call('main'), @patterns ]);
	refuses_all(
		$source,
		"$misfit on a worker",
		[ $empty->add_worker_call, @patterns ]
	);
	$_->sql("DROP $kind t") for $target, $empty;
}

# Not yet a node
$empty->sql('CREATE EXTENSION repcoord');
refuses_all(
	$empty,
	'no node',
	[ $source->subscribe_call('main'), qr/create_node/ ],
	[ $target->add_worker_call, qr/create_node/ ],
	[ q{repcoord.create_node('empty', 'colour=red')}, qr/DSN|connection/i ]
);

$source->refuses("SELECT repcoord.$_", [qr/null/i], "NULL: $_")
  for q{publish(NULL, 't')}, q{publish('s', NULL)},
  q{subscribe('s', NULL, '{main}')},
  q{add_worker('w', NULL)};

$target->subscribe($source, 'main')->sync;
$target->same_rows($source, 't', 'after all that, good input works');

done_testing();
