/*-------------------------------------------------------------------------
 *
 * known.c
 *	  A quick "no" to whether our tables mention a relation or a schema.
 *
 * Most DDL concerns no replicated object, and should not pay for an index scan of each of
 * our tables. So a backend remembers what they mention. A trigger on each invalidates that.
 *
 * Publishing or creating thousands of tables invalidates it once for each. So until
 * enough questions have come to pay for reading it all again, the answer is "maybe".
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/names.h"
#include "catalog/access.h"
#include "catalog/installed.h"
#include "catalog/known.h"

PG_FUNCTION_INFO_V1(repcoord_known_changed);

/* The first column of each is a relation. */
const char *const rc_relation_tables[] = {
	"rule", "fleet_table", "fleet_history", "conflict_policy", "managed_sequence",
	"created_table", "followed_table", "fleet_step", NULL};

/* The first columns of repcoord.published_schema. */
enum
{
	PUBLISHED_SCHEMA,
};

/* About as many rows can be read in the time of one index scan. */
#define ROWS_PER_QUESTION 16

typedef struct Memo
{
	void (*load)(void);
	MemoryContext context;
	uint64 loaded_at;
} Memo;

static HTAB *relations;
static long relation_count;
static long unanswered; /* questions since "relations" was last read */
static List *schemas;
static bool has_sequences;
static Oid lock_table; /* the relation whose invalidation is ours */
static uint64 invalidations = 1;

static void
invalidate(Datum arg, Oid relid)
{
	if (relid == lock_table || !OidIsValid(relid))
		invalidations++;
}

static void
load_relations(void)
{
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Oid), .hcxt = CurrentMemoryContext};
	RcTableScan scan;

	relations = hash_create("repcoord relations", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	for (const char *const *table = rc_relation_tables; *table != NULL; table++)
	{
		for (scan = rc_access_begin(*table, NULL, 0, NULL); rc_access_next(&scan);)
			hash_search(relations, &(Oid){rc_access_relid(&scan)}, HASH_ENTER, NULL);
		rc_access_end(&scan);
	}
	relation_count = hash_get_num_entries(relations);
	unanswered = 0;
}

static void
load_schemas(void)
{
	RcTableScan scan;

	schemas = NIL;
	for (scan = rc_access_begin("published_schema", NULL, 0, NULL); rc_access_next(&scan);)
		schemas = lappend(schemas, TextDatumGetCString(rc_access_get(&scan, PUBLISHED_SCHEMA, NULL)));
	rc_access_end(&scan);
}

static void
load_sequences(void)
{
	has_sequences = rc_access_exists("managed_sequence", 0, NULL);
}

static bool
is_current(const Memo *memo)
{
	AcceptInvalidationMessages();
	return memo->loaded_at == invalidations;
}

static void
refresh(Memo *memo)
{
	if (memo->context == NULL)
		memo->context = AllocSetContextCreate(TopMemoryContext, "repcoord known objects", ALLOCSET_SMALL_SIZES);

	while (memo->loaded_at != invalidations)
	{
		uint64 seen = invalidations;
		Oid relid = rc_catalog_relid(RC_LOCK_TABLE);
		MemoryContext caller = MemoryContextSwitchTo(memo->context);

		if (!OidIsValid(lock_table))
			CacheRegisterRelcacheCallback(invalidate, (Datum) 0);
		lock_table = relid;
		MemoryContextReset(memo->context);
		memo->load();
		memo->loaded_at = seen;
		MemoryContextSwitchTo(caller);
	}
}

static bool
may_be_known(Oid relid)
{
	static Memo memo = {load_relations};

	if (!is_current(&memo))
	{
		if (++unanswered < relation_count / ROWS_PER_QUESTION)
			return true;
		refresh(&memo);
	}
	return hash_search(relations, &relid, HASH_FIND, NULL) != NULL;
}

/* Returns false if no set has the schema. */
bool
rc_schema_may_be_published(Oid schema)
{
	static Memo memo = {load_schemas};

	if (!is_current(&memo))
		refresh(&memo);
	return schemas != NIL && rc_name_listed(schemas, get_namespace_name(schema));
}

/* Is any sequence of this database managed? */
bool
rc_has_managed_sequences(void)
{
	static Memo memo = {load_sequences};

	if (!is_current(&memo))
		refresh(&memo);
	return has_sequences;
}

/* Have every backend forget what our tables mention, once this transaction commits. */
void
rc_known_invalidate(void)
{
	CacheInvalidateRelcacheByRelid(rc_catalog_relid(RC_LOCK_TABLE));
}

/*
 * Does this table of ours, whose key starts with a regclass, list "relid"?  The caller
 * goes on in SQL, which under REPEATABLE READ would overlook a row that is too new.
 */
bool
rc_catalog_mentions(const char *table, Oid relid)
{
	Snapshot reader;
	RcTableScan scan;
	bool found = false;

	if (!may_be_known(relid))
		return false;

	reader = IsolationUsesXactSnapshot() ? GetTransactionSnapshot() : NULL;
	for (scan = rc_access_begin(table, NULL, 1, (Datum[]){ObjectIdGetDatum(relid)}); rc_access_next(&scan);)
	{
		found = true;
		if (reader != NULL && !table_tuple_satisfies_snapshot(scan.table, scan.scan->slot, reader))
			ereport(ERROR,
					errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("could not serialize access due to a concurrent change of a replication rule"),
					errhint("Retry the transaction."));
	}
	rc_access_end(&scan);
	return found;
}

/* The trigger on the tables whose rows are remembered here. */
Datum
repcoord_known_changed(PG_FUNCTION_ARGS)
{
	rc_known_invalidate();
	return PointerGetDatum(NULL);
}
