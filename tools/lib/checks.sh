# shellcheck shell=bash
# Checks at run time: a server with assertions, the sanitizers, and their findings.

declare sandbox work

# asserting_server MAJOR: prints the pg_config of a build of Debian's source,
# which takes some minutes the first time.
asserting_server() {
	local major=$1 prefix=$cache/postgresql-$1-cassert

	if [[ ! -e $prefix/complete ]]; then
		have apt-get || die "CASSERT builds Debian's source; elsewhere, name a server of your own with PG_CONFIG"
		need_packages gcc make libc6-dev bison flex bzip2 pkg-config libicu-dev liblz4-dev libssl-dev \
			libxml2-dev libzstd-dev zlib1g-dev
		(
			flock 9
			[[ ! -e $prefix/complete ]] || exit 0
			note "building PostgreSQL $major with assertions in $prefix"
			rm -rf "$prefix"
			mkdir -p "$prefix/source"
			cd "$prefix/source" &&
				fetch_debian_source "postgresql-$major" &&
				build_asserting_server "$prefix" &&
				cd .. && rm -rf source && touch complete
		) 9>"$prefix.lock" >"$prefix.log" ||
			die "could not build PostgreSQL $major with assertions; see $prefix.log"
	fi
	echo "$prefix/bin/pg_config"
}

# regress_sql: prints the folder of PostgreSQL 15's regression SQL.
regress_sql() {
	local dir=$cache/regress-15

	if [[ ! -d $dir/sql ]]; then
		need_packages bzip2
		note "fetching PostgreSQL's regression SQL"
		rm -rf "$dir"
		mkdir -p "$dir/source"
		(cd "$dir/source" && fetch_debian_source postgresql-15 && mv src/test/regress/sql .. && rm -rf "$dir/source") >&2 ||
			die "could not fetch the source of Debian's postgresql-15"
	fi
	echo "$dir/sql"
}

# fetch_debian_source PACKAGE: unpacks its upstream archive here.  apt gets a
# list of sources of its own, so the system's needs no deb-src line.
fetch_debian_source() {
	local release
	local options=(-qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=/dev/null
		-o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o APT::Sandbox::User=root)

	release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
	mkdir -p lists/partial
	# shellcheck disable=SC2016 # apt expands these
	apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' "Release: $release" 'Origin: Debian' |
		sort -u >sources.list
	apt-get "${options[@]}" update &&
		apt-get "${options[@]}" source --download-only "$1" &&
		tar -xf "$1"_*.orig.tar.bz2 --strip-components=1
}

# build_asserting_server PREFIX
build_asserting_server() {
	mkdir -p "$1/include" &&
		cp -R "$root/tools/include/poison/valgrind" "$1/include" &&
		./configure --prefix="$1" --enable-cassert --without-readline --with-icu --with-libxml --with-lz4 \
			--with-ssl=openssl --with-zstd CFLAGS='-O1 -g1 -fno-omit-frame-pointer' \
			CPPFLAGS="-DUSE_VALGRIND -idirafter $1/include" 2>&1 &&
		make -s -j"$(nproc)" install-world-bin 2>&1
}

# asan_preload RUNTIME: prints a value for LD_PRELOAD.  ASan starts at the first
# malloc(), and deadlocks if that comes from the locale code, as it does in
# Debian's server.  So a library that is initialized before all others makes one.
asan_preload() {
	[[ -e $sandbox/first.so ]] ||
		gcc -xc -shared -fPIC -Wl,-z,initfirst -o "$sandbox/first.so" - <<-C
			#include <stdlib.h>
			__attribute__((constructor)) static void start(void) { free(malloc(1)); }
		C
	echo "$1:$sandbox/first.so"
}

# sanitize_server BINDIR: ASan's runtime must be a process's first library, so
# the server of a sandbox starts through a script that puts it there.  A server
# frees nothing at exit, and measures the depth of its real stack.
sanitize_server() {
	local bin=$1

	mv "$bin/postgres" "$bin/postgres.bin"
	cat >"$bin/postgres" <<-SCRIPT
		#!/bin/bash
		export LD_PRELOAD=$(asan_preload "$(gcc -print-file-name=libasan.so)")\${LD_PRELOAD:+:\$LD_PRELOAD}
		export ASAN_OPTIONS=detect_leaks=0:detect_stack_use_after_return=0:abort_on_error=1:quarantine_size_mb=16:malloc_context_size=8
		export UBSAN_OPTIONS=print_stacktrace=1:abort_on_error=1
		exec -a "\$0" "\$0.bin" "\$@"
	SCRIPT
	chmod 755 "$bin/postgres"
}

# A worker that crashes is restarted, so a test may pass in spite of it.  SIGABRT
# says nothing by itself, since a full disk ends in it too.
check_server_logs() {
	local findings=(-e '^TRAP: ' -e 'ERROR: AddressSanitizer' -e ': runtime error: '
		-e 'was terminated by signal (4|7|8|11):' -e '^(free|malloc|realloc)\(\): |^double free|^corrupted |stack smashing'
		-e 'WARNING: .*(write past chunk end|problem in alloc set| leak: |resource was not closed|snapshot 0x.* still active)')

	! grep -rE --include='*.log' --include='regress_log_*' --exclude=findings.log "${findings[@]}" "$work" >"$work/findings.log" || {
		note "the servers' logs show faults:"
		sed "s|^$work/||; 20q" "$work/findings.log" >&2
		return 1
	}
}
