/*-------------------------------------------------------------------------
 *
 * note.h
 *	  Notes for the output plugin, and on whose behalf a transaction wrote.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_CATALOG_NOTE_H
#define RC_CATALOG_NOTE_H

#include "access/htup.h"
#include "access/tupdesc.h"

#include "catalog/origin.h"
#include "wire/state.h"

/* What a note says.  These are stored, and release 1.0 stored none. */
typedef enum RcNoteKind
{
	RC_NOTE_PROVENANCE = 'p', /* whose changes follow, or with none, that they end */
	RC_NOTE_STEP = 's',		  /* a DDL step for a set's subscribers */
	RC_NOTE_ROW = 'r',		  /* a change of a row that has a version */
	RC_NOTE_LEAVE = 'l',	  /* such a row is gone for now, and will be back */
	RC_NOTE_STRAY = 'y',	  /* likewise, and is back already, perhaps as another tenant's */
	RC_NOTE_EDIT = 'e',		  /* the stamps of the update that comes next */
	RC_NOTE_TRUNCATE = 't',	  /* the rows that meet a condition are gone */
	RC_NOTE_DETACH = 'd',	  /* likewise, with their partition */
	RC_NOTE_CLEARED = 'c',	  /* a peer's removal of such rows, for those who keep versions */
	RC_NOTE_ATTACH = 'a',	  /* a partition has come with its rows */
	RC_NOTE_GAP = 'g',		  /* the worker that its route names, or else the transaction's author, has to read the table again */
	RC_NOTE_REREAD = 'n',	  /* so has every subscriber, since some node has lost commits */
	RC_NOTE_OUTDATED = 'u',	  /* a table's published rows have changed with no row events, in that set or in all */
	RC_NOTE_ORDER = 'o',	  /* a hub's order about tenants, for the worker that its route names */
	RC_NOTE_BUNDLE = 'b',	  /* several notes of rows, as its state */
} RcNoteKind;

/* Whom a note is for, in a transaction that writes a source's rows. */
typedef enum RcNoteReach
{
	RC_REACH_OTHERS, /* not the nodes that those rows came from */
	RC_REACH_ALL,
} RcNoteReach;

/* The ids of the workers that get a tenant's row: the one that serves it, and the one that it moves to. 0 is none. */
typedef struct RcRoute
{
	int32 workers[2];
} RcRoute;

static inline bool
rc_route_has(RcRoute route, int32 node_id)
{
	return node_id > 0 && (route.workers[0] == node_id || route.workers[1] == node_id);
}

typedef struct RcNote
{
	RcNoteKind kind;
	RcNoteReach reach;
	const RcProvenance *provenance;
	const char *set_name;
	const char *text; /* a step, or a condition */

	/* The rows have the layout of that relation, and the state its columns. */
	Oid relid;
	HeapTuple old_row;
	HeapTuple new_row;
	const bytea *state;
	RcRoute old_route;
	RcRoute new_route;
} RcNote;

extern bytea *rc_note_pack_state(const RcRowState *state, TupleDesc desc);
extern RcRowState *rc_note_unpack_state(const RcNote *note, TupleDesc desc);
extern void rc_note_write(const RcNote *note);
extern void rc_notes_write(List *notes);
extern void rc_note_gather(const RcNote *note);
extern void rc_notes_flush(void);
extern void rc_notes_discard(void);
extern RcNote rc_note_read(HeapTuple tuple, TupleDesc desc);
extern List *rc_note_unbundle(const RcNote *outer);

extern void rc_neutral_xid_add(Oid relid, const pg_uuid_t *subscription);
extern bool rc_xid_is_copy(Oid relid, TransactionId xid, const pg_uuid_t *subscription);
extern bool rc_xid_has_source(Oid relid, TransactionId xid);
extern bool rc_xid_is_neutral(Oid relid, TransactionId xid);

#endif /* RC_CATALOG_NOTE_H */
