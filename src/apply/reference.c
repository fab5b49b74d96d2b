/*-------------------------------------------------------------------------
 *
 * reference.c
 *	  Checking, on a hub, the foreign keys of the rows that workers send.
 *
 * A worker has checked each row, but the hub may have deleted its parent since, or parked it.  The
 * distinct values of each key are gathered, and looked up together before the commit.  One that has
 * no parent fails the transaction: see refusal.c.  From then on it is looked up before each row that
 * has it is written, so that the row can be parked.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_constraint.h"
#include "parser/parse_relation.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "apply/heap.h"
#include "apply/parents.h"
#include "apply/park.h"
#include "apply/reference.h"
#include "apply/refusal.h"
#include "base/compat.h"
#include "conflict/record.h"

/* The values of one foreign key are looked up early once so many have gathered. */
#define MAX_VALUES 20000

/* What a local transaction has gathered for one foreign key. */
typedef struct Reference
{
	RcForeignKey *key;
	const RcSubscribedTable *parent; /* if this source writes that too */
	MemoryContext context;			 /* of the rest */
	HTAB *subjects;					 /* of the values that are gathered, or have been found */
	List *values;
	List *value_subjects;
	long limit;
} Reference;

/* Is a row's parent sure to be here by now, if the source had it? */
static bool
is_abreast(const RcWriter *writer, const RcTarget *target, const RcSubscribedTable *parent)
{
	if (parent == NULL || !parent->published || writer->xact_kind == RC_XACT_BY_HAND)
		return true;
	if (rc_writer_is_copying(writer))
		return parent->target == target->subscribed->target || (rc_table_is_copied(parent) && parent->sync_lsn >= writer->snapshot_lsn);
	return !writer->is_replaying && parent->state == RC_SYNC_READY;
}

static void
reset_values(Reference *reference)
{
	HASHCTL control = {.keysize = sizeof(pg_uuid_t), .entrysize = sizeof(pg_uuid_t), .hcxt = reference->context};

	reference->subjects = hash_create("repcoord foreign key", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	reference->values = reference->value_subjects = NIL;
}

static Reference *
find_reference(RcWriter *writer, Oid constraint)
{
	MemoryContext caller;
	Reference *reference;
	ListCell *cell;

	foreach(cell, writer->references)
	{
		if (((Reference *) lfirst(cell))->key->constraint == constraint)
			return lfirst(cell);
	}
	caller = MemoryContextSwitchTo(writer->context);
	reference = palloc0(sizeof(Reference));
	reference->key = rc_foreign_key_load(constraint);
	reference->parent = rc_table_with_target(writer->tables, reference->key->parent);
	reference->context = AllocSetContextCreate(writer->context, "repcoord foreign key", ALLOCSET_DEFAULT_SIZES);
	reference->limit = MAX_VALUES;
	reset_values(reference);
	writer->references = lappend(writer->references, reference);
	MemoryContextSwitchTo(caller);
	return reference;
}

/* A key to a partitioned table has a part for each partition, which the whole covers. */
static bool
is_checked(Oid constraint, Oid relid)
{
	HeapTuple tuple = SearchSysCache1(CONSTROID, ObjectIdGetDatum(constraint));
	Form_pg_constraint form = (Form_pg_constraint) GETSTRUCT(tuple);
	Oid whole = form->conparentid;
	bool is_plain = rc_foreign_key_is_plain(form);

	ReleaseSysCache(tuple);
	return is_plain && (!OidIsValid(whole) || rc_foreign_key_load(whole)->child != relid);
}

static void
find_references(RcLeaf *leaf)
{
	RcWriter *writer = leaf->target->writer;
	MemoryContext caller = MemoryContextSwitchTo(leaf->estate->es_query_cxt);
	ListCell *cell;

	foreach(cell, copyObject(RelationGetFKeyList(leaf->rel)))
	{
		Oid constraint = lfirst_node(ForeignKeyCacheInfo, cell)->conoid;
		Reference *reference = is_checked(constraint, RelationGetRelid(leaf->rel)) ? find_reference(writer, constraint) : NULL;

		if (reference != NULL && is_abreast(writer, leaf->target, reference->parent))
			leaf->references = lappend(leaf->references, reference);
	}
	leaf->has_references = true;
	MemoryContextSwitchTo(caller);
}

/* Does the row refer to a parent, and to another than before? */
static bool
has_new_value(const RcForeignKey *key, TupleTableSlot *row, TupleTableSlot *old)
{
	bool is_new = old == NULL;

	for (int i = 0; i < key->ncolumns; i++)
	{
		Form_pg_attribute column = TupleDescAttr(row->tts_tupleDescriptor, key->child_columns[i] - 1);
		bool isnull;
		Datum value = slot_getattr(row, column->attnum, &isnull);
		Datum before;

		if (isnull)
			return false;
		if (is_new)
			continue;
		before = slot_getattr(old, column->attnum, &isnull);
		is_new = isnull || !datum_image_eq(value, before, column->attbyval, column->attlen);
	}
	return is_new;
}

static pg_uuid_t
subject_of(const RcForeignKey *key, TupleTableSlot *row)
{
	struct
	{
		uint64 constraint;
		Datum value;
	} plain = {key->constraint, row->tts_values[key->child_columns[0] - 1]};
	StringInfoData bytes;
	pg_uuid_t subject;
	ListCell *cell;

	if (key->ncolumns == 1 && TupleDescAttr(row->tts_tupleDescriptor, key->child_columns[0] - 1)->attbyval)
	{
		memcpy(subject.data, &plain, UUID_LEN);
		return subject;
	}
	initStringInfo(&bytes);
	rc_put_uint(&bytes, key->constraint);
	foreach(cell, rc_foreign_key_value(key, row, key->child_columns))
		rc_put_name(&bytes, lfirst(cell));
	return rc_digest(&bytes);
}

static char *
describe_missing(const RcForeignKey *key)
{
	return psprintf("the row violates foreign key constraint \"%s\": table \"%s\" has no row with its key", key->name,
					get_rel_name(key->parent));
}

static List *
look_up(RcWriter *writer, const Reference *reference, List *values)
{
	List *missing;

	rc_heap_flush(writer);
	missing = rc_parents_missing(reference->key, values, false);
	rc_writer_next_command();
	return missing;
}

static void
gather(Reference *reference, List *value, const pg_uuid_t *subject)
{
	MemoryContext caller = MemoryContextSwitchTo(reference->context);
	List *copy = NIL;
	ListCell *cell;

	foreach(cell, value)
		copy = lappend(copy, pstrdup(lfirst(cell)));
	reference->values = lappend(reference->values, copy);
	reference->value_subjects = lappend(reference->value_subjects, hash_search(reference->subjects, subject, HASH_ENTER, NULL));
	MemoryContextSwitchTo(caller);
}

/* Keep only the values whose parents are yet to come. */
static void
make_room(RcWriter *writer, Reference *reference)
{
	Reference full = *reference;
	ListCell *cell;

	reference->context = AllocSetContextCreate(writer->context, "repcoord foreign key", ALLOCSET_DEFAULT_SIZES);
	reset_values(reference);
	foreach(cell, look_up(writer, reference, full.values))
		gather(reference, list_nth(full.values, lfirst_int(cell)), list_nth(full.value_subjects, lfirst_int(cell)));
	reference->limit = MAX_VALUES + 2L * list_length(reference->values);
	MemoryContextDelete(full.context);
}

/* A parked change has its key as it was sent, in the order of its table's columns. */
static const char *
find_parked_parent(RcLeaf *leaf, const Reference *reference)
{
	const RcTarget *target = leaf->target;
	RcAttempt *attempt = &target->writer->attempt;
	const RcForeignKey *key = reference->key;
	Bitmapset *order = NULL;
	List *columns = NIL;
	RcConflictKind kind;
	pg_uuid_t digest;
	int64 id;

	for (int i = 0; i < key->ncolumns; i++)
		order = bms_add_member(order, key->parent_columns[i] * INDEX_MAX_KEYS + i);
	for (int place = -1; (place = bms_next_member(order, place)) >= 0;)
	{
		int column = rc_target_column(target, NameStr(*attnumAttName(leaf->rel, key->child_columns[place % INDEX_MAX_KEYS])));

		if (column < 0)
			return NULL;
		columns = lappend_int(columns, column);
	}
	digest = rc_park_digest(target->table, attempt->change->row, columns);
	id = rc_parked_find(target->writer->subscription, reference->parent, &digest, &kind);
	if (id == 0 || kind == RC_UPDATE_ORIGIN_DIFFERS || kind == RC_DELETE_ORIGIN_DIFFERS)
		return NULL;
	attempt->parent_source_id = reference->parent->source_id;
	attempt->parent_key = digest;
	return psprintf("the row that it refers to by foreign key \"%s\" is parked, as conflict " INT64_FORMAT, key->name, id);
}

static const char *
check_reference(RcLeaf *leaf, Reference *reference, TupleTableSlot *row)
{
	RcWriter *writer = leaf->target->writer;
	const RcForeignKey *key = reference->key;
	bool by_hand = writer->xact_kind == RC_XACT_BY_HAND;
	const char *problem = writer->parked > 0 && reference->parent != NULL ? find_parked_parent(leaf, reference) : NULL;
	pg_uuid_t subject = subject_of(key, row);

	if (problem != NULL || hash_search(reference->subjects, &subject, HASH_FIND, NULL) != NULL)
		return problem;
	if (by_hand || rc_refusal_find(writer, &subject) != NULL)
		return look_up(writer, reference, list_make1(rc_foreign_key_value(key, row, key->child_columns))) != NIL ? describe_missing(key) : NULL;
	if (list_length(reference->values) >= reference->limit)
		make_room(writer, reference);
	gather(reference, rc_foreign_key_value(key, row, key->child_columns), &subject);
	return NULL;
}

/* Call before a row is written, in place of "old" unless that is NULL. Returns why it must not be, or NULL. */
const char *
rc_references_check(RcLeaf *leaf, TupleTableSlot *row, TupleTableSlot *old)
{
	const char *problem = NULL;
	ListCell *cell;

	if (unlikely(!leaf->has_references))
		find_references(leaf);
	foreach(cell, leaf->references)
	{
		if (problem == NULL && has_new_value(((Reference *) lfirst(cell))->key, row, old))
			problem = check_reference(leaf, lfirst(cell), row);
	}
	if (leaf->references != NIL)
		rc_writer_act_for(leaf->target->writer, leaf->rel);
	return problem;
}

/* Look up all that has been gathered, and note the refusal of what has no parent. No target may be open. */
void
rc_references_settle(RcWriter *writer)
{
	ListCell *cell;
	ListCell *place;

	foreach(cell, writer->references)
	{
		const Reference *reference = lfirst(cell);

		foreach(place, reference->values != NIL ? look_up(writer, reference, reference->values) : NIL)
			rc_refusal_add(writer, *(pg_uuid_t *) list_nth(reference->value_subjects, lfirst_int(place)), describe_missing(reference->key));
	}
	writer->references = NIL;
}
