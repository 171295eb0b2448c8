# usage: awk -f assemble.awk options.txt PART.sql...
#
# Joins the parts of the extension's script, and writes out each @options SET@.

FNR == NR {
	if ($1 !~ /^#/)
		for (i = 3; i <= NF; i++)
			options[$i] = options[$i] (options[$i] == "" ? "" : ",\n\t") $1 " " $2 " DEFAULT NULL"
	next
}

match($0, /@options [a-z_]+@/) {
	set = substr($0, RSTART + length("@options "), RLENGTH - length("@options @"))
	if (!(set in options)) {
		print FILENAME ":" FNR ": no option belongs to the set \"" set "\"" > "/dev/stderr"
		exit 1
	}
	$0 = substr($0, 1, RSTART - 1) options[set] substr($0, RSTART + RLENGTH)
}

{ print }
