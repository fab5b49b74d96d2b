# A sender that is behind delivers the same, whether or not it decodes in bursts.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node);
use Test::More;

my $server = start_server('bursts', conf => "logical_decoding_work_mem = '256kB'");
my ($source, $target) = map { new_node($server, $_) } qw(source target);

# Without a key, a row that came twice would show.
$source->sql(
	q{CREATE TABLE keyed (id serial PRIMARY KEY, v text);
	CREATE TABLE keyless (n int);
	CREATE TABLE unsent (n int PRIMARY KEY);
	SELECT repcoord.publish('s', 'keyed'), repcoord.publish('s', 'keyless');
	ALTER DATABASE source SET log_min_messages = debug1}
);
$target->subscribe($source, 's')->sync;

for my $setting (qw(on off))
{
	$target->sql('SELECT repcoord.pause()');
	$source->wait_until('NOT active FROM pg_replication_slots');
	$source->sql("ALTER SYSTEM SET repcoord.decode_bursts = $setting; SELECT pg_reload_conf()");
	$source->wait_until("current_setting('repcoord.decode_bursts') = '$setting'");

	# Records of each kind that a burst can start or end with
	$source->sql(
		qq{DO \$\$ BEGIN FOR i IN 1..1000 LOOP INSERT INTO keyless VALUES (i); COMMIT; END LOOP; END \$\$;
		BEGIN;
		INSERT INTO keyed (v) SELECT md5(i::text) FROM generate_series(1, 10000) i;
		SAVEPOINT undone; INSERT INTO keyless SELECT generate_series(1, 5000); ROLLBACK TO undone;
		UPDATE keyed SET v = (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 500) i) WHERE id % 1000 = 0;
		COMMIT;
		BEGIN; DELETE FROM keyed; ROLLBACK;
		ALTER TABLE keyed ADD was_$setting int DEFAULT 7;
		TRUNCATE unsent; INSERT INTO unsent SELECT generate_series(1, 5000);
		DELETE FROM keyed WHERE id % 3 = 0;
		VACUUM keyed;
		INSERT INTO keyless VALUES (0)}
	);

	my $offset = -s $server->logfile;

	$target->sql('SELECT repcoord.resume()');
	$target->sync->same_rows($source, $_, "$setting: $_ is level") for qw(keyed keyless);
	is(!!$server->log_contains(qr/decoded \d+ records in bursts/, $offset), $setting eq 'on', "$setting: the sender has done as the setting says");
}

done_testing();
