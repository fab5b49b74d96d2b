# nextval() goes on while ids can be had, and no node issues one that another has.

use strict;
use warnings FATAL => 'all';

use RepcoordCases qw(:all);
use Test::More;

my %keys = (serial => 'serial', identity => 'int GENERATED ALWAYS AS IDENTITY');
my $none_twice = 'SELECT count(*) - count(DISTINCT id) FROM e';

# Ranges of 1,000 ids.  Nothing but the sequence keeps the ids apart.
sub small_ranges
{
	my ($workers, $key) = @_;

	return fleet($workers, qq{CREATE TABLE e (id $key, v int);
		SELECT repcoord.manage_sequence('e_id_seq', range_size => 1000), repcoord.collect('e', operations => '{insert}')});
}

sub copy_in
{
	my ($rows, $tail) = @_;
	return 'COPY e (v) FROM STDIN ' . ($tail // '') . ";\n" . "1\n" x $rows . "\\.\n";
}

for my $kind (sort keys %keys)
{
	scenario "one transaction draws many ranges, for a column that is $kind" => sub {
		my ($hub, $w1) = small_ranges(1, $keys{$kind});

		for my $node ($hub, $w1)
		{
			$node->returns(q{WITH made AS (INSERT INTO e (v) SELECT generate_series(1, 4500) RETURNING *)
				SELECT count(*), bool_and(id > before) FROM (SELECT id, lag(id) OVER (ORDER BY v) AS before FROM made) ids}, '4500|t', 'a statement, in order, on ' . $node->name);
			$node->accepts(copy_in(4500) . copy_in(2500, 'WHERE v > 0') . copy_in(10, 'WHERE v < 0'), 'COPY');
			$node->accepts('DO $$BEGIN FOR i IN 1..1200 LOOP INSERT INTO e (v) VALUES (i), (i); END LOOP; END$$', 'a loop');
		}
		settle();
		$hub->returns('SELECT count(*) FROM e', 2 * 13900, 'every row has come');
		$hub->returns($none_twice, 0, 'with an id of its own');
		$hub->returns(q{SELECT count(*) FROM e WHERE repcoord.id_owner('e_id_seq', id) = 'w1'}, 13900, "from its node's ranges");
	};

	scenario "a transaction stays open, for a column that is $kind" => sub {
		my ($hub, $w1) = small_ranges(1, $keys{$kind});
		my $idle = open_session($w1, 'BEGIN; INSERT INTO e (v) VALUES (0)');

		$w1->sql(q{CREATE ROLE app; SET repcoord.replicate_ddl = off; GRANT INSERT, SELECT ON e TO app; CREATE SEQUENCE other;
			CREATE FUNCTION draw() RETURNS bigint RETURN nextval('e_id_seq')});
		$w1->accepts('INSERT INTO e (v) SELECT generate_series(1, 100);' x 25, 'others go on');
		$w1->returns(q{INSERT INTO e (v) VALUES (-1); SELECT id = currval('e_id_seq') AND id = lastval() FROM e WHERE v = -1}, 't', 'with currval() and lastval()');
		$w1->returns(q{SELECT draw() > 0; SELECT nextval('other'), lastval()}, 't, 1|1', 'which follows the next sequence');
		$w1->refuses(q{SELECT draw(); DISCARD SEQUENCES; SELECT currval('e_id_seq')}, qr/not yet defined/, 'until they are discarded');
		$w1->refuses(q{SET ROLE app; SELECT nextval('e_id_seq')}, qr/permission denied for sequence/, 'a privilege is needed as ever');
		$w1->accepts('SET ROLE app; INSERT INTO e (v) VALUES (1)', 'but not for an identity') if $kind eq 'identity';
		$w1->refuses(q{BEGIN READ ONLY; SELECT nextval('e_id_seq')}, qr/read-only/, 'and a transaction that may write');
		$w1->returns('SELECT count(*) FROM repcoord.health() WHERE severity = $$error$$', 0, 'nothing is wrong');

		my $highest = $w1->sql('SELECT draw()');
		$idle->query_safe('INSERT INTO e (v) VALUES (0)');
		RepcoordTest::crash_and_restart($w1->server);
		$w1->eventually_returns("SELECT seqmax > $highest FROM pg_sequence WHERE seqrelid = 'e_id_seq'::regclass", 't', 'after a crash the node rolls over');
		$w1->returns("SELECT draw() > $highest", 't', 'past what was lent');
	};
}

scenario 'more than a default range of integers at once' => sub {
	my ($hub) = fleet(0, q{CREATE TABLE e (id serial, v int); SELECT repcoord.collect('e', operations => '{insert}')});

	$hub->returns(q{SELECT count(DISTINCT nextval('e_id_seq')) FROM generate_series(1, 1200000)}, 1200000, 'a statement draws 1.2 million');
};

scenario 'a transaction manages a sequence and uses it up' => sub {
	my ($hub) = fleet(0, 'SELECT');

	$hub->returns(q{BEGIN; CREATE TABLE e (id serial PRIMARY KEY); SELECT FROM repcoord.manage_sequence('e_id_seq', range_size => 100);
		INSERT INTO e SELECT FROM generate_series(1, 1000); COMMIT; SELECT count(*) FROM e}, 1000, 'it rolls over by itself');
};

scenario 'no ids can be had' => sub {
	my ($hub, $w1) = small_ranges(1, 'serial');

	$w1->sql('ALTER DATABASE hub ALLOW_CONNECTIONS false');
	$w1->refuses('INSERT INTO e (v) SELECT generate_series(1, 2001)', [ qr/reached maximum value/, qr/Let it reach its hub/ ], 'the error names the remedy');
	$w1->returns(q{SELECT sum(high - low + 1), repcoord.ids_left('e_id_seq') FROM repcoord.id_range WHERE state <> 'spare'}, '2000|0', 'once both ranges are used up');
	$w1->sql('ALTER DATABASE hub ALLOW_CONNECTIONS true');
	ok(RepcoordTest::poll(sub { ($w1->attempt('INSERT INTO e (v) SELECT generate_series(1, 2001)'))[0] == 0 }), 'and that mends it');
};

scenario 'a table gets an identity, and another sequence' => sub {
	my ($hub, $w1, $w2) = fleet(2, q{CREATE TABLE e (id int PRIMARY KEY); CREATE TABLE s (id int PRIMARY KEY); SELECT repcoord.collect('e'), repcoord.share('s')});

	$hub->sql(q{ALTER TABLE e ALTER id ADD GENERATED ALWAYS AS IDENTITY; CREATE SEQUENCE later; ALTER TABLE s ALTER id SET DEFAULT nextval('later')});
	settle();
	$_->sql('INSERT INTO e DEFAULT VALUES; INSERT INTO s DEFAULT VALUES') for $hub, $w1, $w2;
	settle();
	$hub->returns('SELECT (SELECT count(*) FROM e), count(*) FROM s', '3|3', 'each gets ranges');
};

for my $method ('range_size => 1000', q{'stripe', max_nodes => 4})
{
	scenario "a joining worker has others' ids, with $method" => sub {
		my $table = 'CREATE TABLE e (id serial, v int)';
		my ($hub, $w1) = fleet(1, qq{$table; SELECT repcoord.manage_sequence('e_id_seq', $method), repcoord.collect('e', operations => '{insert}')});
		my $w2 = spare_database('w2');

		$w2->sql("$table; INSERT INTO e VALUES (8), (9), (1500), (2012), (2013), (3999), (4000)");
		$hub->sql('ALTER DATABASE w1 ALLOW_CONNECTIONS false');
		$hub->refuses('SELECT ' . $w2->add_worker_call, qr/has id \d+ of sequence public.e_id_seq, which node "w1" may issue/, 'it is refused while their node is away');
		$hub->sql('ALTER DATABASE w1 ALLOW_CONNECTIONS true; SELECT ' . $w2->add_worker_call);
		settle();
		$_->sql('INSERT INTO e (v) SELECT generate_series(1, 2500)') for $hub, $w1, $w2;
		settle();
		$hub->returns($none_twice, 0, 'otherwise no node issues them');
	};
}

done_testing();
