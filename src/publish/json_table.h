/*-------------------------------------------------------------------------
 *
 * json_table.h
 *	  What the JSON format says of a table, beside its values.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_PUBLISH_JSON_TABLE_H
#define RC_PUBLISH_JSON_TABLE_H

#include "publish/json_options.h"
#include "publish/source.h"

/* Its value goes between the two texts. */
typedef struct RcJsonColumn
{
	Oid base_type;
	const char *head;
	const char *tail; /* only for a new row */
} RcJsonColumn;

typedef struct RcJsonTable
{
	bool is_wanted;
	const char *key; /* the elements of "pk" */
	RcJsonColumn columns[FLEXIBLE_ARRAY_MEMBER];
} RcJsonTable;

extern RcJsonTable *rc_json_describe(const RcSource *source, const RcJsonOptions *options);
extern void rc_json_append_string(StringInfo out, const char *field, const char *value);

#endif /* RC_PUBLISH_JSON_TABLE_H */
