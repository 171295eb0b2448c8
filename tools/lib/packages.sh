# Choosing the server, and installing the Debian packages that a tool lacks.

# Other systems are left to bring the equivalents themselves.
is_debian() {
	command -v dpkg-query >/dev/null
}

require_packages() {
	local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)

	is_debian || return 0
	for package; do
		[[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
			missing+=("$package")
	done
	((${#missing[@]})) || return 0

	say "installing missing packages: ${missing[*]}"
	if ((EUID != 0)); then
		sudo true || die "could not use sudo; have root run: apt-get install ${missing[*]}"
		apt=(sudo "${apt[@]}")
	fi
	quietly "${apt[@]}" update
	quietly "${apt[@]}" install -y --no-install-recommends "${missing[@]}"
}

# The major version of PostgreSQL that this Debian release packages.
debian_major() {
	require_packages postgresql-common
	/usr/share/postgresql-common/supported-versions | tail -n 1
}

debian_pg_config() {
	local major=$1

	require_packages "postgresql-$major" "postgresql-server-dev-$major"
	echo "/usr/lib/postgresql/$major/bin/pg_config"
}

# Sets $pg_config and $major from PG_CONFIG, else from PATH, else from Debian.
choose_server() {
	local bindir

	require_packages gcc libc6-dev make perl zlib1g-dev libzstd-dev
	if ! bindir=$("${PG_CONFIG:-pg_config}" --bindir 2>/dev/null); then
		[[ ${PG_CONFIG:-pg_config} == pg_config ]] || die "could not run PG_CONFIG \"$PG_CONFIG\""
		is_debian || die "could not find pg_config; install PostgreSQL with its headers, or set PG_CONFIG"
		bindir=/usr/lib/postgresql/$(debian_major)/bin
	fi

	pg_config=$bindir/pg_config
	if [[ $bindir =~ ^/usr/lib/postgresql/([0-9]+)/bin$ ]]; then
		pg_config=$(debian_pg_config "${BASH_REMATCH[1]}")
	fi
	major=$("$pg_config" --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/')
}
