/*-------------------------------------------------------------------------
 *
 * arguments.c
 *	  Opening the relations that SQL-callable functions are given.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/relation.h"
#include "utils/rel.h"

#include "base/arguments.h"

static Relation
open_existing(Oid relid, LOCKMODE lock)
{
	Relation rel = try_relation_open(relid, lock);

	if (rel == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE), errmsg("relation with OID %u does not exist", relid));
	return rel;
}

/* Open and lock an ordinary, partitioned or foreign table, and refuse any other OID. */
Relation
rc_argument_table(Oid relid, LOCKMODE lock)
{
	Relation rel = open_existing(relid, lock);
	char kind = rel->rd_rel->relkind;

	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE && kind != RELKIND_FOREIGN_TABLE)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("\"%s\" is not a table", RelationGetRelationName(rel)));
	return rel;
}

/* Open and lock a sequence, and refuse any other OID. */
Relation
rc_argument_sequence(Oid relid, LOCKMODE lock)
{
	Relation rel = open_existing(relid, lock);

	if (rel->rd_rel->relkind != RELKIND_SEQUENCE)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("\"%s\" is not a sequence", RelationGetRelationName(rel)));
	return rel;
}
