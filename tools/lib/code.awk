# Prints the statements of a part of the install script that an update runs again: those that
# define routines, views and comments, and the calls that complete them.

statement == "" && /^(--|\\|$)/ { next }

{
	statement = statement $0 "\n"
	if (gsub(/\$\$/, "&") % 2 == 1)
		quoted = !quoted
}

!quoted && /;( +--.*)?$/ {
	if (statement ~ /^CREATE (FUNCTION|PROCEDURE|VIEW) /)
		printf "CREATE OR REPLACE%s", substr(statement, length("CREATE") + 1)
	else if (statement ~ /^(COMMENT ON|SELECT repcoord\.)/)
		printf "%s", statement
	statement = ""
}
