# Random writes on every node of a fleet, beside purges, new and returning workers, changed
# rules and partitions, tenants' moves, gaps, pauses and kills.  After each round, every node must
# equal an independent model, or the difference must be parked.
#
#   REPCOORD_SEEDS     Seeds and ranges, such as "7" or "1..200,314".  A seed fixes the steps,
#                      though not how they interleave with the streams.
#   REPCOORD_WITHOUT   A regular expression for the steps to leave out, by "name table", such as
#                      "gap|leave" or "counts".  RepcoordModelSteps lists them.
#   REPCOORD_SHRINK    Drops steps from a failing seed while it still fails, in up to that many runs.
#
# A failure prints its steps as a script for psql.

use strict;
use warnings FATAL => 'all';

use RepcoordModelFleet;
use RepcoordModelSteps qw(choose_steps run_steps);
use Test::More;

my @seeds = map {
	/^(\d+)(?:\.\.(\d+))?$/
	  ? ($1 .. $2 // $1)
	  : die "REPCOORD_SEEDS takes numbers and ranges such as 1..200, not \"$_\""
} split /[ ,]+/, $ENV{REPCOORD_SEEDS} || '1..4';

my $fleet;

# Returns the fault and its script, if there is one.  A fleet that has failed is not used again.
sub failure
{
	my (@steps) = @_;

	$fleet //= RepcoordModelFleet->new;
	return if eval { diag "parked, and so not compared, $_" for run_steps($fleet, @steps); 1 };

	my $report = $@ . $fleet->script;
	$fleet->stop;
	undef $fleet;
	return $report;
}

# Tries to do without ever shorter stretches of the steps.
sub shrink
{
	my ($report, $runs, @steps) = @_;

	for (my $length = int(@steps / 2); $length > 0; $length = int($length / 2))
	{
		for (my $end = @steps; $end > 0 && $runs-- > 0; $end -= $length)
		{
			my @fewer = @steps[ 0 .. $end - $length - 1, $end .. $#steps ];
			my $smaller = failure(@fewer) or next;

			($report, @steps) = ($smaller, @fewer);
		}
	}
	return $report;
}

for my $seed (@seeds)
{
	my @steps = choose_steps($seed, $ENV{REPCOORD_WITHOUT});
	my $report = failure(@steps);

	ok(!$report, "seed $seed: every node equals the model")
	  or diag shrink($report, $ENV{REPCOORD_SHRINK} || 0, @steps);
}

done_testing();
