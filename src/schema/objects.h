/*-------------------------------------------------------------------------
 *
 * objects.h
 *	  Noting the objects other than tables that a statement makes, changes or drops.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SCHEMA_OBJECTS_H
#define RC_SCHEMA_OBJECTS_H

#include "catalog/objectaccess.h"
#include "nodes/parsenodes.h"

typedef struct RcObjectNotes
{
	List *classes; /* with the next, what has been made or changed */
	List *objects;
	List *statements;  /* that name their objects to no hook */
	List *dropped;	   /* ids, as definitions have them */
	List *schemas;	   /* on all of whose tables or routines it has changed privileges */
	bool drops_matter; /* even if the statement concerns no rule */
	bool is_rename;
	List *stripped; /* tables that may have become bare */
} RcObjectNotes;

extern bool rc_objects_want(const Node *statement);
extern void rc_objects_note_statement(RcObjectNotes *notes, const Node *statement);
extern void rc_objects_note_access(RcObjectNotes *notes, ObjectAccessType access, Oid classid, Oid objectid, int subid);
extern bool rc_objects_resolve(RcObjectNotes *notes);
extern void rc_objects_emit_before(const RcObjectNotes *notes);
extern void rc_objects_emit_after(const RcObjectNotes *notes);

#endif /* RC_SCHEMA_OBJECTS_H */
