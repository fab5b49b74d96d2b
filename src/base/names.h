/*-------------------------------------------------------------------------
 *
 * names.h
 *	  Lists of names, as C strings.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_BASE_NAMES_H
#define RC_BASE_NAMES_H

#include "access/tupdesc.h"
#include "nodes/pg_list.h"

extern bool rc_name_listed(List *names, const char *name);
extern List *rc_text_array_to_list(Datum array);
extern Form_pg_attribute rc_attribute_named(TupleDesc desc, const char *name);

#endif /* RC_BASE_NAMES_H */
