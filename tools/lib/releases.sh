# shellcheck shell=bash
# Builds the releases that t/data/releases lists, for t/ops/release.pl.

declare sandbox

# release_source COMMIT: prints the folder of that commit's files, in which its builds are kept too.
release_source() {
	local commit=$1 dir=$cache/release-$1

	(
		flock 9
		[[ ! -d $dir ]] || exit 0
		rm -rf "$dir.part"
		mkdir "$dir.part"
		git -C "$root" archive "$commit" | tar -x -C "$dir.part" && mv "$dir.part" "$dir"
	) 9>"$dir.lock" || die "could not unpack commit $commit"
	echo "$dir"
}

listed_releases() {
	grep -v '^#' "$root/t/data/releases"
}

# An archive has no history, and a shallow clone too little.
has_releases() {
	local commit

	[[ -e $root/.git ]] || return 1
	have git || need_packages git
	while read -r _ commit; do
		git -C "$root" cat-file -e "$commit^{commit}" || return 1
	done < <(listed_releases)
}

# prepare_releases PG_CONFIG: prints a folder that holds
#
#	releases/NAME/	the files that each release installs
#	hub, w1, ...	a copy of the server for each node, into which the test installs them
prepare_releases() {
	local pg_config=$1 dir=$sandbox/update name commit source bin

	while read -r name commit; do
		source=$(release_source "$commit")
		# A later compiler may warn of what a release cannot mend.
		root=$source WERROR='' build "$pg_config" install DESTDIR="$dir/staged/$name"
		mkdir -p "$dir/releases/$name"
		find "$dir/staged/$name" -type f -exec mv -t "$dir/releases/$name" {} +
	done < <(listed_releases)

	for name in hub w1 w2 trino clickhouse; do
		bin=$(copy_server "$pg_config" "$sandbox/$name")
		[[ -z ${SANITIZE:-} ]] || sanitize_server "$bin"
		let_tests_install "$bin"
		ln -s "${bin%/*}" "$dir/$name"
	done
	echo "$dir"
}
