/*-------------------------------------------------------------------------
 *
 * options.h
 *	  The output plugin's options.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_PUBLISH_OPTIONS_H
#define RC_PUBLISH_OPTIONS_H

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"
#include "utils/uuid.h"

#include "publish/filter.h"
#include "publish/json_options.h"

typedef struct RcOutputOptions
{
	List *sets;
	bool json;
	bool local_only;	  /* origin = 'none' */
	XLogRecPtr start_lsn; /* the reader has every commit that ends by here */

	/* The subscriber, each part where given. */
	RcRecipient *recipient;
	pg_uuid_t *node_uuid;

	/* The native format. */
	int protocol;
	bool compress;
	bool streaming;

	/* A copy: which of how many shares of the table's blocks, from 0. */
	int range;
	int ranges;
	List *partitions; /* OIDs, if only their rows are wanted */
	TimestampTz seen; /* the subscriber has had what was stored for the table before, or 0 */

	List *tables; /* OIDs, if only their changes are wanted */

	RcJsonOptions lines; /* of the JSON format */
} RcOutputOptions;

extern void rc_output_options_parse(List *given, RcOutputOptions *options);
extern void rc_output_options_check_sets(const RcOutputOptions *options);

#endif /* RC_PUBLISH_OPTIONS_H */
