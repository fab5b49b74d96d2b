/*-------------------------------------------------------------------------
 *
 * options.c
 *	  Fuzzes the output plugin's options. Each line is "name=value", or a name alone.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "nodes/makefuncs.h"

#include "backend.h"
#include "publish/options.h"
#include "wire/message.h"

void
fuzz_input(const char *data, int length)
{
	List *given = NIL;
	RcOutputOptions options;

	for (char *line = strtok(pnstrdup(data, length), "\n"); line != NULL; line = strtok(NULL, "\n"))
	{
		char *value = strchr(line, '=');

		if (value != NULL)
			*value++ = '\0';
		given = lappend(given, makeDefElem(pstrdup(line), value ? (Node *) makeString(pstrdup(value)) : NULL, -1));
	}

	rc_output_options_parse(given, &options);
	if (options.sets == NIL || options.range < 0 || options.range >= options.ranges ||
		(!options.json && options.protocol < RC_PROTOCOL_VERSION) ||
		(options.streaming && options.json))
		elog(ERROR, "options were accepted that the plugin cannot work with");
}

void
fuzz_add_seeds(void)
{
	static const char *const seeds[] = {
		"sets=a,\"b \"\"c\"\nprotocol=2\ncompression=zstd\nstreaming\norigin=none",
		"sets=a\nnode_name=w\nnode_id=-1\nnode_uuid=00112233-4455-6677-8899-aabbccddeeff\nrange=1/4",
		"sets=a\npartitions=16384, 4294967295\ntables=1,\"2\"\nseen=-9223372036854775808",
		"sets=a\nformat=json\nstart_lsn=0/1\ninclude-transaction=off\ninclude-xids=1\ninclude-timestamp=t",
		"sets=a\nformat=native\ninclude-lsn=yes\ninclude-types=no\nnumeric-data-types-as-string=on",
		"sets=a\nformat-version=2\nadd-tables=*.t, a\\ b.*\nfilter-tables=s.\\*\nactions=insert,delete\nadd-msg-prefixes=a,b",
	};

	for (size_t i = 0; i < lengthof(seeds); i++)
		fuzz_add_seed(seeds[i], (int) strlen(seeds[i]));
}
