# Sourced first by every tool.

set -euo pipefail
shopt -s nullglob inherit_errexit

tools=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
checkout=$(dirname "$tools")

# A calling make's variables and job server are not meant for the builds here.
unset MAKEFLAGS MFLAGS MAKELEVEL

# The server may run as another user, who must be able to read what we install.
umask 022

say() {
	echo "== $*" >&2
}

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

# Prints the comment at the top of the running tool.
usage() {
	sed -n '2,/^$/s/^# \?//p' "$0" >&2
	exit 2
}

# Runs a command, and shows its output only if it fails.
quietly() {
	local output

	output=$("$@" 2>&1) || {
		echo "$output" >&2
		die "failed: $*"
	}
}

source "$tools/lib/packages.sh"
source "$tools/lib/build.sh"
source "$tools/lib/installation.sh"
source "$tools/lib/cluster.sh"
source "$tools/lib/release.sh"
