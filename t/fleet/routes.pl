# Rows that route_by sends to nobody.

use strict;
use warnings FATAL => 'all';

use RepcoordCases qw(:all);
use Test::More;

scenario 'they are counted' => sub {
	my ($hub) = fleet(2, q{CREATE TABLE named (id serial PRIMARY KEY, worker text); CREATE TABLE numbered (id serial PRIMARY KEY, worker smallint);
		INSERT INTO named (worker) VALUES ('w1'), ('w2'), ('hub'), (NULL); INSERT INTO numbered (worker) VALUES (0), (1), (2), (2), (NULL);
		SELECT repcoord.distribute('named', 'worker'), repcoord.distribute('numbered', 'worker')});
	my $counts = q{SELECT check_name, object, substring(problem FROM '^\d+') FROM repcoord.health()};

	$hub->returns($counts, '', 'a row may stay home on purpose');
	$hub->sql(q{INSERT INTO named (worker) VALUES ('W1'), ('w1 ')});
	$hub->returns($counts, 'misrouted_rows|public.named|2', 'names that no worker has');
	like($hub->messages(q{SELECT repcoord.remove_worker('w2')}), qr/1 rows of table public.named are still routed.*2 rows of table public.numbered/s, 'remove_worker() warns');
	settle();
	$hub->returns($counts, 'misrouted_rows|public.named|3, misrouted_rows|public.numbered|2', 'and its rows count too');
};

done_testing();
