# What the tools that make and test releases share.

# The extension's version, which the packages' metadata has to repeat.
release_version() {
	local version

	version=$(sed -n "s/^default_version = '\(.*\)'/\1/p" "$checkout/pg_stride.control")
	perl -MJSON::PP -0777 -ne 'BEGIN { $version = shift } $meta = decode_json($_);
		exit grep { $_->{version} ne $version } $meta, $meta->{provides}{pg_stride}' "$version" "$checkout/META.json" ||
		die "META.json does not give version $version"
	[[ $(head -n 1 "$checkout/debian/changelog") == "pg-stride ($version-"* ]] ||
		die "debian/changelog does not start with version $version"
	echo "$version"
}

run_sql() {
	psql --quiet --no-align --tuples-only --set=ON_ERROR_STOP=1 "$@"
}
