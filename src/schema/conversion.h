/*-------------------------------------------------------------------------
 *
 * conversion.h
 *	  Whether a subscriber can compute the values of an ALTER COLUMN ... TYPE.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SCHEMA_CONVERSION_H
#define RC_SCHEMA_CONVERSION_H

#include "nodes/parsenodes.h"

extern char *rc_conversion_describe(Oid relid, const AlterTableCmd *command);

#endif /* RC_SCHEMA_CONVERSION_H */
