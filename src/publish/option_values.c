/*-------------------------------------------------------------------------
 *
 * option_values.c
 *	  Reading the value of one of the output plugin's options.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "utils/builtins.h"
#include "utils/varlena.h"

#include "base/query.h"
#include "publish/option_values.h"

/* Refuse the value, and say what is "expected". */
void
rc_option_invalid(DefElem *option, const char *expected)
{
	ereport(ERROR,
			errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value \"%s\" for option \"%s\"", defGetString(option), option->defname),
			errhint("Give %s.", expected));
}

/* An option given with no value is on. */
bool
rc_option_flag(DefElem *option)
{
	bool value = true;

	if (option->arg != NULL && !parse_bool(defGetString(option), &value))
		rc_option_invalid(option, "true or false");
	return value;
}

/* Returns whether the option has the first of two values. */
bool
rc_option_choice(DefElem *option, const char *first, const char *second)
{
	if (pg_strcasecmp(defGetString(option), first) == 0)
		return true;
	if (pg_strcasecmp(defGetString(option), second) != 0)
		rc_option_invalid(option, psprintf("\"%s\" or \"%s\"", first, second));
	return false;
}

/* The list may be empty. */
List *
rc_option_oids(DefElem *option)
{
	List *words;
	List *oids = NIL;
	ListCell *cell;

	if (!SplitGUCList(pstrdup(defGetString(option)), ',', &words))
		rc_option_invalid(option, "OIDs with commas between them");
	foreach(cell, words)
		oids = lappend_oid(oids, rc_text_to_oid(lfirst(cell)));
	return oids;
}
