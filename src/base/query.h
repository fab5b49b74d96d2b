/*-------------------------------------------------------------------------
 *
 * query.h
 *	  Short SQL statements from C, with text in and text out.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_BASE_QUERY_H
#define RC_BASE_QUERY_H

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "utils/uuid.h"

/*
 * Each takes the statement, then one C string (or NULL) for each of its text
 * parameters. Results are allocated in the caller's memory context.
 */
#define RC_ARGUMENTS(...) \
	(const char *[]){__VA_ARGS__}, (int) lengthof(((const char *[]){__VA_ARGS__}))

/* A list of rows, each an array of C strings with NULL for null. */
#define rc_query_rows(...) rc_query_run(RC_ARGUMENTS(__VA_ARGS__))

/* The first column of the first row, or NULL. */
#define rc_query_value(...) rc_query_first(rc_query_rows(__VA_ARGS__))

/* A list of RcRecord, whose fields are read by name. */
#define rc_query_records(...) rc_query_run_named(RC_ARGUMENTS(__VA_ARGS__))

typedef struct RcRecord
{
	List *names;
	char **values;
} RcRecord;

extern List *rc_query_run(const char **arguments, int count);
extern List *rc_query_run_named(const char **arguments, int count);
extern char *rc_field(const RcRecord *record, const char *name);
extern char *rc_query_first(List *rows);

extern void rc_transaction_begin(void);
extern void rc_transaction_commit(void);

extern bool rc_text_to_bool(const char *text);
extern Oid rc_text_to_oid(const char *text);
extern XLogRecPtr rc_text_to_lsn(const char *text);
extern TimestampTz rc_text_to_timestamp(const char *text);
extern pg_uuid_t rc_text_to_uuid(const char *text);
extern char *rc_oid_to_text(Oid oid);
extern char *rc_int_to_text(int64 value);
extern char *rc_lsn_to_text(XLogRecPtr lsn);
extern char *rc_uuid_to_text(const pg_uuid_t *uuid);

static inline bool
rc_uuid_equal(const pg_uuid_t *a, const pg_uuid_t *b)
{
	return memcmp(a->data, b->data, UUID_LEN) == 0;
}

#endif /* RC_BASE_QUERY_H */
