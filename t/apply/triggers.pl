# Replica triggers fire as in core, and user code runs as the table's owner,
# never as the superuser who owns the subscription.

use strict;
use warnings FATAL => 'all';

use RepcoordTest qw(start_server new_node);
use Test::More;

my $server = start_server('triggers');
my $source = new_node($server, 'source');
my $target = new_node($server, 'target');

# Two owners, so that one transaction has to change roles.
my @owners = qw(ann bob);

$target->sql(
	q{CREATE TABLE fired (tbl name, trg name, op text, id int, who name);
	GRANT INSERT ON fired TO PUBLIC;

	CREATE FUNCTION record() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		INSERT INTO public.fired
		VALUES (TG_TABLE_NAME, TG_NAME, TG_OP, coalesce(NEW.id, OLD.id), current_user);
		RETURN coalesce(NEW, OLD);
	END$$;

	CREATE FUNCTION is_run_by(who name) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
	BEGIN
		IF current_user <> who THEN
			RAISE 'run by %, not by %', current_user, who;
		END IF;
		RETURN true;
	END$$}
);

for my $owner (@owners)
{
	my $table = "${owner}s";
	my $row_changes = "INSERT OR UPDATE OR DELETE ON $table";
	my $record = 'EXECUTE FUNCTION record()';

	$source->sql(
		qq{CREATE TABLE $table (id int PRIMARY KEY, v text);
		INSERT INTO $table VALUES (1, 'copied');
		SELECT repcoord.publish('main', '$table')}
	);

	# The CHECK and the index fail the stream if they run as anyone else.
	$target->sql(
		qq{CREATE ROLE $owner;
		CREATE TABLE $table (id int PRIMARY KEY, v text, made_by name DEFAULT current_user,
			CHECK (is_run_by(CASE WHEN id > 0 THEN name '$owner' END)));
		ALTER TABLE $table OWNER TO $owner;
		CREATE INDEX ON $table (is_run_by(CASE WHEN id > 0 THEN name '$owner' END));

		CREATE TRIGGER ordinary AFTER $row_changes FOR EACH ROW $record;
		CREATE TRIGGER always_before BEFORE $row_changes FOR EACH ROW $record;
		CREATE TRIGGER replica_after AFTER $row_changes FOR EACH ROW $record;
		CREATE CONSTRAINT TRIGGER deferred AFTER $row_changes
			INITIALLY DEFERRED FOR EACH ROW $record;
		CREATE TRIGGER truncated AFTER TRUNCATE ON $table $record;
		ALTER TABLE $table ENABLE ALWAYS TRIGGER always_before,
			ENABLE REPLICA TRIGGER replica_after, ENABLE ALWAYS TRIGGER deferred,
			ENABLE REPLICA TRIGGER truncated}
	);
}

# Checks, and then forgets, what has fired on each table.
sub has_fired
{
	my ($op, $triggers, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$target->sync;
	return $target->returns(
		q{WITH forgotten AS (DELETE FROM fired RETURNING *)
		SELECT tbl, op, who, string_agg(trg, ' ' ORDER BY trg)
		FROM forgotten GROUP BY 1, 2, 3 ORDER BY 1, 2, 3},
		join(', ', map { "${_}s|$op|$_|$triggers" } @owners),
		$name
	);
}

sub in_both_tables
{
	my ($sql) = @_;
	return $source->sql(join ';', 'BEGIN', (map { sprintf $sql, "${_}s" } @owners),
		'COMMIT');
}

my $row_triggers = 'always_before deferred replica_after';

$target->subscribe($source, 'main');
has_fired('INSERT', $row_triggers, 'a copy fires replica triggers, as the owner');
in_both_tables(q{INSERT INTO %s VALUES (2, 'streamed')});
has_fired('INSERT', $row_triggers, 'so does a streamed insert');
$target->returns(
	'SELECT made_by FROM anns UNION ALL SELECT made_by FROM bobs',
	'ann, ann, bob, bob',
	'defaults are computed as the owner'
);
in_both_tables(q{UPDATE %s SET id = 3 WHERE id = 2});
has_fired('UPDATE', $row_triggers, 'an update fires them');
in_both_tables('DELETE FROM %s WHERE id = 1');
has_fired('DELETE', $row_triggers, 'a delete fires them');
in_both_tables('TRUNCATE %s');
has_fired('TRUNCATE', 'truncated', 'a truncate fires its own');

# What triggers may do, and see, although rows are applied in batches
$source->sql(
	q{CREATE TABLE edited (id int PRIMARY KEY, v text);
	INSERT INTO edited VALUES (1, 'keep'), (2, 'skip'), (3, 'keep');
	CREATE TABLE heads (id int PRIMARY KEY);
	CREATE TABLE lines (id int PRIMARY KEY);
	SELECT repcoord.publish('more', t) FROM unnest('{edited,heads,lines}'::regclass[]) t}
);
$target->sql(
	q{CREATE TABLE edited (id int PRIMARY KEY, v text, earlier bigint);
	CREATE FUNCTION edit() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		IF NEW.v = 'skip' THEN
			RETURN NULL;
		END IF;
		NEW.v := upper(NEW.v);
		NEW.earlier := (SELECT count(*) FROM public.edited);
		RETURN NEW;
	END$$;
	CREATE TRIGGER edit BEFORE INSERT ON edited FOR EACH ROW EXECUTE FUNCTION edit();
	ALTER TABLE edited ENABLE REPLICA TRIGGER edit;

	CREATE TABLE heads (id int PRIMARY KEY);
	CREATE TABLE lines (id int PRIMARY KEY);
	CREATE FUNCTION need_line() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		IF NOT EXISTS (SELECT FROM public.lines WHERE id = NEW.id) THEN
			RAISE 'head % has no line', NEW.id;
		END IF;
		RETURN NULL;
	END$$;
	CREATE CONSTRAINT TRIGGER need_line AFTER INSERT ON heads
		INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION need_line();
	ALTER TABLE heads ENABLE REPLICA TRIGGER need_line}
);
$target->subscribe($source, 'more')->sync;
$source->sql(
	q{INSERT INTO edited VALUES (4, 'keep'), (5, 'skip'), (6, 'keep');
	BEGIN; INSERT INTO heads VALUES (1); INSERT INTO lines VALUES (1); COMMIT}
);
$target->sync;
$target->returns(
	'SELECT * FROM edited ORDER BY id',
	'1|KEEP|0, 3|KEEP|1, 4|KEEP|2, 6|KEEP|3',
	'a BEFORE trigger can change or skip a row, and sees the rows before it'
);
$target->same_rows($source, 'heads',
	'a deferred trigger waits for the end of the transaction');

$source->sql('INSERT INTO heads VALUES (2)');
$target->eventually_returns(q{SELECT error ~ 'head 2 has no line' FROM repcoord.conflicts WHERE resolution = 'parked'},
	't', "a deferred trigger's error parks its row");
$target->sql(
	q{INSERT INTO lines VALUES (2);
	SELECT repcoord.resolve_conflict(id, 'retry') FROM repcoord.conflicts WHERE resolution = 'parked'}
);
$target->same_rows($source, 'heads', 'and the transaction is not lost');

done_testing();
