/*-------------------------------------------------------------------------
 *
 * option_values.h
 *	  Reading the value of one of the output plugin's options.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_PUBLISH_OPTION_VALUES_H
#define RC_PUBLISH_OPTION_VALUES_H

#include "nodes/parsenodes.h"

#include "base/compat.h"

RC_NORETURN extern void rc_option_invalid(DefElem *option, const char *expected);
extern bool rc_option_flag(DefElem *option);
extern bool rc_option_choice(DefElem *option, const char *first, const char *second);
extern List *rc_option_oids(DefElem *option);

#endif /* RC_PUBLISH_OPTION_VALUES_H */
