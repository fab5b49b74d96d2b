# shellcheck shell=bash
# The first line of every tool: strict mode, the checkout, the cache, and the
# other files of this folder.

set -euo pipefail
shopt -s inherit_errexit nullglob

# Under root, the servers run as another user, who must read what we write.
umask 022

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

# A calling make's variables must not steer our builds, and libpq's must not
# lead a client to somebody's real server.
unset MAKEFLAGS MFLAGS MAKELEVEL DESTDIR
for variable in "${!PG@}"; do
	[[ $variable != PG[A-Z]* ]] || unset "$variable"
done

# Nor must Amazon's lead a mirror to somebody's real bucket.
for variable in "${!AWS_@}"; do
	unset "$variable"
done
export AWS_EC2_METADATA_DISABLED=true

note() {
	echo "-- $*" >&2
}

die() {
	echo "error: $*" >&2
	exit 1
}

have() {
	command -v "$1" >/dev/null
}

release_version() {
	sed -n '/^  "version"/s/.*"\([0-9.]*\)".*/\1/p' "$root/META.json"
}

# Not under $HOME, which the servers' user may be unable to enter.  We run
# programs from here, so a folder that someone else planted will not do.
cache=${REPCOORD_CACHE:-/var/tmp/repcoord-$EUID}
mkdir -p "$cache"
[[ -O $cache && ! -L $cache ]] ||
	die "$cache is not your own folder; set REPCOORD_CACHE to one that is"
cache=$(cd "$cache" && pwd)

source "$root/tools/lib/packages.sh"
source "$root/tools/lib/servers.sh"
source "$root/tools/lib/checks.sh"
source "$root/tools/lib/sandbox.sh"
source "$root/tools/lib/clusters.sh"
