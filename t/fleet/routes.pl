# Where route_by sends rows, and those that it sends to nobody.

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

scenario 'the stream routes as the copy does' => sub {
	my %types = (small => 'smallint', big => 'bigint', plain => 'text', padded => 'char(8)', bounded => 'varchar(8)', named => 'name', own => 'worker_name');
	my ($hub, @workers) = fleet(
		2,
		join ';', 'CREATE DOMAIN worker_name AS text',
		map { "CREATE TABLE $_ (id int PRIMARY KEY, worker $types{$_}, v text); SELECT repcoord.distribute('$_', 'worker')" } sort keys %types
	);

	for my $table (sort keys %types)
	{
		my ($one, $two, $nobody) = $types{$table} =~ /int$/ ? (1, 2, -1) : qw('w1' 'w2' 'W1');

		$hub->sql(
			qq{INSERT INTO $table VALUES (1, $one), (2, $one), (3, $two), (4, NULL), (5, $nobody), (6, $one), (7, $two);
			UPDATE $table SET worker = $two WHERE id IN (2, 4); UPDATE $table SET worker = $nobody WHERE id = 6;
			UPDATE $table SET worker = $one WHERE id = 5; UPDATE $table SET v = 'changed'; DELETE FROM $table WHERE id = 7}
		);
	}
	settle();
	for my $table (sort keys %types)
	{
		is(join(' and ', map { $_->rows("SELECT id FROM $table WHERE v = 'changed' OR v IS NULL ORDER BY id") } @workers), '1, 5 and 2, 3, 4', $types{$table});
	}
	$_->returns('SELECT count(*) FROM repcoord.conflict_stats()', 0, 'with no conflict on ' . $_->name) for @workers;
};

done_testing();
