# A change goes as far as "origin" lets it, and never back to its author.
#
# The tables have no key, so a change that came twice would show as a row.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node);
use Test::More;

my $server = start_server('origins');
my @nodes = map { new_node($server, $_) } qw(a b c);
my ($node_a, $node_b, $node_c) = @nodes;

# Each topology has a table and a set of its own.  A link is [source, target].
sub connect_nodes
{
	my ($table, $origin, @links) = @_;

	$_->sql("CREATE TABLE $table (author name, n int)") for @nodes;
	$_->[0]->sql("SELECT repcoord.publish('$table', '$table')") for @links;
	$_->[1]->subscribe($_->[0], $table, "origin => '$origin'") for @links;
	return;
}

# Two turns take a change from any node round the whole ring, and so back to
# its author if it were to go that far.
sub settle
{
	$_->sync for @nodes, @nodes;
	return;
}

sub has_authors
{
	my ($table, $expected, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $query = "SELECT string_agg(author || n, '' ORDER BY author, n) FROM $table";

	return is(join(' ', map { $_->sql($query) } @nodes), $expected, $name);
}

my @two_way = ([ $node_a, $node_b ], [ $node_b, $node_a ]);
my @ring = ([ $node_a, $node_b ], [ $node_b, $node_c ], [ $node_c, $node_a ]);
my @tables = qw(two_way_none two_way_any ring_none ring_any);

connect_nodes('two_way_none', 'none', @two_way);
connect_nodes('two_way_any', 'any', @two_way);
connect_nodes('ring_none', 'none', @ring);
connect_nodes('ring_any', 'any', @ring);
settle();

for my $node (@nodes)
{
	$node->sql(join '',
		map { "INSERT INTO $_ VALUES (current_database(), 1);" } @tables);
}
settle();
has_authors('two_way_none', 'a1b1 a1b1 c1', 'two-way, origin none');
has_authors('two_way_any', 'a1b1 a1b1 c1', 'two-way, origin any');
has_authors('ring_none', 'a1c1 a1b1 b1c1', 'origin none goes one step');
has_authors('ring_any', 'a1b1c1 a1b1c1 a1b1c1', 'origin any goes round, once');

# The author of a change is not the author of the row.
$node_b->sql(q{UPDATE ring_any SET n = n + 1 WHERE author = 'a'});
$node_c->sql(q{DELETE FROM ring_any WHERE author = 'b'});
settle();
has_authors('ring_any', 'a2c1 a2c1 a2c1', 'updates and deletes go round too');

# A TRUNCATE that came back would take the later row with it.
$node_a->sql(q{TRUNCATE ring_any; INSERT INTO ring_any VALUES ('a', 3)});
settle();
has_authors('ring_any', 'a3 a3 a3', 'and so does a TRUNCATE');

# A relay has to know the author of what it applied before it restarted.
$node_c->sql('SELECT repcoord.pause()');
$node_a->sql(q{INSERT INTO ring_any VALUES ('a', 4)});
$node_b->sync;
$server->restart;
$node_c->sql('SELECT repcoord.resume()');
settle();
has_authors('ring_any', 'a3a4 a3a4 a3a4', 'the author outlives a restart');

done_testing();
