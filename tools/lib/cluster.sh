# Throwaway clusters in the workspace, run by the programs first in PATH.

# PostgreSQL refuses to run as root.  Unlike postgres, nobody has no rights over
# the system's cluster.
server_user() {
	if ((EUID == 0)); then echo nobody; else id -un; fi
}

as_server() {
	local switch_user=()

	((EUID != 0)) || switch_user=(setpriv --reuid="$(server_user)" --regid="$(id -g "$(server_user)")" --clear-groups)
	env -C "$STRIDE_SCRATCH" HOME="$STRIDE_SCRATCH" TMPDIR="$STRIDE_SCRATCH" "${switch_user[@]}" "$@"
}

# PGSERVICE, PGHOSTADDR and the like could send a client to some other server.
forget_connection_settings() {
	local name

	for name in "${!PG@}"; do
		[[ $name == PG_* || $name == PGCTLTIMEOUT ]] || unset "$name"
	done
	export PSQLRC=/dev/null
}

free_port() {
	perl -MIO::Socket::INET -e 'print IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 1)->sockport'
}

# start_cluster [name=value]...
# Starts a new cluster, and points clients at it.  STRIDE_PRELOAD=1 has it preload pg_stride.
start_cluster() {
	local setting value

	forget_connection_settings
	PGHOST=$(as_server mktemp -d "$STRIDE_SCRATCH/cluster.XXX")
	PGPORT=$(free_port)
	export PGHOST PGPORT PGUSER=postgres PGDATABASE=postgres PGDATA=$PGHOST/data
	export STRIDE_SERVER_LOG=$PGHOST/server.log

	quietly as_server initdb --username=postgres --auth=trust --encoding=UTF8 --locale=C --no-sync
	for setting in listen_addresses= "unix_socket_directories=$PGHOST" "port=$PGPORT" \
		timezone=UTC "shared_preload_libraries=${STRIDE_PRELOAD:+pg_stride}" "$@"; do
		value=${setting#*=}
		value=${value//\\/\\\\}
		echo "${setting%%=*} = '${value//\'/\'\'}'"
	done >>"$PGDATA/postgresql.conf"
	start_server
}

start_server() {
	as_server pg_ctl start --silent --log="$STRIDE_SERVER_LOG" || {
		cat "$STRIDE_SERVER_LOG" >&2
		die "could not start the server"
	}
}

stop_server() {
	as_server pg_ctl stop --silent --mode=fast
}

# Also finds the nodes that an interrupted TAP test left behind.
stop_clusters() {
	local data_directory

	while read -r data_directory; do
		as_server pg_ctl stop --silent --mode=immediate --pgdata="$data_directory" 2>/dev/null || true
	done < <(find "$workspace" -name postmaster.pid -printf '%h\n')
}
