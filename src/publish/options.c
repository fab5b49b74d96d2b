/*-------------------------------------------------------------------------
 *
 * options.c
 *	  The output plugin's options.
 *
 * Any role with REPLICATION can pass these, so none is trusted.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "commands/defrem.h"
#include "utils/builtins.h"
#include "utils/varlena.h"

#include "base/names.h"
#include "base/query.h"
#include "catalog/installed.h"
#include "publish/option_values.h"
#include "publish/options.h"
#include "publish/rule.h"
#include "wire/message.h"

/* Set names keep their case; one with a comma or a space goes in double quotes. */
static List *
parse_sets(DefElem *option)
{
	List *sets;

	if (!SplitGUCList(pstrdup(defGetString(option)), ',', &sets) || sets == NIL)
		rc_option_invalid(option, "set names with commas between them, in double quotes if need be");
	return sets;
}

static List *
parse_oids(DefElem *option)
{
	List *oids = rc_option_oids(option);

	if (oids == NIL)
		rc_option_invalid(option, "at least one OID");
	return oids;
}

/* A consumer of wal2json names no "format". */
static void
check_format_version(DefElem *option)
{
	if (strcmp(defGetString(option), "2") != 0)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("format-version %s is not supported", defGetString(option)),
				errhint("Give format-version=2, which has an object for each change instead of one for each transaction."));
}

/* Passing over commits that have yet to happen would lose them without a word. */
static XLogRecPtr
parse_start(DefElem *option)
{
	XLogRecPtr lsn = rc_text_to_lsn(defGetString(option));

	if (lsn > (RecoveryInProgress() ? GetXLogReplayRecPtr(NULL) : GetFlushRecPtr(NULL)))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("start_lsn %X/%X is past the end of this server's WAL", LSN_FORMAT_ARGS(lsn)),
				errdetail("The server may have been restored, or promoted while it lagged."),
				errhint("Read the tables again, and start from a new slot."));
	return lsn;
}

static void
parse_range(DefElem *option, RcOutputOptions *options)
{
	const char *text = defGetString(option);
	const char *slash = strchr(text, '/');

	if (slash != NULL)
	{
		options->range = pg_strtoint16(pnstrdup(text, slash - text));
		options->ranges = pg_strtoint16(slash + 1);
	}
	if (slash == NULL || options->range < 0 || options->range >= options->ranges)
		rc_option_invalid(option, "a number from 0, a slash, and how many there are");
}

static RcRecipient *
recipient_of(RcOutputOptions *options)
{
	if (options->recipient == NULL)
		options->recipient = palloc0(sizeof(RcRecipient));
	return options->recipient;
}

static void
parse_option(DefElem *option, RcOutputOptions *options)
{
	const char *name = option->defname;

	if (strcmp(name, "streaming") == 0)
		options->streaming = rc_option_flag(option);
	else if (strcmp(name, "sets") == 0)
		options->sets = parse_sets(option);
	else if (strcmp(name, "format") == 0)
		options->json = rc_option_choice(option, "json", "native");
	else if (strcmp(name, "format-version") == 0)
		check_format_version(option);
	else if (strcmp(name, "origin") == 0)
		options->local_only = rc_option_choice(option, "none", "any");
	else if (strcmp(name, "compression") == 0)
		options->compress = rc_option_choice(option, "zstd", "none");
	else if (strcmp(name, "start_lsn") == 0)
		options->start_lsn = parse_start(option);
	else if (strcmp(name, "range") == 0)
		parse_range(option, options);
	else if (strcmp(name, "partitions") == 0)
		options->partitions = parse_oids(option);
	else if (strcmp(name, "tables") == 0)
		options->tables = parse_oids(option);
	else if (strcmp(name, "seen") == 0)
		options->seen = pg_strtoint64(defGetString(option));
	else if (strcmp(name, "protocol") == 0)
		options->protocol = pg_strtoint32(defGetString(option));
	else if (strcmp(name, "node_name") == 0)
		recipient_of(options)->name = pstrdup(defGetString(option));
	else if (strcmp(name, "node_id") == 0)
	{
		recipient_of(options)->id = pg_strtoint32(defGetString(option));
		options->recipient->has_id = true;
	}
	else if (strcmp(name, "node_uuid") == 0)
	{
		options->node_uuid = palloc(sizeof(pg_uuid_t));
		*options->node_uuid = rc_text_to_uuid(defGetString(option));
	}
	else if (!rc_json_option_parse(option, &options->lines))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unknown option \"%s\" for output plugin repcoord", name),
				errhint("The usual options are \"sets\", \"format\" and \"origin\"."));
}

/* Read the plugin's options from a list of DefElem, and refuse any that are wrong. */
void
rc_output_options_parse(List *given, RcOutputOptions *options)
{
	List *seen = NIL;
	ListCell *cell;

	*options = (RcOutputOptions){
		.protocol = RC_PROTOCOL_VERSION,
		.compress = true,
		.ranges = 1,
		.lines = RC_JSON_DEFAULTS,
	};

	foreach(cell, given)
	{
		DefElem *option = lfirst_node(DefElem, cell);

		if (rc_name_listed(seen, option->defname))
			ereport(ERROR,
					errcode(ERRCODE_SYNTAX_ERROR),
					errmsg("option \"%s\" is given more than once", option->defname),
					errhint("Several sets go in one option, as in sets=a,b."));
		seen = lappend(seen, option->defname);
		parse_option(option, options);
	}

	options->json |= rc_name_listed(seen, "format-version") && !rc_name_listed(seen, "format");
	if (!options->json && options->protocol < RC_PROTOCOL_VERSION)
		ereport(ERROR,
				errcode(ERRCODE_CANNOT_CONNECT_NOW),
				errmsg("the source speaks protocol version %d, and the subscriber none after %d", RC_PROTOCOL_VERSION,
					   options->protocol),
				errhint("Update repcoord on the subscriber. The source keeps its changes meanwhile."));
	if (options->streaming && (options->json || options->start_lsn != InvalidXLogRecPtr))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("option \"streaming\" cannot be used with the JSON format or \"start_lsn\""),
				errhint("Leave it out."));
	if (options->sets == NIL)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("output plugin repcoord needs the option \"sets\""),
				errhint("Name the replication sets to read, as in sets=a,b."));
}

/*
 * Raise an error unless each of the sets exists. A mistyped set would otherwise consume the slot
 * and deliver nothing.
 */
void
rc_output_options_check_sets(const RcOutputOptions *options)
{
	bool installed = rc_catalog_installed();
	ListCell *cell;

	foreach(cell, options->sets)
	{
		if (!installed || !rc_set_exists(lfirst(cell)))
			ereport(ERROR,
					errcode(ERRCODE_UNDEFINED_OBJECT),
					errmsg("replication set \"%s\" does not exist", (char *) lfirst(cell)),
					errhint("repcoord.publish() makes a set."));
	}
}
