/*-------------------------------------------------------------------------
 *
 * filter.h
 *	  Row filters: parsing, checking and evaluation.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_PUBLISH_FILTER_H
#define RC_PUBLISH_FILTER_H

#include "nodes/execnodes.h"
#include "utils/relcache.h"

/* Who the rows are for, as far as route_by is concerned. */
typedef struct RcRecipient
{
	const char *name;
	bool has_id;
	int32 id;
	bool is_any; /* it is named anew for each row, as the filter's one parameter */
} RcRecipient;

typedef enum RcVerdict
{
	RC_ROW_FAILS,
	RC_ROW_PASSES,
	RC_ROW_UNDECIDED, /* the filter raised an error */
} RcVerdict;

extern Expr *rc_filter_parse(Relation rel, const char *text);
extern Expr *rc_filter_parse_new(Relation rel, const char *text);
extern Expr *rc_filter_parse_renamed(Relation rel, const char *text, const char *old_name,
									 const char *new_name);
extern char *rc_filter_print(Relation rel, Expr *filter);
extern Expr *rc_filter_route(Relation rel, const char *column, const RcRecipient *recipient);
extern RcVerdict rc_filter_test(ExprState *filter, ExprContext *econtext, char **reason);

#endif /* RC_PUBLISH_FILTER_H */
