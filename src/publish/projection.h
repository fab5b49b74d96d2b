/*-------------------------------------------------------------------------
 *
 * projection.h
 *	  What a list of rules lets out of one table.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_PUBLISH_PROJECTION_H
#define RC_PUBLISH_PROJECTION_H

#include "publish/filter.h"
#include "publish/rule.h"

/*
 * A partition's rows go out as rows of "root", the topmost table with a rule,
 * in the root's column order. Attribute numbers are the partition's own.
 */
typedef struct RcProjection
{
	Oid root;
	int64 serial;
	bool operations[RC_OPERATIONS];
	Expr *filters[RC_OPERATIONS]; /* NULL lets every row pass */
	Expr *copy_filter;
	Bitmapset *filter_columns;
	AttrNumber route_column; /* if the filters take their recipient as a parameter */

	int ncolumns;
	AttrNumber *columns;
	Bitmapset *published; /* the same, as a set */

	Bitmapset *key;		  /* what finds a row on the target */
	bool keyless;		  /* the key is the whole row */
	bool whole_rows;	  /* the table has several writers */
	bool has_two_holders; /* the rule is that between a hub and a worker */
	bool is_colocated;	  /* by a fleet's rule, which sends only notes */
	bool by_tenant;		  /* the recipient gets only its tenants' rows, which no filter can tell */
	bool key_hidden;	  /* keyless only because the rules hide every key */

	/* What the replica identity has to log for updates and deletes. */
	Bitmapset *needs_columns;
	const char *needs_full; /* the reason, or NULL */
} RcProjection;

/* A unique index that could be a replica identity. */
typedef struct RcUniqueKey
{
	Oid index;
	bool is_primary;
	Bitmapset *columns;
} RcUniqueKey;

extern RcProjection *rc_projection_build(Relation rel, List *rules,
										 const RcRecipient *recipient);
extern bool rc_projection_is_served(Relation rel, const RcProjection *projection);
extern List *rc_published_names(Relation rel, List *rules);

extern List *rc_unique_keys(Relation rel);
extern Bitmapset *rc_identity_columns(Relation rel);

#endif /* RC_PUBLISH_PROJECTION_H */
