/*-------------------------------------------------------------------------
 *
 * job.h
 *	  Long work on one table, which the worker does in steps between its captures.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_JOB_H
#define RC_MIRROR_JOB_H

typedef enum RcJobStatus
{
	RC_JOB_GOING,
	RC_JOB_WAITING, /* for a lock, or for the stream */
	RC_JOB_OVER,	/* it is committed or given up, and has been freed */
} RcJobStatus;

/* Each kind keeps its state in a struct that starts with this one. A step begins and ends with nothing left to commit. */
typedef struct RcJob RcJob;
struct RcJob
{
	RcJobStatus (*step)(RcJob *job);
	const char *description;
};

#endif /* RC_MIRROR_JOB_H */
