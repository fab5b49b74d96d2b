/*-------------------------------------------------------------------------
 *
 * rule.h
 *	  Replication sets and their rules, read without SPI.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_PUBLISH_RULE_H
#define RC_PUBLISH_RULE_H

#include "common/string.h"
#include "access/htup.h"
#include "nodes/pg_list.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

typedef enum RcOperation
{
	RC_OP_INSERT,
	RC_OP_UPDATE,
	RC_OP_DELETE,
	RC_OP_TRUNCATE,
	RC_OP_WRITE_BACK, /* a hub's own updates of a collected table */
} RcOperation;

#define RC_OPERATIONS (RC_OP_WRITE_BACK + 1)

/* The triggers that keep the entries of a table's rows: see conflict/05_tracking.sql. */
#define RC_VERSION_TRIGGER "repcoord_version"
#define RC_EDIT_TRIGGER	   "~repcoord_edit"
#define RC_TENANT_TRIGGER  "!repcoord_tenant"

/* That one's name has a prefix if it would not sort last without. */
static inline bool
rc_is_edit_trigger(const char *name)
{
	return pg_str_endswith(name, RC_EDIT_TRIGGER);
}

static inline bool
rc_is_tracking_trigger(const char *name)
{
	return strcmp(name, RC_VERSION_TRIGGER) == 0 || strcmp(name, RC_TENANT_TRIGGER) == 0 || rc_is_edit_trigger(name);
}

/* One row of repcoord.rule. Names in its lists are C strings. */
typedef struct RcRule
{
	Oid relid;
	char *set_name;
	bool operations[RC_OPERATIONS];
	int64 serial;
	bool fix_identity;
	char *row_filter;
	char *route_by;
	bool by_tenant; /* the table is colocated, and on the hub that is its tenant column */
	bool lists_columns;
	List *columns;
	List *exclude_columns;
} RcRule;

/* A NULL snapshot is the latest one or, during decoding, the historic one. */
extern bool rc_table_is_covered(Oid relid);
extern bool rc_set_exists(const char *set_name);

extern List *rc_rules_covering(Relation rel, List *sets, Snapshot snapshot);
extern Oid rc_rule_relid(HeapTuple tuple, TupleDesc desc);
extern char *rc_rule_set_name(HeapTuple tuple, TupleDesc desc);

#endif /* RC_PUBLISH_RULE_H */
