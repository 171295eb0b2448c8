# A private copy of a PostgreSQL installation, in a temporary directory.
#
# PostgreSQL's programs find lib and share relative to their own real path.  So
# copies of the programs, beside links to everything else, make an installation
# that takes extensions without touching the original, on any version.

# Sets $workspace, which is removed on exit with every server that runs in it.
create_workspace() {
	# /tmp is often in memory, where fsync would mean nothing.
	workspace=$(mktemp -d "${TMPDIR:-/var/tmp}/pg_stride.XXXXXX")
	trap remove_workspace EXIT
	trap 'exit 130' INT
	trap 'exit 143' TERM HUP
	chmod 755 "$workspace"

	# The clusters trust whoever reaches their sockets, so these stay private.
	export STRIDE_SCRATCH=$workspace/scratch
	install -d -m 700 -o "$(server_user)" "$STRIDE_SCRATCH"
}

remove_workspace() {
	stop_clusters
	rm -rf "$workspace"
}

# Links the entries of a directory into its private twin, which keeps those it
# has.  An installed pg_stride is left out: it could hide a missing file.
link_entries() {
	local entry links=()

	mkdir -p "$private_root$1"
	for entry in "$1"/*; do
		[[ ${entry##*/} == pg_stride* || -e $private_root$entry ]] || links+=("$entry")
	done
	((${#links[@]} == 0)) || ln -s -t "$private_root$1" "${links[@]}"
}

# conda's programs cannot locate themselves.  Their directories are compiled in
# with padding, for conda to overwrite when it installs them; do so once more.
# redirect_programs DIRECTORY PROGRAM...
redirect_programs() {
	OLD=$1 ROOT=$private_root perl -0777 -pi -e '
		my $padding = length $ENV{ROOT};
		s/(?<=\0)\Q$ENV{OLD}\E\0{$padding}(?=\0)/$ENV{ROOT}$ENV{OLD}/g' "${@:2}"
}

# Sets $private_root, the DESTDIR to install into, and puts its programs in PATH.
copy_installation() {
	local bindir sharedir pkglibdir

	{ read -r bindir && read -r sharedir && read -r pkglibdir; } < <("$pg_config" --bindir --sharedir --pkglibdir)
	private_root=$workspace/root

	mkdir -p "$private_root$bindir" "$private_root$pkglibdir/bitcode"
	cp "$bindir"/{postgres,initdb,pg_ctl,pg_config,pg_upgrade} "$private_root$bindir"
	if [[ $("$private_root$bindir/pg_config" --pkglibdir) == "$pkglibdir" ]]; then
		redirect_programs "$sharedir" "$private_root$bindir"/*
		redirect_programs "$pkglibdir" "$private_root$bindir"/*
	fi
	[[ $("$private_root$bindir/pg_config" --pkglibdir) != "$pkglibdir" ]] ||
		die "could not relocate the server in \"$bindir\""

	link_entries "$bindir"
	link_entries "$sharedir/extension"
	link_entries "$sharedir"
	link_entries "$pkglibdir"

	export PATH=$private_root$bindir:$PATH
	[[ -z ${SANITIZE:-} ]] || watch_server "$private_root$bindir"
}

# Replaces the server by a script that starts it under valgrind or with the
# sanitizers' runtime.  Their reports go to $STRIDE_SCRATCH/sanitizer.PID.
watch_server() {
	local server=$1/postgres pg_ctl=$1/pg_ctl report=$STRIDE_SCRATCH/sanitizer launcher

	case $SANITIZE in
	valgrind)
		require_packages valgrind
		launcher="valgrind --quiet --leak-check=no --log-file=$report.%p"
		;;
	*address*)
		# If the runtime first starts inside p11-kit's constructor, as it would in
		# Debian's server, setlocale later hangs.  This library starts it before.
		cc -shared -fsanitize=address -Wl,-z,initfirst -o "$workspace/start_asan.so" -x c - <<<'int start_asan;'
		launcher="env LD_PRELOAD=$(cc -print-file-name=libasan.so):$workspace/start_asan.so"
		;;
	*) launcher='env' ;;
	esac

	# PostgreSQL leaves its memory to exit(), so leak reports would be noise.
	export ASAN_OPTIONS=log_path=$report:detect_leaks=0:detect_stack_use_after_return=0
	export UBSAN_OPTIONS=log_path=$report:print_stacktrace=1

	# initdb's runs of the server load nothing of ours.
	mv "$server" "$server.real"
	cat >"$server" <<-SCRIPT
		#!/bin/sh
		case \$1 in --boot | --single | --check | -V) exec $server.real "\$@" ;; esac
		exec $launcher $server.real "\$@"
	SCRIPT

	# Left to itself, "pg_ctl restart" would run the real server directly.
	mv "$pg_ctl" "$pg_ctl.real"
	cat >"$pg_ctl" <<-SCRIPT
		#!/bin/sh
		case \$1 in -V | --version) exec $pg_ctl.real -V ;; esac
		exec $pg_ctl.real -p $server "\$@"
	SCRIPT
	chmod +x "$server" "$pg_ctl"
}

# Fails on a sanitizer's report or a failed assertion, which a test that crashes
# the server on purpose would otherwise ride out.
check_server_reports() {
	local report clean=true

	# Beside the address sanitizer, GCC's UBSan ignores log_path.
	! grep -rhE -A 12 --include='*.log' '^TRAP: |:[0-9]+: runtime error: ' "$STRIDE_SCRATCH" >&2 || clean=false
	for report in "$STRIDE_SCRATCH"/sanitizer.*; do
		[[ -s $report ]] || continue
		cat "$report" >&2
		clean=false
	done
	$clean
}

# Builds this checkout and installs it into a new private installation.
install_checkout() {
	prepare_build
	copy_installation
	say "building for $("$pg_config" --version) in ${build#"$checkout"/}"
	build_make install DESTDIR="$private_root" >&2
}
