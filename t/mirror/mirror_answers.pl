# A live view gives its table's answer, or says that it cannot or is stale.

use strict;
use warnings FATAL => 'all';

use RepcoordMirror qw(lake new_mirror);
use RepcoordTest qw(start_server new_node);
use Test::More;

my $server = start_server('answers');
my $node = new_node($server, 'app');
my $has_icu = $node->sql(q{SELECT count(*) FROM pg_collation WHERE collname = 'und-x-icu'});

$node->sql(
	($has_icu ? q{CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);} : q{CREATE COLLATION blind FROM "POSIX";}) . q{
	CREATE EXTENSION citext; CREATE ROLE app; GRANT CREATE ON SCHEMA public TO app;
	CREATE TYPE stage AS ENUM ('open', 'due', 'closed'); CREATE DOMAIN staged AS stage;
	SET ROLE app;
	CREATE FUNCTION is_app() RETURNS bool LANGUAGE sql RETURN current_user = 'app';
	CREATE DOMAIN checked AS int CHECK (is_app()); CREATE TYPE pair AS (a checked, b int);
	CREATE TABLE t (id int PRIMARY KEY, name text COLLATE blind, mail citext, stage staged, stages stage[], pair pair, at time);
	INSERT INTO t VALUES (1, 'anna', 'A@b', 'open', '{due}', (9, 1), '09:00'), (2, 'Bo', 'b@B', 'closed', '{open}', (10, 1), '10:00:00.5');
	RESET ROLE;
	SELECT repcoord.publish('lake', 't')}
);
my $mirror = new_mirror($node, 'lake')->flush;

sub agrees
{
	my ($clause) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return $node->returns("SELECT id FROM lake_live.t $clause", $node->rows("SELECT id FROM t $clause"), $clause);
}

agrees($_)
  for q{WHERE name = 'ANNA'}, q{WHERE name < 'b'}, 'ORDER BY name', q{WHERE mail = 'a@B'}, q{WHERE stage::stage > 'due'}, 'ORDER BY stage', 'ORDER BY stages',
  'WHERE (pair).a > 9', 'ORDER BY pair';

# The mirror has not seen these when their last statement runs.
$node->accepts(
	q{BEGIN; CREATE TYPE phase AS ENUM ('closed', 'due', 'open');
	ALTER TABLE t ALTER stage TYPE phase USING stage::text::phase, ALTER stages TYPE phase[] USING stages::text[]::phase[], ALTER name TYPE text COLLATE "C";
	DROP DOMAIN staged; DROP TYPE stage; DROP COLLATION blind; COMMIT;
	ALTER TABLE t DROP mail; DROP EXTENSION citext},
	'a live view does not keep a type, a collation or an extension from being dropped'
);
$mirror->flush;
agrees($_) for 'ORDER BY stage', 'ORDER BY stages', 'ORDER BY name';
$node->sql('ALTER TABLE t ALTER name TYPE text COLLATE "und-x-icu"') if $has_icu;
$mirror->flush;
agrees('ORDER BY name DESC');

for my $from ('"POSIX"', $has_icu ? '"und-x-icu"' : '"C"')
{
	$node->sql(
		qq{BEGIN; SET client_min_messages = error; CREATE COLLATION IF NOT EXISTS ours FROM "C"; ALTER COLLATION ours RENAME TO former; CREATE COLLATION ours FROM $from;
		ALTER TABLE t ALTER name TYPE text COLLATE ours; DROP COLLATION former; COMMIT}
	);
	$mirror->flush;
	agrees('ORDER BY name');
}
$node->sql('CREATE VIEW report AS SELECT name FROM lake_live.t; ALTER TABLE t ALTER name TYPE text COLLATE "C"');
$mirror->flush;
like($node->messages('TABLE report'), qr/WARNING: .*"name" .* does not compare/, 'a view that cannot take a collation warns');
$node->sql('DROP VIEW report');

$node->sql(q{ALTER TYPE phase RENAME VALUE 'open' TO 'x'; ALTER TYPE phase RENAME VALUE 'closed' TO 'open'});
$node->refuses(q{SELECT id FROM lake_live.t WHERE stage = 'open'}, [qr/type of column "stage" .* has changed/], 'labels that have moved are not misread');
$mirror->flush;
agrees(q{WHERE stage = 'open'});

$node->sql('ALTER FOREIGN TABLE lake_live.t ALTER stage TYPE text');
like($node->messages('SELECT id FROM lake_live.t ORDER BY stage'), qr/WARNING: .*"stage" .* does not compare/, 'a column of another type warns');

$mirror->alter(time_type => 'string')->flush;
is(lake('schema', $mirror->target('t'))->{at}, 'string', 'a time can be written as a string');
agrees(q{WHERE at > '10:00'});

my $count = q{SET repcoord.live_view_max_lag = '%s'; SELECT pg_sleep(0.05); SELECT count(*) FROM lake_live.t};
like($node->messages(sprintf $count, '10 ms'), qr/WARNING: +live view "t" is stale/, 'a stale view warns');
is($node->messages(sprintf $count, '1 h'), '', 'and a fresh one does not');

$node->sql(
	q{CREATE TABLE archive (n int); INSERT INTO archive VALUES (1); SELECT repcoord.publish('lake', 'archive', operations => '{insert}')});
$mirror->flush;
$node->sql('ALTER TABLE archive ALTER n TYPE smallint');
$mirror->hurry->reports('stopped', qr/no key pairs/, 'a mirror stops');
$node->refuses('SELECT count(*) FROM lake_live.t', [qr/mirror "lake" has stopped.*live_view_max_lag/s], 'its live views are refused');
$node->returns('SET repcoord.live_view_max_lag = -1; SELECT count(*) FROM lake_live.t', 2, 'unless the old rows are asked for');

done_testing();
