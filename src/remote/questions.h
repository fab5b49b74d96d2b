/*-------------------------------------------------------------------------
 *
 * questions.h
 *	  Asking many nodes side by side.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_REMOTE_QUESTIONS_H
#define RC_REMOTE_QUESTIONS_H

#include "remote/connection.h"

typedef struct RcQuestion
{
	RcConnectOptions options;
	const char *sql;

	/* The outcome. */
	char *value; /* the first of the last rows */
	ErrorData *error;
	TimestampTz asked_at;
	TimestampTz answered_at;
} RcQuestion;

extern void rc_questions_ask(RcQuestion *questions, int count, int timeout_ms);

#endif /* RC_REMOTE_QUESTIONS_H */
