# The C functions behind resolve_conflict(), repair() and a copy refuse what they
# cannot use, even from a superuser.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node literal);
use Test::More;

my $server = start_server('arguments');
my ($source, $target) = map { new_node($server, $_) } qw(source target);

$_->sql(
	q{CREATE TABLE t (id int PRIMARY KEY, n numeric NOT NULL);
	CREATE VIEW v AS TABLE t;
	SELECT repcoord.set_counter_column('t', 'n')}
) for $source, $target;
$source->sql(q{INSERT INTO t VALUES (1, 0); SELECT repcoord.publish('main', 't')});
$target->subscribe($source, 'main')->sync;

sub crc32c
{
	my $crc = 0xFFFFFFFF;

	for my $byte (unpack 'C*', shift)
	{
		$crc ^= $byte;
		$crc = ($crc >> 1) ^ ($crc & 1 ? 0x82F63B78 : 0) for 1 .. 8;
	}
	return $crc ^ 0xFFFFFFFF;
}

# The call that replays these messages as a stored change: see docs/protocol.md.
# Each length here fits in one byte.
sub replay
{
	my $messages = join '', @_;
	my $frame = pack 'C C/a', 0, $messages;
	my $stored = @_ ? pack('C/a', $frame . pack('N', crc32c($frame))) : '';

	return sprintf q{SELECT resolution FROM repcoord.subscription s,
		repcoord.replay_change(s.id, %d, '\x%s', gen_random_uuid(), now(), 'apply_remote')},
	  $source->rows(q{SELECT 't'::regclass::oid}), unpack('H*', $stored);
}

my $hello = "H\1\4UTF8";
my $table = "R\1\6public\1t\0\1\0\2" . "\2id\x17\1\1" . "\1n\xa4\x0d\1\0";

$target->refuses(replay(), [qr/incomplete/], 'no bytes are not a truncate');
$target->refuses(replay($hello, $table), [qr/incomplete/], 'nor is a change that is cut off');

# From (1, 0) to (2, unchanged).
$target->accepts(
	replay($hello, $table, "U\1\1", "\1\2\2\0\x80", "\0\0\4\2"),
	'an update may leave a counter column out');
$target->returns('TABLE t', '2|0', 'which then stays as it is');

my $write = q{SELECT repcoord.write_for_source(%s, gen_random_uuid(), 'SELECT', '') IS NULL};

$target->returns(sprintf($write, q{'t'}), 't', 'a statement may return no column');
$target->refuses(sprintf($write, q{'1'}), [qr/does not exist/], 'a write needs a table that exists');
$target->refuses(sprintf($write, "'$_'"), [qr/is not a table/], "and $_ is none") for qw(v t_pkey);

for (
	[ q{1, '{sets,main}'}, qr/does not exist/, 'an OID of nothing' ],
	[ q{'v'::regclass, '{sets,main}'}, qr/is not a table/, 'a view' ],
	[ q{'t_pkey'::regclass, '{sets,main}'}, qr/t_pkey/, 'an index' ],
	[ q{'t'::regclass, '{sets,NULL}'}, qr/null/i, 'a null option' ],
	[ q{'t'::regclass, '{sets,main,range}'}, qr/has no value/, 'half an option' ],
	[ q{'t'::regclass, '{sets,main,range,2/2}'}, qr/invalid value/, 'a range past the last' ])
{
	my ($arguments, $error, $what) = @$_;

	$source->refuses("SELECT repcoord.read_table($arguments)", [$error], "a copy refuses $what");
}

$target->refuses(
	sprintf(q{SELECT repcoord.reserve_slot(%s, 'source', 'a''b')}, literal($source->dsn)),
	[qr/invalid character/], "a slot's name is checked");

done_testing();
