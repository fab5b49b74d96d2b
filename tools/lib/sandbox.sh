# shellcheck shell=bash
# Each run has a sandbox, so that it needs no privileges and disturbs neither
# the system's servers nor another run, even one from the same checkout:
#
#	$sandbox/server-N/	a copy of a server's tree, with the extension installed
#	$sandbox/work/		data, sockets and logs; only the servers' user may enter

# as_server_user COMMAND...: PostgreSQL refuses to run as root.
as_server_user() {
	local drop=()

	((EUID != 0)) || drop=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
	(cd "$work" && exec "${drop[@]}" env -u LC_ALL LANG=C.UTF-8 HOME="$work" TMPDIR="$work" "$@")
}

give_to_server_user() {
	((EUID != 0)) || chown -R nobody: "$@"
}

# open_sandbox NAME: sets $sandbox and $work.  At exit the sandbox is removed,
# unless $keep_sandbox is set; its logs are saved first if the run failed.
open_sandbox() {
	sandbox=$(mktemp -d "$cache/$1.XXXXXX")
	work=$sandbox/work
	keep_sandbox=
	trap 'close_sandbox $?' EXIT
	trap 'exit 130' INT
	trap 'exit 143' TERM HUP

	chmod 755 "$sandbox"
	mkdir -m 700 "$work"
	give_to_server_user "$work"
	(as_server_user test -w "$work") ||
		die "the user nobody cannot enter $cache; set REPCOORD_CACHE to a folder that it can"
}

close_sandbox() {
	(($1 == 0)) || save_logs
	[[ -n $keep_sandbox ]] || remove_sandbox "$sandbox"
}

# remove_sandbox DIR: stops whatever still runs there first.
remove_sandbox() {
	local dir=$1 pidfile pid

	while read -r pidfile; do
		pid=$(head -1 "$pidfile" 2>/dev/null) || continue
		# A killed server leaves its file behind, and its pid may be reused.
		[[ /proc/$pid/cwd -ef ${pidfile%/*} ]] || continue
		kill -QUIT "$pid" || continue
		timeout 30 tail -s 0.05 --pid="$pid" -f /dev/null || true
	done < <(find "$dir/work" -name postmaster.pid 2>/dev/null)
	rm -rf "$dir"
}

save_logs() {
	local saved=$root/build/logs/${sandbox##*/} logs

	mapfile -t logs < <(cd "$work" && find . -type f \( -name '*.log' -o -name 'regress_log_*' \
		-o -name regression.diffs -o -path '*/results/*' \))
	((${#logs[@]} > 0)) || return 0
	mkdir -p "$saved"
	(cd "$work" && cp --parents "${logs[@]}" "$saved")
	ln -sfn "${saved##*/}" "$root/build/logs/latest"
	note "the logs are in $saved"
}

# copy_server PG_CONFIG TREE: copies that server, less any repcoord, and prints
# the copy's bin folder.  PostgreSQL finds its files relative to its executable,
# so a copy with the same layout is a whole server.
copy_server() {
	local pg_config=$1 tree=$2 part dir bin

	for part in bindir pkglibdir sharedir; do
		dir=$("$pg_config" --$part)
		mkdir -p "$tree${dir%/*}"
		cp -al "$dir/." "$tree$dir" 2>/dev/null || { rm -rf "${tree:?}$dir" && cp -RP "$dir/." "$tree$dir"; }
	done
	# The copy may be hard links: never write through one to the original.
	find "$tree" \( -name repcoord.so -o -name repcoord.control -o -name 'repcoord--*' \) -delete

	bin=$tree$("$pg_config" --bindir)
	lives_in "$bin" "$tree" || repoint_conda_server "$bin" "$tree"
	lives_in "$bin" "$tree" || die "the server of $pg_config does not work from a copy;" \
		'"make install" and "make installcheck" need none'
	echo "$bin"
}

# private_server PG_CONFIG: builds the extension, installs it into a copy of
# that server, and prints the copy's bin folder.
private_server() {
	local pg_config=$1 tree bin

	tree=$(mktemp -d "$sandbox/server-$(major_of "$pg_config").XXX")
	chmod 755 "$tree"
	bin=$(copy_server "$pg_config" "$tree")
	build "$pg_config" install DESTDIR="$tree"
	[[ -z ${SANITIZE:-} ]] || sanitize_server "$bin"
	echo "$bin"
}

# let_tests_install BINDIR: the servers' user may then add and replace extensions in that
# copy.  The files in these folders may be hard links, and stay root's.
let_tests_install() {
	((EUID != 0)) || chown nobody "$("$1/pg_config" --pkglibdir)" "$("$1/pg_config" --sharedir)/extension"
}

lives_in() {
	[[ $("$1/pg_config" --pkglibdir) == "$2"/* && $("$1/pg_config" --sharedir) == "$2"/* ]]
}

# conda writes its prefix into binaries at install time, over a long
# placeholder, and that defeats the server's relative search.  Do as conda
# does: write the copy's paths into the same NUL-padded room.  "perl -i" makes
# new files, so the originals are safe.
repoint_conda_server() {
	local bin=$1

	TREE=$2 LIB=$("$bin/pg_config" --pkglibdir) SHARE=$("$bin/pg_config" --sharedir) \
		perl -0777 -i -pe 'my $room = length $ENV{TREE};
			s/(\Q$ENV{LIB}\E|\Q$ENV{SHARE}\E)\0{$room}(?=\0)/$ENV{TREE}$1/g' \
		"$bin/postgres" "$bin/pg_config"
}
