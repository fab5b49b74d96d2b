# A client that outlives its server's restarts, for t/lib/RepcoordLedger.pm.
#
# Arguments: a DSN, the ledger, the first token, and a statement that uses :token and returns a
# number.  It repeats the statement until its input ends, and adds a line to the ledger each time:
#
#	TOKEN acknowledged NUMBER
#	TOKEN failed MESSAGE

use strict;
use warnings FATAL => 'all';

use IO::Select;
use IPC::Open3;

my ($dsn, $ledger, $token, $statement) = @ARGV;
my $input = IO::Select->new(\*STDIN);

local $SIG{PIPE} = 'IGNORE';

# Pauses, unless the input has ended.
sub goes_on
{
	return !$input->can_read(0.04);
}

sub record
{
	my ($line) = @_;

	open my $file, '>>', $ledger or die "$ledger: $!";
	print {$file} "$line\n";
	close $file or die "$ledger: $!";
	return;
}

# Returns when the connection ends, or cannot be made.
sub write_through
{
	my ($to, $from) = @_;

	print {$to} "SET client_min_messages = error; SELECT 'connected';\n";
	return if (<$from> // '') ne "connected\n";

	while (goes_on())
	{
		print {$to} $statement =~ s/:token\b/$token/gr, ";\n";

		my $answer = <$from> // '';
		if ($answer !~ /^\d+$/)
		{
			close $to;
			record($token++ . ' failed ' . join('', $answer, <$from>) =~ s/\s+/ /gr);
			return;
		}
		chomp $answer;
		record($token++ . " acknowledged $answer");
	}
	return;
}

while (goes_on())
{
	my $pid = open3(my $to, my $from, undef, qw(psql -XAtq -v ON_ERROR_STOP=1 -d), $dsn);

	write_through($to, $from);
	close $to;
	waitpid $pid, 0;
}
