# cut_over() leaves a target that can take writes at once.
use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node slots_and_origins);
use Test::More;

my $server = start_server('server');
my $source = new_node($server, 'source');
my $target = new_node($server, 'target');

$source->sql(
	q{CREATE SEQUENCE down INCREMENT -1;
	CREATE TABLE t (id serial PRIMARY KEY, always bigint GENERATED ALWAYS AS IDENTITY (INCREMENT 10),
		low int DEFAULT nextval('down'), ranged bigserial);
	CREATE TABLE explicit (id serial PRIMARY KEY);
	CREATE SEQUENCE invoices;
	SELECT repcoord.manage_sequence('t_ranged_seq', range_size => 100), repcoord.publish_schema('main', 'public')}
);
$target->sql('CREATE SCHEMA moved; CREATE SEQUENCE moved.invoices');
$target->subscribe($source, 'main', q{name_map => '{"public": "moved"}'})->sync;

$target->sql('INSERT INTO moved.explicit VALUES (1)');
$source->sql(
	q{INSERT INTO explicit VALUES (500); SELECT repcoord.reserve_ids('t_ranged_seq', 1000);
	INSERT INTO t SELECT FROM generate_series(1, 500); DELETE FROM t WHERE id > 490;
	SELECT setval('invoices', 77)}
);
$target->sql('ALTER TABLE moved.explicit ADD CONSTRAINT even CHECK (id <> 3)');
$source->sql('INSERT INTO explicit VALUES (3)');

$target->refuses(q{CALL repcoord.cut_over('nothing')}, [qr/"nothing" does not exist/], 'an unknown subscription is refused');
$target->refuses(q{BEGIN; CALL repcoord.cut_over('main')}, [qr/transaction block/], 'and so is a transaction block');
$target->refuses(q{CALL repcoord.cut_over('main')}, [ qr/1 changes .* are parked/, qr/resolve_conflict/ ],
	'parked changes must be settled first');
$target->sql(q{SELECT repcoord.resolve_conflict(id, 'keep_local') FROM repcoord.conflicts});

$target->sql('SELECT repcoord.pause()');
$source->sql('INSERT INTO t DEFAULT VALUES; DELETE FROM t WHERE id = 1');
$target->refuses(q{CALL repcoord.cut_over('main')}, [qr/paused/], 'a paused stream cannot be drained');
$target->sql('SELECT repcoord.resume()');

is($target->messages(q{CALL repcoord.cut_over('main')}) =~ s/.*NOTICE.*\n?//gr, '', 'a quiet source draws no warning');
$target->same_rows($source, [ 't', 'moved.t' ], 'the stream is drained');
my $ranges = $source->sql('SELECT max(high) FROM repcoord.id_ranges');
$target->returns("INSERT INTO moved.t DEFAULT VALUES RETURNING id, always, low, ranged > $ranges",
	'502|5011|-502|t', "each sequence goes on past the source's");
$target->returns('INSERT INTO moved.explicit DEFAULT VALUES RETURNING id', 501, 'and past ids that were given explicitly');
$target->returns(q{SELECT nextval('moved.invoices')}, 78, 'a sequence that no table uses too');
$target->sync;
is(slots_and_origins($server), '0|0', 'the subscription has ended');

# The gate keeps the first pass from ending before the source has written again.
my $late = new_node($server, 'late')->subscribe($source, 'main')->sync;
$late->close_gate(explicit => 'true');
$source->sql('INSERT INTO explicit VALUES (600)');
$late->wait_at_gate;
my $caller = $late->session;
$caller->query_until(qr/started/, "SET client_min_messages = warning;\n\\echo started\nCALL repcoord.cut_over('main');\n");
$late->wait_until(
	q{count(*) = 1 FROM pg_stat_activity WHERE query LIKE 'CALL%' AND wait_event_type = 'Extension'
		AND wait_event IN ('RepcoordSync', 'Extension') AND query_start < now() - interval '0.5s'}
);
$source->sql('INSERT INTO explicit VALUES (601)');
$late->open_gate;
$caller->query('SELECT 1');
$caller->quit;
like(PostgreSQL::Test::Utils::slurp_file($server->logfile), qr/WARNING:  node "source" is still being written/,
	'a source that is still written draws a warning');

done_testing();
