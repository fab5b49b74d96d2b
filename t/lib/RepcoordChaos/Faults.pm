# The chaos test's faults, and the order in which a seed deals them.
#
# Most faults last until they are healed, and up to three overlap.  Each holds a place
# or a link, and a fault that needs the same one heals it first.  The seed decides the
# kinds, the targets and the pauses, but not what the servers are doing at that moment.
package RepcoordChaos::Faults;

use strict;
use warnings FATAL => 'all';

use Carp;
use Digest::MD5 qw(md5);
use File::Spec;
use List::Util qw(any);
use RepcoordChaos::Server qw(cut_power fill_disk has_refused_write free_disk signal_child ensure_up);
use RepcoordTest qw(children kill_server);
use Test::More;
use Time::HiRes qw(sleep);

my @worker_places = qw(w1 w2 w3);
my @node_places = (qw(hub hub), @worker_places);
my @places = ('standby', @node_places);

# The title of a hub's feed ends in its statement's tag.
my $senders = qr/walsender| CALL\b/;

# The kinds of fault.  A round has each once, and some twice.
my %kinds = (
	'kill -9 of an apply worker' => sub { $_[0]->_signal('KILL', qr/repcoord (apply|pool)/) },
	'kill -9 of a sender' => sub { $_[0]->_signal('KILL', qr/$senders/) },
	'kill -9 of the dispatcher' => sub { $_[0]->_signal('KILL', qr/repcoord dispatcher/, 'hub') },
	'kill -9 of a coordinator' => sub { $_[0]->_signal('KILL', qr/repcoord coordinator/) },
	'kill -9 of the mirror worker' => sub { $_[0]->_signal('KILL', qr/repcoord mirror/, 'hub') },
	'terminated process' => sub { $_[0]->_signal('TERM', qr/repcoord|$senders/) },
	'frozen process' => sub { $_[0]->_signal('STOP', qr/repcoord|$senders/) },
	'kill -9 of a server' => sub { $_[0]->_take_down(\&kill_server) },
	'power cut' => sub { $_[0]->_take_down(\&cut_power) },
	'volume rollback' => \&_roll_back,
	'clean restart' => sub { $_[0]->_take_down(sub { $_[0]->stop }) },
	'cut link' => sub { $_[0]->_break_link('cut') },
	'stalled link' => sub { $_[0]->_break_link('stall') },
	'lost answers' => sub { $_[0]->_break_link('deafen') },
	'half-open connections' => sub { $_[0]->_break_link('strand') },
	'full disk for tables' => sub { $_[0]->_fill($_[0]->_pick(@node_places), 'base') },
	'full disk for WAL or slots' => sub { $_[0]->_fill($_[0]->_pick(@node_places), $_[0]->_pick(qw(pg_wal pg_replslot .))) },
	'full disk for the mirror' => sub { $_[0]->_fill('hub', $_[0]{fleet}->mirror->location =~ s{^file://}{}r) },
	'DDL' => \&_migrate,
	'migrated functions and policies' => \&_migrate_objects,
	'purge on a worker' => \&_purge_worker,
	'purge on the hub' => \&_purge_hub,
	'gap' => \&_make_gap,
	'moved customers' => \&_move_customers,
	'moved tenants' => \&_move_tenants,
	'added worker' => \&_add_worker,
	'removed worker' => \&_remove_worker,
	'failover' => \&_fail_over,
);
my @twice = ('power cut', 'terminated process', 'DDL', 'DDL', 'moved tenants', 'moved tenants');

# Each table's statements run in a circle.  None has usage_lines copied again, on any
# node or in the mirror, since a copy would mend what the checker is looking for.
my %migrations = (
	usage_events => [
		'ADD region int NOT NULL DEFAULT 7',
		'ALTER quantity TYPE bigint',
		'RENAME region TO zone',
		'ALTER zone TYPE text USING (zone + 1)::text, ALTER zone SET DEFAULT 9',
		'DROP zone, ALTER quantity TYPE int'
	],
	bookings => [ 'ADD memo text DEFAULT $$none$$', 'ALTER quantity TYPE bigint', 'DROP memo, ALTER quantity TYPE int' ],
	usage_lines => [ 'ADD remark text', 'RENAME remark TO note', 'DROP note' ],
	customers => [
		'ADD score float8 DEFAULT random()',
		'ALTER credit TYPE bigint, ADD CONSTRAINT named CHECK (name IS NOT NULL)',
		'RENAME score TO rank',
		'DROP rank, DROP CONSTRAINT named, ALTER credit TYPE int'
	]
);

my @object_migrations = (
	'CREATE POLICY small ON customers FOR SELECT USING (worker_id < price(1))',
	'CREATE OR REPLACE FUNCTION price(quantity int) RETURNS int IMMUTABLE RETURN quantity * %d',
	'ALTER POLICY small ON customers USING (id < price(%d))',
	'CREATE VIEW priced AS SELECT price(id) + %d AS price FROM customers',
	'DROP POLICY small ON customers; DROP VIEW priced'
);

my %frozen;

END
{
	local $? = 0;
	signal_child($frozen{$_}, 'CONT', $_) for keys %frozen;
}

sub new
{
	my ($class, $fleet, $seed) = @_;
	return bless { fleet => $fleet, seed => $seed, draws => 0, in_force => [], dealt => {} }, $class;
}

sub round_size
{
	return keys(%kinds) + @twice;
}

# How many faults there have been of each kind.
sub dealt
{
	return %{ $_[0]{dealt} };
}

# Not rand(), which other modules draw from too.
sub _pick
{
	my ($self, @choices) = @_;
	return $choices[ unpack('N', md5("$self->{seed} " . $self->{draws}++)) % @choices ];
}

# Before 17, a failover has the mirror copied again, which hides what went before, so it comes
# early.  A worker that joins before it would have no slot on the standby yet.
sub _shuffle
{
	my ($self) = @_;
	my @pile = grep { !/failover|(added|removed) worker/ } sort(keys %kinds), @twice;
	my @round = map { splice @pile, $self->_pick(0 .. $#pile), 1 } 1 .. @pile;
	my $at = $self->_pick(0 .. 3);

	splice @round, $at, 0, 'failover';
	splice @round, $at = $self->_pick($at + 1 .. @round), 0, $_ for 'added worker', 'removed worker';
	return @round;
}

# Deals that many faults of a round, and leaves the fleet recovered.
sub deal
{
	my ($self, $count) = @_;

	$self->{fleet}->prepare_failover;
	for my $kind (($self->_shuffle)[ 0 .. $count - 1 ])
	{
		my $target = $kinds{$kind}->($self);

		note "$kind: $target";
		$self->{dealt}{$kind}++;
		sleep $self->_pick(0, 0, 0.02, 0.1, 0.3, 1);
		$self->_heal_oldest while @{ $self->{in_force} } > $self->_pick(0, 1, 2, 2);

		# A later restart must not be what gets a stream going again.
		$self->_recover if $self->_pick(1 .. 5) == 1;
	}
	$self->_recover;
	return;
}

# Long enough for several of the clients' transactions to meet it, whatever comes next.
sub _lasts
{
	my ($self, $held, $heal) = @_;

	push @{ $self->{in_force} }, { held => $held, heal => $heal };
	sleep 0.2;
	return;
}

sub _heal_oldest
{
	my ($self) = @_;
	my $fault = shift @{ $self->{in_force} };

	note "healing $fault->{held}";
	$fault->{heal}->();
	return;
}

# Heals what holds those places and links, and returns the first one's server.
sub _need
{
	my ($self, @needed) = @_;
	my %needed = map { $_ => 1 } @needed;
	my @faults = @{ $self->{in_force} };

	# Between a hub's death and the promotion, there is neither a hub nor a standby.
	$needed{failover} = 1 if any { /hub|standby/ } @needed;
	$self->{in_force} = [ (grep { $needed{ $_->{held} } } @faults), (grep { !$needed{ $_->{held} } } @faults) ];
	$self->_heal_oldest while any { $needed{ $_->{held} } } @{ $self->{in_force} };
	ensure_up($_) for map { $self->{fleet}->server($_) // () } @needed;
	return $self->{fleet}->server($needed[0]);
}

# A commit on the hub waits for the standby.
sub _need_commits
{
	my ($self, @others) = @_;
	return $self->_need('hub', 'standby', 'link to standby', @others);
}

sub _recover
{
	my ($self) = @_;

	$self->_heal_oldest while @{ $self->{in_force} };
	$self->{fleet}->await_recovery;
	note 'recovered';
	note $self->{fleet}->hub->sql(
		q{SELECT format('parked: %s of %s from %s, such as %s: %s', count(*), table_name, subscription, min(remote_row::text), error)
		FROM repcoord.conflicts WHERE resolution = 'parked' GROUP BY table_name, subscription, error}) || ();
	return;
}

#
# The faults.  Each returns what it has struck.
#

# After SIGKILL, the postmaster ends the other processes too, and recovers.
sub _signal
{
	my ($self, $signal, $title, $place) = @_;
	my $draw = $self->_pick(0 .. 999);
	my ($server, $pid);

	$place //= $self->_pick(@node_places);
	$server = $self->_need($place);

	# Some of these processes exist only while their peers can be reached.
	RepcoordTest::poll(
		sub {
			my @pids = children($server, $title);

			return signal_child($server, $signal, $pid = $pids[ $draw % @pids ]) if @pids;
			$self->_heal_oldest if @{ $self->{in_force} };
			return 0;
		}
	) or croak "$place has no process that matches $title";

	if ($signal eq 'STOP')
	{
		$frozen{$pid} = $server;
		$self->_lasts($place, sub { signal_child(delete $frozen{$pid}, 'CONT', $pid) });
	}
	elsif ($signal eq 'KILL')
	{
		RepcoordTest::poll(sub { !kill 0, $pid }) or croak "process $pid lingers";
	}
	return "process $pid on $place";
}

sub _take_down
{
	my ($self, $how) = @_;
	my $place = $self->_pick(@places);

	# A clean shutdown waits for its peers to take the last WAL.
	my $server = $self->_need($place, $how == \&kill_server || $how == \&cut_power ? () : map { ($_, "link to $_") } @places);
	my $result = $how->($server);

	$self->_lasts($place, sub { ensure_up($server) });
	return $how == \&cut_power ? "$place, which has lost $result writes" : $place;
}

sub _break_link
{
	my ($self, $verb) = @_;
	my $place = $self->_pick(@places);
	my $network = $self->{fleet}->network;

	$self->_need("link to $place");
	my $link = $self->{fleet}->link_to($place);
	my $connections = $network->order($link, $verb);

	$self->_lasts("link to $place", sub { $network->order($link, 'mend') });
	sleep $self->_pick(0, 0, 3.5) if $verb eq 'stall';
	return "$connections connections to $place";
}

# The fault counts only once a write has been refused, so the clients must be able to write.
sub _fill
{
	my ($self, $place, $folder) = @_;

	$self->_need_commits('link to hub', $place, "link to $place");
	my $server = $self->{fleet}->server($place);

	fill_disk($server, File::Spec->rel2abs($folder, $server->data_dir));
	RepcoordTest::poll(sub { has_refused_write($server) }) or croak "$place writes nothing to $folder";
	$self->_lasts($place, sub { free_disk($server); ensure_up($server) });
	return "$folder on $place";
}

# One to three statements, which reach the workers whenever they can.
sub _migrate
{
	my ($self) = @_;
	my @done;

	$self->_need_commits;
	for (1 .. $self->_pick(1 .. 3))
	{
		my $table = $self->_pick('usage_events', sort keys %migrations);
		my $circle = $migrations{$table};

		push @done, "ALTER TABLE $table " . $circle->[ $self->{migrated}{$table}++ % @$circle ];
		$self->{fleet}->operate($done[-1]);
	}
	return join '; ', @done;
}

sub _migrate_objects
{
	my ($self) = @_;
	my @done = map { $object_migrations[ $self->{migrated}{objects}++ % @object_migrations ] =~ s/%d/$self->_pick(2 .. 999)/er } 1 .. $self->_pick(2 .. 4);

	$self->_need_commits;
	$self->{fleet}->operate($_) for @done;
	return join '; ', @done;
}

# Some of these rows are still on their way to the hub.
sub _purge_worker
{
	my ($self) = @_;
	my $worker = $self->_pick($self->{fleet}->workers);

	$self->_need($worker->{place});
	$worker->{node}->attempt('DELETE FROM pings');
	return $worker->{node}->name;
}

sub _purge_hub
{
	my ($self) = @_;
	my $which = 'token % 3 = ' . $self->_pick(0 .. 2);

	$self->_need_commits;
	$self->{fleet}->operate("WITH gone AS (DELETE FROM pings WHERE $which RETURNING token) INSERT INTO purged_tokens TABLE gone");
	return $which;
}

# The table's filter fails on a row, so each worker has to read it again.
sub _make_gap
{
	my ($self) = @_;

	$self->_need_commits;
	$self->{fleet}->operate('BEGIN; UPDATE rates SET divisor = 0 WHERE id = 1; UPDATE rates SET divisor = 1 + (divisor + id) % 9; COMMIT');
	return 'rates';
}

sub _roll_back
{
	my ($self) = @_;
	my $place = $self->_pick(@worker_places);

	$self->_recover;
	$self->{fleet}->roll_back($place);
	return $place;
}

sub _move_customers
{
	my ($self) = @_;
	my $to = $self->_pick($self->{fleet}->workers)->{id};
	my $which = 'id % 5 = ' . $self->_pick(0 .. 4);

	$self->_need_commits;
	$self->{fleet}->operate("UPDATE customers SET worker_id = $to WHERE $which");
	return "$which to w$to";
}

sub _move_tenants
{
	my ($self) = @_;
	my %workers = map { $self->_pick(1 .. 12) => $self->_pick('hub', map { $_->{node}->name } $self->{fleet}->workers) } 1 .. 3;

	$self->_need_commits;
	$self->{fleet}->start_moves(%workers);
	return join ', ', map { "$_ to $workers{$_}" } sort keys %workers;
}

sub _add_worker
{
	my ($self) = @_;
	my $place = $self->_pick(@worker_places);

	$self->_need_commits('link to hub', $place, "link to $place");
	$self->{fleet}->add_worker($place);
	return "on $place";
}

# The new worker or the one beside it, so that each server keeps one.
sub _remove_worker
{
	my ($self) = @_;
	my @workers = $self->{fleet}->workers;
	my $worker = $self->_pick(grep { $_->{place} eq $workers[-1]{place} } @workers);

	# Its tenants go to the others.
	$self->_need_commits('link to hub', map { ($_, "link to $_") } @worker_places);
	$self->{fleet}->remove_worker($worker);
	return $worker->{node}->name;
}

# The standby, or the link to it, may be down when the hub dies.
sub _fail_over
{
	my ($self) = @_;

	$self->_move_tenants;
	kill_server($self->_need('hub'));
	$self->_lasts(
		'failover',
		sub {
			$self->_need('standby', 'link to standby', 'link to hub');
			$self->{fleet}->fail_over;
		}
	);
	return 'hub';
}

1;
