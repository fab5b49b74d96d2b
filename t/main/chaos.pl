# A fleet with a standby and a mirror, under load, through rounds of faults.
# See docs/chaos.md.  REPCOORD_SEED picks the faults, and REPCOORD_FAULTS says how many.

use strict;
use warnings FATAL => 'all';

use List::Util qw(min);
use RepcoordChaos::Checker qw(check_fleet);
use RepcoordChaos::Faults;
use RepcoordChaos::Fleet;
use Test::More;

my $round_size = RepcoordChaos::Faults::round_size();
my $seed = $ENV{REPCOORD_SEED} // 1;
my $left = $ENV{REPCOORD_FAULTS} // $round_size;

BAIL_OUT('REPCOORD_SEED and REPCOORD_FAULTS take positive numbers') if grep { !/^[1-9]\d*$/ } $seed, $left;
note "seed $seed";

my $fleet = RepcoordChaos::Fleet->new($seed);
my $faults = RepcoordChaos::Faults->new($fleet, $seed);

$fleet->await_recovery;
while (1)
{
	$faults->deal(min($left, $round_size));
	$fleet->stop_load;
	check_fleet($fleet);

	$left -= $round_size;
	last if $left <= 0 || !Test::More->builder->is_passing;
	$fleet->start_load;
}

my %figures = $faults->dealt;
$figures{"events $_->{outcome}"}++ for $fleet->load->ledger;
$figures{'events on the hub'} = $fleet->hub->sql('SELECT count(*) FROM usage_events');
$figures{'lines on the hub'} = $fleet->hub->sql('SELECT count(*) FROM usage_lines');
$figures{'bookings on the hub'} = $fleet->hub->sql('SELECT count(*) FROM bookings');
$figures{'ID ranges used'} = $fleet->hub->sql(
	q{SELECT count(*) FROM repcoord.id_range r WHERE EXISTS (SELECT FROM usage_events WHERE id BETWEEN low AND high)});
note "total: $figures{$_} $_" for sort keys %figures;

done_testing();
