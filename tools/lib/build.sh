# Building pg_stride outside the source tree.  PGXS adds $COPT to the compiler's flags.

warnings_as_errors() {
	export COPT="-Werror -Wextra -Wno-unused-parameter -Wno-sign-compare -Wno-missing-field-initializers -Wno-clobbered -Wshadow=compatible-local ${COPT:-}"
}

# Sets $build: one directory for each server and set of flags.
prepare_build() {
	local digest

	case ${SANITIZE:-} in
	'' | valgrind) ;;
	*) export COPT="${COPT:-} -g -fno-omit-frame-pointer -fsanitize=$SANITIZE -fno-sanitize-recover=all" ;;
	esac

	digest=$({ "$pg_config" && echo "${COPT:-}"; } | sha256sum)
	build=$checkout/build/pg$major-${digest:0:6}
	mkdir -p "$build"
}

# Runs make for the chosen server.  Bitcode only serves JIT inlining, and
# doubles the time of a build.
server_make() {
	make -s -j "$(nproc)" PG_CONFIG="$pg_config" with_llvm=no "$@"
}

# Makes the given goals of this checkout in $build, one caller at a time.
build_make() {
	{
		flock 9
		server_make -C "$build" -f ../../Makefile "$@"
	} 9>"$build/lock"
}
