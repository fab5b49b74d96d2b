/*-------------------------------------------------------------------------
 *
 * json_options.c
 *	  The options of the JSON format, which are wal2json's.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "parser/scansup.h"

#include "base/names.h"
#include "catalog/message.h"
#include "publish/json_options.h"
#include "publish/option_values.h"

/* Either may be NULL, for any. */
typedef struct TablePattern
{
	const char *schema;
	const char *name;
} TablePattern;

/* Read up to one of "ends", less the space around. A backslash makes the next character an ordinary one. */
static char *
read_word(const char **next, const char *ends)
{
	StringInfoData word;
	int length = 0;

	initStringInfo(&word);
	while (scanner_isspace(**next))
		(*next)++;
	for (; **next != '\0' && strchr(ends, **next) == NULL; (*next)++)
	{
		bool is_escaped = (*next)[0] == '\\' && (*next)[1] != '\0';

		*next += is_escaped;
		appendStringInfoChar(&word, **next);
		if (is_escaped || !scanner_isspace(**next))
			length = word.len;
	}
	word.data[length] = '\0';
	return word.data;
}

/* The same, but NULL for an asterisk with no backslash. */
static char *
read_name(const char **next, const char *ends)
{
	const char *start = *next;
	char *name = read_word(next, ends);

	return strcmp(name, "*") == 0 && memchr(start, '\\', *next - start) == NULL ? NULL : name;
}

static const char *
list_of(DefElem *option)
{
	return option->arg != NULL ? defGetString(option) : "";
}

static List *
parse_words(DefElem *option)
{
	List *words = NIL;

	for (const char *next = list_of(option); *next != '\0'; next += *next == ',')
		words = lappend(words, read_word(&next, ","));
	return words;
}

static List *
parse_tables(DefElem *option)
{
	List *patterns = NIL;

	for (const char *next = list_of(option); *next != '\0'; next += *next == ',')
	{
		TablePattern *pattern = palloc(sizeof(TablePattern));

		pattern->schema = read_name(&next, ".,");
		if (*next++ != '.')
			rc_option_invalid(option, "each table with its schema, as in public.events,audit.*");
		pattern->name = read_name(&next, ",");
		patterns = lappend(patterns, pattern);
	}
	return patterns;
}

static char *
parse_actions(DefElem *option)
{
	List *known = list_make4("insert", "update", "delete", "truncate");
	List *words = parse_words(option);
	char *letters = palloc0(list_length(words) + 1);
	ListCell *cell;

	foreach(cell, words)
	{
		if (!rc_name_listed(known, lfirst(cell)))
			rc_option_invalid(option, "some of insert, update, delete and truncate, with commas between them");
		letters[foreach_current_index(cell)] = (char) pg_ascii_toupper(*(unsigned char *) lfirst(cell));
	}
	return letters;
}

static bool
parse_flag(DefElem *option, RcJsonOptions *options)
{
	bool only_for_format_1;
	const struct
	{
		const char *name;
		bool *flag;
	} flags[] = {
		{"include-transaction", &options->include_transaction},
		{"include-xids", &options->include_xids},
		{"include-timestamp", &options->include_timestamp},
		{"include-origin", &options->include_origin},
		{"include-lsn", &options->include_lsn},
		{"include-schemas", &options->include_schemas},
		{"include-pk", &options->include_pk},
		{"include-types", &options->include_types},
		{"include-type-oids", &options->include_type_oids},
		{"include-domain-data-type", &options->include_domain_data_type},
		{"include-not-null", &options->include_not_null},
		{"include-column-positions", &options->include_column_positions},
		{"include-default", &options->include_default},
		{"numeric-data-types-as-string", &options->numbers_as_strings},
		{"include-typmod", &only_for_format_1},
		{"pretty-print", &only_for_format_1},
		{"write-in-chunks", &only_for_format_1},
	};

	for (size_t i = 0; i < lengthof(flags); i++)
	{
		if (strcmp(flags[i].name, option->defname) != 0)
			continue;
		*flags[i].flag = rc_option_flag(option);
		return true;
	}
	return false;
}

/* Returns false if it is none of these options. */
bool
rc_json_option_parse(DefElem *option, RcJsonOptions *options)
{
	const char *name = option->defname;

	if (strcmp(name, "actions") == 0)
		options->actions = option->arg != NULL ? parse_actions(option) : options->actions;
	else if (strcmp(name, "add-tables") == 0)
		options->added_tables = parse_tables(option);
	else if (strcmp(name, "filter-tables") == 0)
		options->filtered_tables = parse_tables(option);
	else if (strcmp(name, "add-msg-prefixes") == 0)
		options->added_prefixes = parse_words(option);
	else if (strcmp(name, "filter-msg-prefixes") == 0)
		options->filtered_prefixes = parse_words(option);
	else if (strcmp(name, "filter-origins") == 0)
		options->filtered_origins = option->arg != NULL ? rc_option_oids(option) : NIL;
	else if (strcmp(name, "include-unchanged-toast") == 0)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("option \"%s\" is not supported, as the WAL lacks those values", name),
				errhint("Under REPLICA IDENTITY FULL, an update's \"identity\" has them."));
	else
		return parse_flag(option, options);
	return true;
}

static bool
matches_any(List *patterns, const char *schema, const char *name)
{
	ListCell *cell;

	foreach(cell, patterns)
	{
		const TablePattern *pattern = lfirst(cell);

		if ((pattern->schema == NULL || strcmp(pattern->schema, schema) == 0) && (pattern->name == NULL || strcmp(pattern->name, name) == 0))
			return true;
	}
	return false;
}

/* Does the consumer want the lines of that table? */
bool
rc_json_wants_table(const RcJsonOptions *options, const char *schema, const char *name)
{
	return !matches_any(options->filtered_tables, schema, name) && (options->added_tables == NIL || matches_any(options->added_tables, schema, name));
}

/* Does it want the logical messages that have that prefix? */
bool
rc_json_wants_prefix(const RcJsonOptions *options, const char *prefix)
{
	return strcmp(prefix, RC_MESSAGE_PREFIX) != 0 && !rc_name_listed(options->filtered_prefixes, prefix) &&
		   (options->added_prefixes == NIL || rc_name_listed(options->added_prefixes, prefix));
}
