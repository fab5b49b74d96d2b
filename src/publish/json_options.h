/*-------------------------------------------------------------------------
 *
 * json_options.h
 *	  The options of the JSON format, which are wal2json's.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_PUBLISH_JSON_OPTIONS_H
#define RC_PUBLISH_JSON_OPTIONS_H

#include "nodes/parsenodes.h"

typedef struct RcJsonOptions
{
	bool include_transaction;
	bool include_xids;
	bool include_timestamp;
	bool include_origin;
	bool include_lsn;
	bool include_schemas;
	bool include_pk;

	/* For each column. */
	bool include_types;
	bool include_type_oids;
	bool include_domain_data_type;
	bool include_not_null;
	bool include_column_positions;
	bool include_default;
	bool numbers_as_strings;

	const char *actions; /* their letters */
	List *added_tables;	 /* NIL for all */
	List *filtered_tables;
	List *added_prefixes; /* likewise */
	List *filtered_prefixes;
	List *filtered_origins; /* as OIDs */
} RcJsonOptions;

#define RC_JSON_DEFAULTS ((RcJsonOptions){.include_transaction = true, .include_schemas = true, .include_types = true, .actions = "IUDT"})

extern bool rc_json_option_parse(DefElem *option, RcJsonOptions *options);
extern bool rc_json_wants_table(const RcJsonOptions *options, const char *schema, const char *name);
extern bool rc_json_wants_prefix(const RcJsonOptions *options, const char *prefix);

#endif /* RC_PUBLISH_JSON_OPTIONS_H */
