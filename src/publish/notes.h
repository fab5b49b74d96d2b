/*-------------------------------------------------------------------------
 *
 * notes.h
 *	  What the plugin makes of each note.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_PUBLISH_NOTES_H
#define RC_PUBLISH_NOTES_H

#include "catalog/note.h"
#include "publish/decoder.h"

extern void rc_notes_follow(RcDecoder *plugin, ReorderBufferTXN *txn, XLogRecPtr lsn, RcNote note);
extern const RcRowState *rc_notes_take_edit(RcDecoder *plugin);

#endif /* RC_PUBLISH_NOTES_H */
