# Damage on the way, or a peer of another protocol version, holds that one stream
# with a clear reason.  Once the cause is gone, every row arrives, and once.

use strict;
use warnings FATAL => 'all';

use RepcoordTamper;
use RepcoordTest qw(start_server new_node literal);
use Test::More;

# An XLogData message has this much before its frame.
my $header = 25;

sub with_checksum
{
	my ($bytes) = @_;
	my $crc = 0xFFFFFFFF;

	for my $byte (unpack 'C*', $bytes)
	{
		$crc ^= $byte;
		$crc = $crc >> 1 ^ ($crc & 1) * 0x82F63B78 for 1 .. 8;
	}
	return $bytes . pack 'N', $crc ^ 0xFFFFFFFF;
}

# A fault that changes the stream's frames in $_, as a faulty sender would.
sub well_sealed
{
	my ($change) = @_;

	return sub {
		return unless $_[0] eq '<d' && /^w/;
		my $frame = substr $_, $header, -4;

		$change->() for $frame;
		$_ = substr($_, 0, $header) . with_checksum($frame);
	};
}

my $checksum = qr/damaged data from the source.*checksum/s;
my @cases = (
	[ 'a changed bit in a value', $checksum, sub { s/amount/amoent/ if $_[0] eq '<d' } ],
	[ 'a frame cut short', $checksum, sub { s/(amount).*/$1/s if $_[0] eq '<d' } ],
	[ 'an empty frame', $checksum, sub { $_ = substr $_, 0, $header if $_[0] eq '<d' && /amount/ } ],
	[   'a damaged envelope', qr/replication protocol is malformed/,
		sub { s/^w/x/ if $_[0] eq '<d' && /amount/ }
	],
	[ 'an unknown codec', qr/unknown codec/, well_sealed(sub { s/^\0/\x09/ if /amount/ }) ],
	[ 'an oversized frame', qr/out of range/, well_sealed(sub { $_ = "\1\x81\x80\x80\x20" if /amount/ }) ],
	[ 'a value that overruns', qr/past the end/, well_sealed(sub { s/\x06amount/\x7famount/ }) ],
	[ 'an unknown message', qr/unknown type/, well_sealed(sub { s/amountC/amount?/ }) ],
	[   'a newer source', qr/source speaks protocol version 3, and this node version 2/,
		well_sealed(sub { s/H\x02\x04UTF8/H\x03\x04UTF8/ }), 'reconnect'
	],
	[   'a source that has given up our version', qr/the subscriber none after 1/,
		sub { s/"protocol" '2'/"protocol" '1'/ if $_[0] eq '>Q' }, 'reconnect'
	]
);

my $server = start_server('frames', conf => "logical_decoding_work_mem = '64kB'");
my $proxy = RepcoordTamper->new(
	$server,
	(map { $_->[0] => $_->[2] } @cases),
	large => sub { vec($_, 4000, 1) ^= 1 if $_[0] eq '<d' && length > 1000 },
	'newer subscriber' => sub { s/"protocol" '2'/"protocol" '99'/ if $_[0] eq '>Q' }
);
my ($source, $target) = map { new_node($server, $_) } qw(source target);

# Without a key, a row that came twice would show.
$source->sql(
	q{CREATE TABLE billed (n int, v text); CREATE TABLE other (n int);
	INSERT INTO billed SELECT n, md5(n::text) FROM generate_series(1, 1000) n;
	SELECT repcoord.publish('harmed', 'billed'), repcoord.publish('spared', 'other')}
);
$target->subscribe($source, 'spared');

sub recovers
{
	my ($name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$proxy->choose('');
	$target->sync;
	return $target->same_rows($source, 'billed', "$name: nothing is lost afterwards");
}

$proxy->choose('large');
$target->sql(sprintf q{SELECT repcoord.subscribe('harmed', %s, '{harmed}')}, literal($proxy->dsn($source)));
$target->reports('harmed', 'retrying', $checksum, 'a damaged copy: the reason shows');
$target->returns('SELECT count(*) FROM billed', 0, 'a damaged copy: no row is kept');
recovers('a damaged copy');

$proxy->choose('large');
$source->sql('INSERT INTO billed SELECT n, md5(n::text) FROM generate_series(1001, 5000) n');
$target->reports('harmed', 'retrying', $checksum, 'a damaged block of a streamed transaction: the reason shows');
recovers('a damaged block of a streamed transaction');

my $spared_pid = q{SELECT pid FROM pg_stat_activity WHERE backend_type = 'repcoord apply' AND application_name = 'spared'};
my $pid = $target->sql($spared_pid);

sub reconnect
{
	return $target->sql(
		q{SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
		WHERE backend_type = 'repcoord apply' AND application_name = 'harmed'}
	);
}

while (my ($i, $case) = each @cases)
{
	my ($name, $reason, undef, $reconnect) = @$case;
	my $n = -1 - $i;

	$proxy->choose($name);
	reconnect() if $reconnect;
	$source->sql("INSERT INTO billed VALUES ($n, 'amount')");
	$target->reports('harmed', 'retrying', $reason, "$name: the reason shows");

	$source->sql("INSERT INTO other VALUES ($n)");
	$target->wait_until("count(*) = 1 FROM other WHERE n = $n");
	$target->eventually_returns(
		"SELECT state, (SELECT count(*) FROM billed WHERE n = $n) FROM repcoord.status WHERE subscription = 'harmed'",
		'retrying|0', "$name: this stream stays held while the other goes on");
	recovers($name);
}

$proxy->choose('newer subscriber');
reconnect();
$source->sql(q{INSERT INTO billed VALUES (0, 'agreed')});
$target->sync->same_rows($source, 'billed', 'a newer subscriber is served in the version of the source');

is($target->sql($spared_pid), $pid, 'the other stream has kept its process');
$target->returns('SELECT count(*) FROM repcoord.conflicts', 0, 'no damaged change is parked');

done_testing();
