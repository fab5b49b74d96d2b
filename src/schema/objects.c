/*-------------------------------------------------------------------------
 *
 * objects.c
 *	  Noting the objects other than tables that a statement makes, changes or drops.
 *
 * schema/23_changed_objects.sql finds out which sets they belong to.  A table counts here only for
 * what its own definition lacks, such as its privileges.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relation.h"
#include "access/table.h"
#include "catalog/catalog.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/partition.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_largeobject.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_policy.h"
#include "catalog/pg_shdepend.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/acl.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/query.h"
#include "catalog/access.h"
#include "catalog/installed.h"
#include "catalog/known.h"
#include "publish/rule.h"
#include "schema/capture.h"
#include "schema/objects.h"

/* Can this kind of statement concern such an object, beside those that can concern a rule? */
bool
rc_objects_want(const Node *statement)
{
	switch (nodeTag(statement))
	{
		case T_AlterDefaultPrivilegesStmt:
		case T_AlterFunctionStmt:
		case T_AlterOpFamilyStmt:
		case T_AlterOwnerStmt:
		case T_AlterPolicyStmt:
		case T_AlterStatsStmt:
		case T_AlterTSConfigurationStmt:
		case T_AlterTSDictionaryStmt:
		case T_AlterTypeStmt:
		case T_CompositeTypeStmt:
		case T_CreateCastStmt:
		case T_CreateConversionStmt:
		case T_CreateDomainStmt:
		case T_CreateEnumStmt:
		case T_CreateExtensionStmt:
		case T_CreateFunctionStmt:
		case T_CreateOpClassStmt:
		case T_CreateOpFamilyStmt:
		case T_CreatePolicyStmt:
		case T_CreateRangeStmt:
		case T_CreateSeqStmt:
		case T_CreateStatsStmt:
		case T_CreateTrigStmt:
		case T_DefineStmt:
		case T_GrantStmt:
		case T_ReassignOwnedStmt:
		case T_RuleStmt:
		case T_ViewStmt:
			return true;
		default:
			return false;
	}
}

static void
add(RcObjectNotes *notes, Oid classid, Oid objectid)
{
	notes->classes = lappend_oid(notes->classes, classid);
	notes->objects = lappend_oid(notes->objects, objectid);
}

/* For a table that may have lost the last of what it had here. */
static void
add_stripped(RcObjectNotes *notes, Oid relid)
{
	add(notes, RelationRelationId, relid);
	notes->stripped = lappend_oid(notes->stripped, relid);
}

/* Attaching an index may complete the topmost one. A subscriber then makes those between under names of its own. */
static void
note_attached_index(RcObjectNotes *notes, Oid index)
{
	Oid top = get_rel_relispartition(index) ? llast_oid(get_partition_ancestors(index)) : index;
	ListCell *cell;

	foreach(cell, find_all_inheritors(IndexGetRelation(top, false), NoLock, NULL))
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_PARTITIONED_TABLE)
			add(notes, RelationRelationId, lfirst_oid(cell));
	}
}

static void
note_command(RcObjectNotes *notes, const AlterTableStmt *statement, const AlterTableCmd *command)
{
	Oid relid = RangeVarGetRelid(statement->relation, NoLock, true);
	ListCell *cell;

	foreach(cell, get_rel_relkind(relid) == RELKIND_RELATION ? find_all_inheritors(relid, NoLock, NULL) : NIL)
		add(notes, RelationRelationId, lfirst_oid(cell));
	if (command->subtype == AT_AttachPartition && get_rel_relkind(relid) == RELKIND_PARTITIONED_INDEX)
		note_attached_index(notes, relid);
	switch (command->subtype)
	{
		case AT_AttachPartition:
		case AT_DetachPartition:
		case AT_DetachPartitionFinalize:
			/* Its rows go under another table's name from now on. */
			add_stripped(notes, RangeVarGetRelid(castNode(PartitionCmd, command->def)->name, NoLock, true));
			notes->is_rename = true;
			break;
		case AT_AddColumn:
		case AT_AddConstraint:
		case AT_AddIndex:
		case AT_AlterColumnType:
		case AT_SetNotNull:
			add(notes, RelationRelationId, relid);
			break;
		default:
			add_stripped(notes, relid);
			break;
	}
}

/* The server revokes a role's privileges, and takes it out of policies, with no word to the object access hook. */
static void
note_privileges_of(RcObjectNotes *notes, Oid role)
{
	Relation catalog = table_open(SharedDependRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], Anum_pg_shdepend_refclassid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(AuthIdRelationId));
	ScanKeyInit(&keys[1], Anum_pg_shdepend_refobjid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(role));
	scan = systable_beginscan(catalog, SharedDependReferenceIndexId, true, NULL, 2, keys);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_shdepend use = (Form_pg_shdepend) GETSTRUCT(tuple);

		if (use->dbid == MyDatabaseId && use->deptype != SHARED_DEPENDENCY_OWNER && use->classid != LargeObjectRelationId)
			add(notes, use->classid, use->objid);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
}

/* Call before a statement runs. */
void
rc_objects_note_statement(RcObjectNotes *notes, const Node *statement)
{
	ListCell *cell;

	if (IsA(statement, GrantStmt) || IsA(statement, CommentStmt))
		notes->statements = lappend(notes->statements, copyObjectImpl(statement));
	foreach(cell, IsA(statement, AlterTableStmt) ? ((const AlterTableStmt *) statement)->cmds : NIL)
		note_command(notes, (const AlterTableStmt *) statement, lfirst(cell));
	foreach(cell, IsA(statement, DropOwnedStmt) ? ((const DropOwnedStmt *) statement)->roles : NIL)
		note_privileges_of(notes, lfirst_node(RoleSpec, cell)->roletype == ROLESPEC_PUBLIC ? InvalidOid : get_rolespec_oid(lfirst(cell), true));
	notes->is_rename |= IsA(statement, RenameStmt) || IsA(statement, AlterObjectSchemaStmt);
}

static Oid
table_of_policy(Oid policy)
{
	Relation catalog = table_open(PolicyRelationId, AccessShareLock);
	HeapTuple tuple = get_catalog_object_by_oid(catalog, Anum_pg_policy_oid, policy);

	table_close(catalog, AccessShareLock);
	return tuple != NULL ? ((Form_pg_policy) GETSTRUCT(tuple))->polrelid : InvalidOid;
}

static bool
is_table(Oid relid)
{
	return get_rel_relkind(relid) == RELKIND_RELATION || get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE;
}

static Oid
domain_of_constraint(Oid constraint)
{
	HeapTuple tuple = SearchSysCache1(CONSTROID, ObjectIdGetDatum(constraint));
	Oid domain;

	if (!HeapTupleIsValid(tuple))
		return InvalidOid;
	domain = ((Form_pg_constraint) GETSTRUCT(tuple))->contypid;
	ReleaseSysCache(tuple);
	return domain;
}

/* The parts of tables are many, and their tables' steps see to them. */
static bool
is_tables_part(Oid classid, Oid objectid)
{
	if (classid == ConstraintRelationId)
		return !OidIsValid(domain_of_constraint(objectid));
	if (classid != TypeRelationId)
		return classid == AttrDefaultRelationId;
	if (get_typtype(objectid) == TYPTYPE_COMPOSITE)
		return !rc_is_composite_type(objectid);
	return OidIsValid(get_element_type(objectid));
}

static bool
is_passing(Oid relid)
{
	return get_rel_name(relid) == NULL || get_rel_persistence(relid) == RELPERSISTENCE_TEMP || get_rel_namespace(relid) == PG_TOAST_NAMESPACE;
}

/* The table that a relation is, or is an index of; or InvalidOid. */
static Oid
table_of_relation(Oid relid)
{
	char relkind = get_rel_relkind(relid);

	if (relkind == RELKIND_INDEX || relkind == RELKIND_PARTITIONED_INDEX)
		relid = IndexGetRelation(relid, true);
	return is_table(relid) ? relid : InvalidOid;
}

/* May it be an unlogged table of a published schema? */
static bool
goes_empty(Oid table)
{
	return get_rel_persistence(table) == RELPERSISTENCE_UNLOGGED && rc_schema_may_be_published(get_rel_namespace(table));
}

static void
note_drop(RcObjectNotes *notes, Oid classid, Oid objectid)
{
	bool is_relation = classid == RelationRelationId;

	if (classid == PolicyRelationId)
		add_stripped(notes, table_of_policy(objectid));
	else if (classid == ConstraintRelationId)
		add(notes, TypeRelationId, domain_of_constraint(objectid));
	else if (is_relation ? !is_passing(objectid) : !is_tables_part(classid, objectid))
	{
		notes->dropped = lappend(notes->dropped, psprintf("%s/%u", get_rel_name(classid), objectid));
		notes->drops_matter |= !is_relation || !OidIsValid(table_of_relation(objectid)) || goes_empty(table_of_relation(objectid));
		if (is_relation && !is_table(objectid) && OidIsValid(table_of_relation(objectid)))
			add_stripped(notes, table_of_relation(objectid));
	}
}

/* Note what the object access hook announces, which includes rows that are no objects of this database. */
void
rc_objects_note_access(RcObjectNotes *notes, ObjectAccessType access, Oid classid, Oid objectid, int subid)
{
	if (!is_objectclass_supported(classid) || IsSharedRelation(classid) || classid == LargeObjectRelationId)
		return;
	if (access == OAT_DROP && subid == 0)
		note_drop(notes, classid, objectid);
	else if (access == OAT_POST_ALTER && classid == RelationRelationId && OidIsValid(table_of_relation(objectid)) &&
			 get_rel_relispartition(objectid))
		add_stripped(notes, table_of_relation(objectid));
	else
		add(notes, classid, objectid);
}

static void
add_named(RcObjectNotes *notes, ObjectType type, Node *name)
{
	Relation rel;
	ObjectAddress object = get_object_address(type, name, &rel, AccessShareLock, true);

	add(notes, object.classId, object.objectId);
	if (rel == NULL)
		return;
	if (type == OBJECT_POLICY || type == OBJECT_INDEX || rel->rd_rel->relispartition)
		add_stripped(notes, RelationGetRelid(rel));
	relation_close(rel, NoLock);
}

static void
add_granted(RcObjectNotes *notes, const GrantStmt *grant)
{
	bool is_relation = grant->objtype == OBJECT_TABLE || grant->objtype == OBJECT_SEQUENCE;
	bool is_routine = grant->objtype == OBJECT_FUNCTION || grant->objtype == OBJECT_PROCEDURE || grant->objtype == OBJECT_ROUTINE;
	ListCell *cell;

	foreach(cell, grant->objects)
	{
		if (grant->targtype == ACL_TARGET_ALL_IN_SCHEMA)
			notes->schemas = lappend_oid(notes->schemas, get_namespace_oid(strVal(lfirst(cell)), true));
		else if (is_relation)
			add_stripped(notes, RangeVarGetRelid(lfirst(cell), NoLock, true));
		else if (is_routine || grant->objtype == OBJECT_SCHEMA)
			add_named(notes, grant->objtype, lfirst(cell));
		else if (grant->objtype == OBJECT_TYPE || grant->objtype == OBJECT_DOMAIN)
			add_named(notes, OBJECT_TYPE, (Node *) makeTypeNameFromNameList(lfirst(cell)));
	}
}

static bool
may_matter(Oid classid, Oid objectid)
{
	Oid table;

	if (classid != RelationRelationId)
		return OidIsValid(objectid) && !is_tables_part(classid, objectid);
	if (is_passing(objectid))
		return false;
	table = table_of_relation(objectid);
	return !OidIsValid(table) || rc_table_is_covered(table) || goes_empty(table);
}

/*
 * Call after the statement, as its user, whose search path its names depend on. Returns whether
 * there is anything to send, beside what concerns a table that has yet to join its schema's sets.
 */
bool
rc_objects_resolve(RcObjectNotes *notes)
{
	ListCell *cell;
	ListCell *object;

	if ((notes->objects == NIL && notes->statements == NIL && notes->dropped == NIL) || !rc_catalog_matches() || !rc_access_exists("replication_set", 0, NULL))
	{
		*notes = (RcObjectNotes){0};
		return false;
	}
	foreach(cell, notes->statements)
	{
		if (IsA(lfirst(cell), GrantStmt))
			add_granted(notes, lfirst(cell));
		else if (lfirst_node(CommentStmt, cell)->objtype != OBJECT_DATABASE)
			add_named(notes, lfirst_node(CommentStmt, cell)->objtype, lfirst_node(CommentStmt, cell)->object);
	}
	forboth(cell, notes->classes, object, notes->objects)
	{
		if (may_matter(lfirst_oid(cell), lfirst_oid(object)))
			return true;
	}
	return notes->schemas != NIL || notes->drops_matter;
}

static char *
as_array(List *list)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach(cell, list)
		appendStringInfo(&text, ",%s", IsA(list, OidList) ? rc_oid_to_text(lfirst_oid(cell)) : (char *) lfirst(cell));
	return psprintf("{%s}", text.data + (list != NIL));
}

/* Write the step for what has been dropped, which may be in the way of the tables' steps. */
void
rc_objects_emit_before(const RcObjectNotes *notes)
{
	if (notes->dropped != NIL)
		rc_query_rows("SELECT repcoord.capture_dropped($1::text[])", as_array(notes->dropped));
}

/* Write the rest. */
void
rc_objects_emit_after(const RcObjectNotes *notes)
{
	RcObjectNotes sent = {0};
	ListCell *classid;
	ListCell *object;

	forboth(classid, notes->classes, object, notes->objects)
	{
		if (may_matter(lfirst_oid(classid), lfirst_oid(object)))
			add(&sent, lfirst_oid(classid), lfirst_oid(object));
	}
	if (sent.objects != NIL || notes->schemas != NIL)
		rc_query_rows("SELECT repcoord.capture_objects($1::oid[], $2::oid[], $3::oid[], $4::boolean, $5::oid[])", as_array(sent.classes),
					  as_array(sent.objects), as_array(notes->schemas), notes->is_rename ? "true" : "false", as_array(notes->stripped));
}
