/*-------------------------------------------------------------------------
 *
 * errors.h
 *	  Which errors are a row's own fault.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_BASE_ERRORS_H
#define RC_BASE_ERRORS_H

/* Errors with which we ourselves hold a stream, and stop one until resume(). */
#define RC_ERRCODE_HOLD MAKE_SQLSTATE('5', '5', 'R', '0', '1')
#define RC_ERRCODE_STOP MAKE_SQLSTATE('5', '5', 'R', '0', '2')

/* Errors that stop a mirror, since they will not pass by themselves. A rejoin mends the second. */
#define RC_ERRCODE_MIRROR_STOPPED MAKE_SQLSTATE('5', '5', 'R', '0', '3')
#define RC_ERRCODE_MIRROR_LOST	  MAKE_SQLSTATE('5', '5', 'R', '0', '4')

/* A worker's write for a tenant that it does not serve. Applications go by this one. */
#define RC_ERRCODE_TENANT_ELSEWHERE MAKE_SQLSTATE('5', '5', 'R', '1', '0')

/*
 * Would the same row be refused again, while other rows get through? Triggers may
 * raise any code at all, so this lists the errors that are not like that: those
 * that pass by themselves, and those that say that the schema is wrong.
 */
static inline bool
rc_error_blames_row(int code)
{
	switch (ERRCODE_TO_CATEGORY(code))
	{
		case ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION:
			return code == ERRCODE_WRONG_OBJECT_TYPE;
		case ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE:
			return code == ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE;
		case ERRCODE_CONFIG_FILE_ERROR:
		case ERRCODE_CONNECTION_EXCEPTION:
		case ERRCODE_INSUFFICIENT_RESOURCES:
		case ERRCODE_INTERNAL_ERROR:
		case ERRCODE_INVALID_SCHEMA_NAME:
		case ERRCODE_INVALID_TRANSACTION_STATE:
		case ERRCODE_OPERATOR_INTERVENTION:
		case ERRCODE_SYSTEM_ERROR:
		case ERRCODE_TRANSACTION_ROLLBACK:
			return false;
		default:
			return true;
	}
}

#endif /* RC_BASE_ERRORS_H */
