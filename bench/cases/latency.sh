# shellcheck shell=bash disable=SC2034,SC2154 # bench/run gives and takes the variables
# Milliseconds from a commit on the source to the one that makes its row visible on the target.

# Most of the time is the source's flush, which has slow spells.  So the turns are many and short.
case_runs=9
case_rows=$(scaled 1000)
case_title="Commit to visible, for $case_rows transactions at 200 a second"
case_kind=live
case_schema=$event_table
case_checksum=$event_checksum

# A replicated commit carries the source's time, and not its own. So a session on the target
# watches for each row; both servers share a clock.
case_measure() {
	local seen=$work/seen.csv watcher

	sql_in target "$2" "CREATE TEMP TABLE seen (id bigint, at timestamptz);
		DO \$\$ BEGIN
			SET enable_seqscan = off;
			FOR n IN 1..$case_rows LOOP
				WHILE NOT EXISTS (SELECT FROM events WHERE id = n) LOOP END LOOP;
				INSERT INTO seen VALUES (n, clock_timestamp());
			END LOOP;
		END \$\$;
		COPY seen TO '$seen'" &
	watcher=$!
	echo "$(insert_events :n :n); \\set n :n + 1" | sed 's/; /;\n/' >"$sandbox/latency.sql"
	"$bin/pgbench" -n -M prepared -D n=1 -R 200 -t "$case_rows" -f "$sandbox/latency.sql" "$(dsn source)" >/dev/null
	wait $watcher

	# shellcheck disable=SC2046 # names and values
	record "$1" $(sql source "CREATE TEMP TABLE seen (id bigint, at timestamptz); COPY seen FROM '$seen';
		SELECT format('p50_ms %s p99_ms %s', round(p[1]::numeric, 3), round(p[2]::numeric, 3)) FROM (
			SELECT percentile_cont('{0.5,0.99}'::float8[]) WITHIN GROUP (
				ORDER BY 1000 * extract(epoch FROM at - pg_xact_commit_timestamp(e.xmin)))
			FROM events e JOIN seen USING (id)) percentiles (p)")
}
