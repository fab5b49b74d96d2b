/*-------------------------------------------------------------------------
 *
 * guard.c
 *	  Keeping rules valid through DDL.
 *
 * The guard does not try to foresee what a statement will do. It notes the tables that
 * the statement touches, by cascade too, and afterwards checks the rules that cover
 * them against the catalogs as they now are. An error there undoes the statement. What a
 * later statement may still put right is left to commit.c.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/partition.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "base/names.h"
#include "base/process.h"
#include "base/query.h"
#include "base/session.h"
#include "base/settings.h"
#include "catalog/installed.h"
#include "catalog/known.h"
#include "conflict/bulk.h"
#include "publish/identity.h"
#include "publish/projection.h"
#include "publish/rule.h"
#include "schema/capture.h"
#include "schema/commit.h"
#include "schema/guard.h"
#include "schema/objects.h"

/* A partition that is dropped or detached. */
typedef struct Removal
{
	Oid parent;
	Oid partition;
	PartitionBoundSpec *bound;
} Removal;

/* What the outermost guarded statement has done so far. Lists hold OIDs. */
typedef struct Notes
{
	MemoryContext context;
	List *altered;
	List *dropped;
	List *attached; /* as partitions */
	List *lost;		/* a partition */
	List *removals; /* not OIDs, but those partitions */
	List *rewritten;
	List *rewriters; /* for each of those, the subtransaction that wrote its rows */
	RcCapture *capture;
	RcObjectNotes objects;
	bool drops_extension; /* so that our tables cannot be read */
} Notes;

static Notes *notes;

static bool
explains_creation(const ExplainStmt *statement)
{
	const Query *query = (const Query *) statement->query;

	return IsA(query, Query) && query->utilityStmt != NULL && IsA(query->utilityStmt, CreateTableAsStmt);
}

/* The table of a trigger that the statement gives a name that sorts after ours for edits, or NULL. */
static const RangeVar *
table_of_last_trigger(const Node *statement)
{
	const RangeVar *table = NULL;
	const char *name = "";

	if (IsA(statement, CreateTrigStmt))
	{
		table = ((const CreateTrigStmt *) statement)->relation;
		name = ((const CreateTrigStmt *) statement)->trigname;
	}
	else if (IsA(statement, RenameStmt) && ((const RenameStmt *) statement)->renameType == OBJECT_TRIGGER)
	{
		table = ((const RenameStmt *) statement)->relation;
		name = ((const RenameStmt *) statement)->newname;
	}
	return strcmp(name, RC_EDIT_TRIGGER) > 0 ? table : NULL;
}

/* Can this kind of statement concern a rule, or a subscriber? */
bool
rc_guard_wants(const Node *statement)
{
	switch (nodeTag(statement))
	{
		case T_AlterDomainStmt:
		case T_AlterEnumStmt:
		case T_AlterObjectSchemaStmt:
		case T_AlterSeqStmt:
		case T_AlterTableStmt:
		case T_CommentStmt:
		case T_CreateForeignTableStmt:
		case T_CreateSchemaStmt:
		case T_CreateStmt:
		case T_CreateTableAsStmt:
		case T_DropOwnedStmt:
		case T_DropStmt:
		case T_IndexStmt:
		case T_RenameStmt:
			return true;
		case T_ExplainStmt:
			return explains_creation((const ExplainStmt *) statement);
		default:
			return rc_objects_want(statement);
	}
}

/*
 * Start taking notes, unless an outer statement does. Returns true if the caller has to call
 * rc_guard_end().
 */
bool
rc_guard_begin(void)
{
	MemoryContext context;

	if (notes != NULL || creating_extension || rc_identity_is_changing() || !rc_catalog_installed())
		return false;

	/* A concurrent command commits on its way, so no transaction's context will do. */
	context = AllocSetContextCreate(TopMemoryContext, "repcoord guard", ALLOCSET_SMALL_SIZES);
	notes = MemoryContextAllocZero(context, sizeof(Notes));
	notes->context = context;
	context = MemoryContextSwitchTo(context);
	notes->capture = rc_capture_create();
	MemoryContextSwitchTo(context);
	return true;
}

/* Stop taking notes, and free them. */
void
rc_guard_end(void)
{
	Assert(notes != NULL);
	MemoryContextDelete(notes->context);
	notes = NULL;
}

static void
note(List **list, Oid relid)
{
	MemoryContext caller = MemoryContextSwitchTo(notes->context);

	if (OidIsValid(relid) && (*list == NIL || llast_oid(*list) != relid))
		*list = lappend_oid(*list, relid);
	MemoryContextSwitchTo(caller);
}

static const Removal *
note_removal(Oid parent, Oid partition)
{
	MemoryContext caller = MemoryContextSwitchTo(notes->context);
	Removal *removal = palloc(sizeof(Removal));

	*removal = (Removal){parent, partition, rc_partition_bound(partition)};
	notes->removals = lappend(notes->removals, removal);
	MemoryContextSwitchTo(caller);
	note(&notes->lost, parent);
	return removal;
}

/* A column that is hidden only for being computed from a hidden one would come out. */
static void
check_drop_expression(Oid relid, const char *column)
{
	Relation rel;
	ListCell *cell;

	if (get_attnum(relid, column) == InvalidAttrNumber)
		return;

	rel = relation_open(relid, AccessShareLock);
	foreach(cell, rc_rules_covering(rel, NIL, NULL))
	{
		RcRule *rule = lfirst(cell);

		if (!rule->lists_columns && !rc_name_listed(rule->exclude_columns, column) &&
			!rc_name_listed(rc_published_names(rel, list_make1(rule)), column))
			ereport(ERROR,
					errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg("column \"%s\" holds values computed from a hidden column, and would be "
						   "published in set \"%s\"",
						   column, rule->set_name),
					errhint("Add it to the rule's exclude_columns first."));
	}
	relation_close(rel, AccessShareLock);
}

/* A tracked table's triggers would be in the way of those that it is to get from its parent. */
static void
note_attachment(Oid parent, Oid partition)
{
	Relation rel = OidIsValid(partition) && rc_table_is_covered(partition) && rc_catalog_matches() ? RelationIdGetRelation(partition) : NULL;
	bool is_owner = rel != NULL && has_privs_of_role(GetUserId(), rel->rd_rel->relowner);
	RcRoleScope scope;

	note(&notes->attached, partition);
	if (rel != NULL)
		RelationClose(rel);
	if (!is_owner || !rc_replicate_ddl || rc_process_is_ours())
		return;
	rc_role_enter(BOOTSTRAP_SUPERUSERID, &scope);
	(void) rc_session_fix_settings();
	rc_query_rows("SELECT repcoord.raise_event('table_attaching', $1, $2)", rc_oid_to_text(partition), rc_oid_to_text(parent));
	rc_role_leave(&scope);
}

static void
note_alter_table(const AlterTableStmt *statement)
{
	Oid relid = RangeVarGetRelid(statement->relation, NoLock, true);
	ListCell *cell;

	foreach(cell, statement->cmds)
	{
		const AlterTableCmd *command = lfirst_node(AlterTableCmd, cell);
		AlterTableType type = command->subtype;

		/* A partition that comes or goes is noted by itself, sparing its siblings. */
		if (type != AT_AttachPartition && type != AT_DetachPartition)
			note(&notes->altered, relid);
		if (type == AT_DropExpression)
			check_drop_expression(relid, lfirst_node(AlterTableCmd, cell)->name);
		if (type == AT_ReplicaIdentity)
			rc_commit_keep_identity(relid);
		if (type == AT_AttachPartition)
			note_attachment(relid, RangeVarGetRelid(castNode(PartitionCmd, command->def)->name, NoLock, true));
		if (type == AT_DetachPartition || type == AT_DetachPartitionFinalize)
			(void) note_removal(relid, RangeVarGetRelid(castNode(PartitionCmd, command->def)->name, NoLock, true));
	}
}

/* Note what a statement is about to do. Not every change is announced to the object access hook. */
void
rc_guard_note_statement(const Node *statement, bool is_subcommand)
{
	MemoryContext caller;

	if (notes == NULL || creating_extension)
		return;
	if (IsA(statement, AlterTableStmt))
		note_alter_table((const AlterTableStmt *) statement);
	else if (table_of_last_trigger(statement) != NULL)
		note(&notes->altered, RangeVarGetRelid(table_of_last_trigger(statement), NoLock, true));

	caller = MemoryContextSwitchTo(notes->context);
	rc_capture_statement(notes->capture, statement, is_subcommand);
	rc_objects_note_statement(&notes->objects, statement);
	MemoryContextSwitchTo(caller);
}

/* DROP INDEX CONCURRENTLY has committed by the time that we could check it. */
static void
refuse_concurrent_drop(Oid index, Oid table)
{
	if (get_index_isreplident(index) && rc_catalog_installed() && rc_table_is_covered(table))
		ereport(ERROR,
				errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot drop index \"%s\", the replica identity of replicated table \"%s\"",
					   get_rel_name(index), get_rel_name(table)),
				errhint("Give the table another replica identity first."));
}

static void
note_drop(Oid relid, int subid, int flags)
{
	char relkind = get_rel_relkind(relid);

	if (relkind == RELKIND_INDEX || relkind == RELKIND_PARTITIONED_INDEX)
	{
		Oid table = IndexGetRelation(relid, true);

		if (flags & PERFORM_DELETION_CONCURRENTLY)
			refuse_concurrent_drop(relid, table);
		note(&notes->altered, table);
	}
	else if (subid != 0)
		note(&notes->altered, relid);
	else if (relkind != RELKIND_TOASTVALUE)
	{
		note(&notes->dropped, relid);
		if (get_rel_relispartition(relid))
		{
			const Removal *removal = note_removal(get_partition_parent(relid, true), relid);

			if (relkind == RELKIND_RELATION && rc_table_is_covered(removal->parent) && rc_catalog_matches())
				rc_bulk_before_removal(removal->parent, relid, removal->bound);
		}
	}
}

/* A rewrite starts by making a table to hold the new rows. */
static void
note_new_relation(Oid created)
{
	Relation rel = RelationIdGetRelation(created);

	if (rel->rd_rel->relkind == RELKIND_RELATION && OidIsValid(rel->rd_rel->relrewrite))
	{
		MemoryContext caller = MemoryContextSwitchTo(notes->context);

		notes->rewritten = lappend_oid(notes->rewritten, rel->rd_rel->relrewrite);
		notes->rewriters = lappend(notes->rewriters, psprintf("%u", GetCurrentTransactionId()));
		MemoryContextSwitchTo(caller);
	}
	if (rel->rd_rel->relkind != RELKIND_INDEX && rel->rd_rel->relkind != RELKIND_TOASTVALUE)
		note(&notes->altered, created);
	RelationClose(rel);
}

static Oid
table_of_trigger(Oid trigger)
{
	Relation catalog = table_open(TriggerRelationId, AccessShareLock);
	HeapTuple tuple = get_catalog_object_by_oid(catalog, Anum_pg_trigger_oid, trigger);

	table_close(catalog, AccessShareLock);
	return tuple != NULL && rc_is_tracking_trigger(NameStr(((Form_pg_trigger) GETSTRUCT(tuple))->tgname))
			   ? ((Form_pg_trigger) GETSTRUCT(tuple))->tgrelid
			   : InvalidOid;
}

static bool
is_our_table(Oid relid)
{
	return get_rel_relkind(relid) == RELKIND_RELATION && get_rel_namespace(relid) == get_namespace_oid("repcoord", true) &&
		   OidIsValid(getExtensionOfObject(RelationRelationId, relid));
}

/* Note what the object access hook announces. */
void
rc_guard_note_access(ObjectAccessType access, Oid classid, Oid objectid, int subid, void *arg)
{
	MemoryContext caller;

	if (notes == NULL || creating_extension || (access != OAT_POST_CREATE && access != OAT_POST_ALTER && access != OAT_DROP))
		return;
	if (access == OAT_DROP && classid == RelationRelationId && is_our_table(objectid))
		notes->drops_extension = true;
	if (notes->drops_extension)
		return;

	caller = MemoryContextSwitchTo(notes->context);
	rc_capture_access(notes->capture, access, classid, objectid, subid, arg);
	rc_objects_note_access(&notes->objects, access, classid, objectid, subid);
	MemoryContextSwitchTo(caller);

	if (classid == InheritsRelationId && access == OAT_POST_ALTER)
		note(&notes->altered, objectid);
	if (classid == TriggerRelationId && access == OAT_DROP)
		note(&notes->altered, table_of_trigger(objectid));
	if (classid != RelationRelationId)
		return;

	if (access == OAT_POST_CREATE && subid == 0)
		note_new_relation(objectid);
	else if (access == OAT_DROP)
		note_drop(objectid, subid, ((ObjectAccessDrop *) arg)->dropflags);
	else
		note(&notes->altered, objectid);
}

static List *
distinct(List *oids)
{
	oids = list_copy(oids);
	list_sort(oids, list_oid_cmp);
	list_deduplicate_oid(oids);
	return oids;
}

static bool
is_table(Oid relid)
{
	char relkind = get_rel_relkind(relid);

	return relkind == RELKIND_RELATION || relkind == RELKIND_PARTITIONED_TABLE ||
		   relkind == RELKIND_FOREIGN_TABLE;
}

static void
explain_check(void *relid)
{
	if (geterrcode() == ERRCODE_UNDEFINED_COLUMN)
	{
		errdetail("A row filter of this table uses the column, so it cannot be dropped.");
		errhint("Change the table's rule first.");
	}
	errcontext("checking the replication rules of table \"%s\" against this statement",
			   get_rel_name(*(Oid *) relid));
}

static void
check_altered(Oid relid)
{
	ErrorContextCallback callback = {error_context_stack, explain_check, &relid};

	error_context_stack = &callback;
	if (rc_text_to_bool(rc_query_value("SELECT repcoord.table_altered($1::oid)", rc_oid_to_text(relid))))
		rc_commit_check(relid);
	rc_commit_lower(rc_identity_ensure(relid, RC_IDENTITY_KEEP_UP));
	error_context_stack = callback.previous;
}

/* Those of the relations that one of our tables has a row for. */
static List *
known_among(List *relids)
{
	List *known = NIL;
	ListCell *cell;

	foreach(cell, distinct(relids))
	{
		for (const char *const *table = rc_relation_tables; *table != NULL; table++)
		{
			if (rc_catalog_mentions(*table, lfirst_oid(cell)))
			{
				known = lappend_oid(known, lfirst_oid(cell));
				break;
			}
		}
	}
	return known;
}

static List *
covered_among(List *relids)
{
	List *covered = NIL;
	ListCell *cell;

	foreach(cell, distinct(relids))
	{
		if (is_table(lfirst_oid(cell)) && rc_table_is_covered(lfirst_oid(cell)))
			covered = lappend_oid(covered, lfirst_oid(cell));
	}
	return covered;
}

/* Returns whether its parent is still there, and replicated. */
static bool
follow_removal(const Removal *removal)
{
	if (removal->bound == NULL || !is_table(removal->parent) || !rc_table_is_covered(removal->parent))
		return false;

	if (rc_replicate_ddl && !rc_process_is_ours())
		rc_query_rows("SELECT repcoord.raise_event('partition_removed', $1)", rc_oid_to_text(removal->parent));

	/* A concurrent detach ends with no snapshot. */
	PushActiveSnapshot(GetTransactionSnapshot());
	if (is_table(removal->partition))
		rc_bulk_before_removal(removal->parent, removal->partition, removal->bound);
	rc_bulk_removed(removal->parent, removal->bound, false);
	PopActiveSnapshot();
	rc_query_rows("SELECT repcoord.partition_removed($1::oid, $2::oid)", rc_oid_to_text(removal->parent),
				  rc_oid_to_text(removal->partition));
	return true;
}

static void
follow_attachment(Oid partition)
{
	if (rc_text_to_bool(rc_query_value("SELECT repcoord.partition_attached($1::oid)", rc_oid_to_text(partition))))
		rc_bulk_attached(partition);
}

static void
act_on_notes(const Notes *taken)
{
	List *changed = list_copy(taken->altered);
	ListCell *cell;
	ListCell *xid;

	rc_capture_emit_first(taken->capture);
	rc_capture_follow_names(taken->capture, distinct(taken->altered), taken->dropped);
	forboth(cell, taken->rewritten, xid, taken->rewriters)
		rc_query_rows("SELECT repcoord.table_rewritten($1::oid, $2::bigint, $3::boolean)",
					  rc_oid_to_text(lfirst_oid(cell)), (char *) lfirst(xid), rc_process_is_ours() ? "false" : "true");
	foreach(cell, covered_among(taken->altered))
		check_altered(lfirst_oid(cell));
	foreach(cell, covered_among(taken->attached))
		rc_query_rows("SELECT repcoord.yield_to_parent($1::oid)", rc_oid_to_text(lfirst_oid(cell)));

	/* A partition's rows go before it does, and come after. */
	foreach(cell, taken->removals)
	{
		if (follow_removal(lfirst(cell)))
			changed = lappend_oid(changed, ((const Removal *) lfirst(cell))->parent);
	}
	rc_objects_emit_before(&taken->objects);
	rc_capture_emit(taken->capture, changed, taken->rewritten);
	rc_objects_emit_after(&taken->objects);
	foreach(cell, covered_among(taken->attached))
		follow_attachment(lfirst_oid(cell));
	foreach(cell, known_among(taken->dropped))
		rc_query_rows("SELECT repcoord.forget_relation($1::oid)", rc_oid_to_text(lfirst_oid(cell)));
	rc_capture_emit_drops(taken->capture);
}

static bool
touches_replicated(const Notes *taken)
{
	List *touched = list_concat_copy(taken->altered, rc_capture_tables(taken->capture));

	touched = list_concat(list_concat(touched, taken->attached), taken->lost);
	return covered_among(touched) != NIL || known_among(taken->dropped) != NIL;
}

/*
 * Check the rules against what the statement has done, and tell subscribers of it. Whoever ran the
 * statement has no rights on our tables, and needs none.
 */
void
rc_guard_check(void)
{
	Notes taken = *notes;
	RcRoleScope scope;
	bool has_objects;

	if (taken.drops_extension)
		return;
	CommandCounterIncrement();

	taken.altered = list_copy(taken.altered);
	rc_capture_resolve(taken.capture);
	has_objects = rc_objects_resolve(&taken.objects);

	/* Most statements concern no replicated object, and should pay as little as can be. */
	if (!touches_replicated(&taken))
	{
		if (taken.rewritten == NIL && !has_objects && !rc_capture_reaches_further(taken.capture))
			return;
	}
	else if (!rc_catalog_matches())
		rc_report_mismatch(ERROR);

	rc_role_enter(BOOTSTRAP_SUPERUSERID, &scope);
	(void) rc_session_fix_settings();
	act_on_notes(&taken);
	rc_role_leave(&scope);
}
