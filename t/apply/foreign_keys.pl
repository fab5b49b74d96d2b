# Foreign keys hold on the hub, and every node's dump restores.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils qw(run_command);
use RepcoordCases qw(:all);
use RepcoordTest qw(new_database);
use Test::More;

my $events = 'SELECT id, customer FROM events ORDER BY id';
my $routed = q{, route_by => 'worker'};

# Customers 1 and 2 belong to the one worker, which has written an event of customer 1.
sub customers
{
	my ($action, $rule) = @_;
	my ($hub, $worker) = fleet(
		1, qq{CREATE TABLE customers (id int PRIMARY KEY, worker int);
		CREATE TABLE events (id int PRIMARY KEY, customer int REFERENCES customers $action);
		INSERT INTO customers VALUES (1, 1), (2, 1);
		SELECT repcoord.distribute('customers'$rule), repcoord.collect('events')}
	);

	$worker->sql('INSERT INTO events VALUES (1, 1)');
	settle();
	return ($hub, $worker);
}

sub dump_restores
{
	my ($node) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($dump) = run_command([ $node->server->installed_command('pg_dump'), '-d', $node->dsn ]);
	my $restored = new_database($node->server, 'restored');

	$restored->accepts($dump, 'its dump restores');
	return $restored->returns($events, '1|1', 'with the event');
}

my %rules = (routed => $routed, filtered => q{, row_filter => 'worker = 1'});
for my $kind (sort keys %rules)
{
	scenario "a $kind customer with events leaves its worker" => sub {
		my ($hub, $worker) = customers('ON DELETE CASCADE', $rules{$kind});

		$hub->sql('UPDATE customers SET worker = 2 WHERE id = 1');
		settle();
		$worker->returns('SELECT id FROM customers', '2', 'the customer goes');
		all_return($events, '1|1', 'no action runs');
		nothing_parked();
		$worker->returns(q{SELECT convalidated FROM pg_constraint WHERE conrelid = 'events'::regclass AND contype = 'f'},
			'f', "the worker's key is NOT VALID");
		$worker->refuses('INSERT INTO events VALUES (2, 1)', [qr/foreign key/], 'and still checks new rows');
		dump_restores($worker);
	};
}

scenario 'a table that went to all workers is then routed' => sub {
	my ($hub, $worker) = customers('', '');

	$hub->sql("UPDATE customers SET worker = 2 WHERE id = 1; SELECT repcoord.distribute('customers'$routed)");
	settle();
	$worker->returns('SELECT id FROM customers', '2', 'the customer goes');
	nothing_parked();
	dump_restores($worker);
};

for my $rule ('', $routed)
{
	my $kind = $rule ? 'routed' : 'distributed';

	scenario "the hub deletes a $kind customer, with ON DELETE CASCADE" => sub {
		my ($hub, $worker) = customers('ON DELETE CASCADE', $rule);

		$hub->sql('DELETE FROM customers WHERE id = 1');
		settle();
		all_return($events, '', 'its events go on both nodes');
		nothing_parked();

		apart([ $hub, 'DELETE FROM customers WHERE id = 2' ], [ $worker, 'INSERT INTO events VALUES (2, 2), (3, NULL)' ]);
		all_return($events, '3|', 'a late event is an orphan on neither');
		is(parked($hub), 'events|apply_error', 'it is parked');

		$hub->sql('INSERT INTO customers VALUES (2, 1)');
		settle_parked($hub, 'retry');
		$hub->returns($events, '2|2, 3|', 'and applies once the customer is back');
	};
}

scenario 'the hub deletes a customer, with ON DELETE SET NULL' => sub {
	my ($hub) = customers('ON DELETE SET NULL', '');

	$hub->sql('DELETE FROM customers WHERE id = 1');
	settle();
	all_return($events, '1|', 'its event loses the reference on both nodes');
	nothing_parked();
};

scenario "the hub changes a customer's key, with ON UPDATE CASCADE" => sub {
	my ($hub, $worker) = customers('ON UPDATE CASCADE', '');

	# The worker's event has no twin on the hub whose update could reach it.
	$hub->sql('DELETE FROM events; UPDATE customers SET id = 3 WHERE id = 1');
	settle();
	$worker->returns($events, '1|3', "the worker's event follows");
};

scenario 'a delete crosses a new event, with NO ACTION' => sub {
	my ($hub, $worker) = customers('', '');

	apart([ $hub, 'DELETE FROM customers WHERE id = 2' ], [ $worker, 'INSERT INTO events VALUES (2, 2)' ]);
	is(parked($hub), 'events|apply_error', 'the hub parks the event');
	is(parked($worker), 'customers|apply_error', 'and the worker the delete');
	all_return('SELECT id FROM events WHERE customer NOT IN (SELECT id FROM customers)', '', 'neither has an orphan');

	$worker->sql('DELETE FROM events WHERE id = 2');
	settle_parked($worker, 'retry');
	$worker->returns('SELECT id FROM customers', '1', 'the delete applies once the event is purged');
};

scenario 'an update, and a copy, bring an event whose customer is gone' => sub {
	my ($hub, $worker) = customers('', $routed);

	$hub->sql('INSERT INTO customers VALUES (3, 1)');
	settle();
	apart([ $hub, 'DELETE FROM customers WHERE id = 2' ], [ $worker, 'UPDATE events SET customer = 2' ]);
	is(parked($hub), 'events|apply_error', 'the update is parked');
	gap([ $hub, 'DELETE FROM customers WHERE id = 3' ], [ $worker, 'INSERT INTO events VALUES (2, 3), (3, 1)' ]);
	$hub->returns($events, '1|1, 3|1', 'the copy brings no orphan, and the other rows');
	$hub->returns(q{SELECT DISTINCT key->>'id' FROM repcoord.conflicts WHERE resolution = 'parked' ORDER BY 1},
		'1, 2', 'both are parked');
};

scenario 'one orphan among many events' => sub {
	my ($hub, $worker) = customers('ON DELETE CASCADE', '');

	apart(
		[ $hub, 'DELETE FROM customers WHERE id = 2' ],
		[ $worker, 'INSERT INTO events SELECT id, CASE id WHEN 1500 THEN 2 ELSE 1 END FROM generate_series(2, 3000) id' ]
	);
	$hub->returns('SELECT customer, count(*) FROM events GROUP BY 1', '1|2999', 'the others apply');
	is(parked($hub), 'events|apply_error', 'and it is parked');
};

scenario 'a subscriber has children of its own' => sub {
	my ($source, $target) = pair(
		q{CREATE TABLE customers (id int PRIMARY KEY, active bool); INSERT INTO customers VALUES (1, true), (2, true);
		SELECT repcoord.publish('main', 'customers', 'active')}
	);

	$target->sql(
		q{CREATE TABLE events (id int PRIMARY KEY, customer int REFERENCES customers ON DELETE CASCADE);
		INSERT INTO events VALUES (1, 1), (2, 2)}
	);
	$source->sql('DELETE FROM customers WHERE id = 1; UPDATE customers SET active = false');
	settle();
	$target->returns($events, '2|2', 'a delete cascades to them, and leaving the filter does not');
};

my $invoices = q{CREATE TABLE invoices (id int PRIMARY KEY, v text);
	CREATE TABLE lines (id int PRIMARY KEY, invoice int REFERENCES invoices);
	CREATE TABLE taxes (id int PRIMARY KEY, line int REFERENCES lines);
	SELECT repcoord.collect('invoices'), repcoord.collect('lines'), repcoord.collect('taxes')};
my $billing = q{BEGIN; INSERT INTO invoices VALUES (1, 'bad'), (2, 'good');
	INSERT INTO lines VALUES (1, 1), (2, 1), (3, 2); INSERT INTO taxes VALUES (1, 1); COMMIT;
	INSERT INTO lines VALUES (4, 1)};
my $billed = q{SELECT (SELECT string_agg(v, ' ' ORDER BY id) FROM invoices),
	(SELECT string_agg(id::text, ' ' ORDER BY id) FROM lines), (SELECT count(*) FROM taxes)};

scenario 'an invoice is refused' => sub {
	my ($hub, $worker) = fleet(1, $invoices);

	$hub->sql(q{SET repcoord.replicate_ddl = off; ALTER TABLE invoices ADD CONSTRAINT good CHECK (v <> 'bad')});
	$worker->sql($billing);
	settle();
	$hub->returns($billed, 'good|3|0', 'its lines and their taxes are parked with it, later ones too');
	$hub->sql('SET repcoord.replicate_ddl = off; ALTER TABLE invoices DROP CONSTRAINT good');
	is(settle_parked($hub, 'retry'), 5, 'and settled with it');
	$hub->returns($billed, 'bad good|1 2 3 4|1', 'so that all apply');
	nothing_parked();
};

for my $action (qw(apply_remote keep_local))
{
	scenario "an invoice meets another with its key, and is settled with $action" => sub {
		my ($hub, $worker) = fleet(1, $invoices);

		$hub->sql(q{INSERT INTO invoices VALUES (1, 'other')});
		$worker->sql($billing);
		settle();
		$hub->returns($billed, 'other good|3|0', 'its lines do not join the other invoice');
		is(settle_parked($hub, $action), 5, 'they are settled with it');
		$hub->returns($billed, $action eq 'keep_local' ? 'other good|3|0' : 'bad good|1 2 3 4|1', 'in the same way');
		nothing_parked();
	};
}

scenario 'children come before their parents, under a deferred key' => sub {
	my ($hub, $worker) = fleet(1, $invoices =~ s/REFERENCES invoices/$& DEFERRABLE INITIALLY DEFERRED/r);

	$worker->sql(q{BEGIN; INSERT INTO lines VALUES (1, 1); INSERT INTO invoices VALUES (1, 'late'); COMMIT});
	settle();
	gap([ $worker, q{INSERT INTO invoices VALUES (2, 'copied'); INSERT INTO lines VALUES (2, 2); INSERT INTO taxes VALUES (1, 2)} ]);
	$hub->returns($billed, 'late copied|1 2|1', 'all apply, from the stream and from a copy');
	nothing_parked();
};

done_testing();
