/*-------------------------------------------------------------------------
 *
 * nextval.h
 *	  What the planner calls in place of nextval(), currval() and lastval().
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_IDS_NEXTVAL_H
#define RC_IDS_NEXTVAL_H

extern void rc_nextval_forget(Oid seq);

#endif /* RC_IDS_NEXTVAL_H */
