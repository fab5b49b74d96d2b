# Two major versions replicate to each other, each as hub and as worker.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node data_file);
use Test::More;

plan skip_all => 'set REPCOORD_OTHER_INSTALL to the prefix of another major'
  unless $ENV{REPCOORD_OTHER_INSTALL};

my @servers = (
	start_server('this'),
	start_server('other', install_path => $ENV{REPCOORD_OTHER_INSTALL})
);

isnt(
	$servers[0]->pg_version->major,
	$servers[1]->pg_version->major,
	'the servers are of different majors'
);

for my $pair ([@servers], [ reverse @servers ])
{
	my ($hub_server, $worker_server) = @$pair;
	my $what = sprintf 'hub %s, worker %s', map { $_->pg_version->major } @$pair;
	my $hub = new_node($hub_server, 'hub');

	# Among the samples is aclitem, whose stored form changed in 16.
	$hub->sql(data_file('metering.sql'));
	$hub->sql(data_file('values.sql'));
	$hub->sql(q{CALL add_samples(0); SELECT repcoord.distribute('samples')});

	my $worker = $hub->new_worker($worker_server, 'worker');
	$hub->sync;
	$worker->same_rows($hub, 'samples', "$what: values are copied");

	$hub->sql(
		q{CALL add_samples(100);
		UPDATE samples SET id = -id WHERE id < 100;
		DELETE FROM samples WHERE id = 101;
		UPDATE customers SET worker_id = 3 - worker_id WHERE id IN (2, 4)}
	);
	$worker->sql(
		q{INSERT INTO usage_events (customer_id, quantity)
		SELECT 1, n FROM generate_series(1, 2000) n;
		UPDATE usage_events SET quantity = 0 WHERE quantity % 7 = 0}
	);
	$hub->sync;
	$worker->same_rows($hub, 'samples', "$what: values are streamed");
	$worker->returns('SELECT id FROM customers ORDER BY id',
		'1, 2', "$what: customers move");
	$hub->same_rows($worker, 'usage_events', "$what: events are collected");
}

done_testing();
