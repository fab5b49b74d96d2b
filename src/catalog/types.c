/*-------------------------------------------------------------------------
 *
 * types.c
 *	  Whether a target's column can hold a source column's values.
 *
 * A value that an input function refuses stops the stream for all to see. The
 * danger is the value that it quietly rounds or cuts, so this is stricter than the
 * server's casts.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "fmgr.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/types.h"
#include "wire/value.h"

PG_FUNCTION_INFO_V1(repcoord_wire_type);
PG_FUNCTION_INFO_V1(repcoord_type_fits);

/* numeric(p, s) packs the precision above an 11-bit signed scale. */
#define NUMERIC_PRECISION(typmod)	 (((typmod) -VARHDRSZ) >> 16)
#define NUMERIC_SCALE(typmod)		 (((((typmod) -VARHDRSZ) & 0x7FF) ^ 1024) - 1024)
#define NUMERIC_WHOLE_DIGITS(typmod) (NUMERIC_PRECISION(typmod) - NUMERIC_SCALE(typmod))

#define FULL_TIME_PRECISION 6

static bool
typmod_fits(Oid type, int32 from, int32 to)
{
	if (to < 0 || to == from)
		return true;

	switch (type)
	{
		case NUMERICOID:
			return from >= 0 && NUMERIC_SCALE(to) >= NUMERIC_SCALE(from) &&
				   NUMERIC_WHOLE_DIGITS(to) >= NUMERIC_WHOLE_DIGITS(from);
		case VARCHAROID:
		case BPCHAROID:
		case VARBITOID:
			return from >= 0 && to >= from;
		case TIMEOID:
		case TIMETZOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return to >= (from < 0 ? FULL_TIME_PRECISION : from);
		default:
			return false;
	}
}

/* The decimal digits of an integer type's widest value, or 0 for other types. */
static int
integer_digits(Oid type)
{
	return type == INT2OID ? 5 : type == INT4OID ? 10
							 : type == INT8OID	 ? 19
												 : 0;
}

static bool
widens(Oid from, int32 from_typmod, Oid to, int32 to_typmod)
{
	int digits = integer_digits(from);

	switch (to)
	{
		case TEXTOID:
			return true;
		case VARCHAROID:
			return to_typmod < 0 || (from == BPCHAROID && typmod_fits(to, from_typmod, to_typmod));
		case INT4OID:
		case INT8OID:
			return digits > 0 && digits <= integer_digits(to);
		case NUMERICOID:
			if (digits == 0)
				return to_typmod < 0 && (from == FLOAT4OID || from == FLOAT8OID);
			return to_typmod < 0 ||
				   (NUMERIC_SCALE(to_typmod) >= 0 && NUMERIC_WHOLE_DIGITS(to_typmod) >= digits);
		case FLOAT8OID:
			return from == FLOAT4OID || from == INT2OID || from == INT4OID;
		case TIMESTAMPOID:
			return from == DATEOID;
		case JSONOID:
		case JSONBOID:
			return from == JSONOID || from == JSONBOID;
		case VARBITOID:
			return from == BITOID && typmod_fits(to, from_typmod, to_typmod);
		case INETOID:
			return from == CIDROID;
		default:
			return false;
	}
}

/*
 * Can a column of "type" hold every value that arrives as "wire_type"? A user-defined type has no
 * name on the wire, so its input function decides.
 */
bool
rc_type_fits(Oid wire_type, int32 wire_typmod, Oid type, int32 typmod)
{
	type = rc_value_wire_type(type, &typmod);

	if (!OidIsValid(type))
		return true;
	if (OidIsValid(wire_type) && OidIsValid(get_element_type(wire_type)) &&
		OidIsValid(get_element_type(type)))
		return rc_type_fits(get_element_type(wire_type), wire_typmod, get_element_type(type),
							typmod);
	if (!OidIsValid(wire_type) && OidIsValid(get_element_type(type)))
		return rc_type_fits(InvalidOid, -1, get_element_type(type), typmod);
	if (type == wire_type)
		return typmod_fits(type, wire_typmod, typmod);
	return widens(wire_type, wire_typmod, type, typmod);
}

/* A dropped column has no type, and a plan may ask about one before it leaves the column out. */
static bool
type_exists(Oid type)
{
	return SearchSysCacheExists1(TYPEOID, ObjectIdGetDatum(type));
}

/* A column's type and typmod as the protocol gives them. */
Datum
repcoord_wire_type(PG_FUNCTION_ARGS)
{
	int32 typmod = PG_GETARG_INT32(1);
	Datum pair[2];

	if (!type_exists(PG_GETARG_OID(0)))
		PG_RETURN_NULL();
	pair[0] = Int32GetDatum((int32) rc_value_wire_type(PG_GETARG_OID(0), &typmod));
	pair[1] = Int32GetDatum(typmod);

	PG_RETURN_ARRAYTYPE_P(construct_array(pair, 2, INT4OID, sizeof(int32), true, TYPALIGN_INT));
}

/* Can the second type hold every value of the first? Null if it does not exist. */
Datum
repcoord_type_fits(PG_FUNCTION_ARGS)
{
	if (!type_exists(PG_GETARG_OID(2)))
		PG_RETURN_NULL();
	PG_RETURN_BOOL(rc_type_fits(PG_GETARG_OID(0), PG_GETARG_INT32(1), PG_GETARG_OID(2), PG_GETARG_INT32(3)));
}
