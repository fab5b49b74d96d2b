/*-------------------------------------------------------------------------
 *
 * runs.c
 *	  The record of this server's starts.
 *
 * A run lasts from the end of one recovery to the next shutdown or crash.  Each has a random
 * id, which is kept in a file with the place where the run's WAL began.  A snapshot of the
 * whole volume keeps the seal, but cannot know the runs that came after it, and the run in
 * which it was taken ends earlier in it than it did on the original.  So a subscriber that
 * names the run that it last read can tell: see node/50_history.sql.
 *
 * A subscriber whose run is no longer in the file stops, which errs on the safe side.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <unistd.h>

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "access/xlogrecord.h"
#include "access/xlogrecovery.h"
#include "common/controldata_utils.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/shmem.h"
#include "utils/fmgrprotos.h"
#include "utils/pg_lsn.h"
#include "utils/uuid.h"

#include "base/registry.h"
#include "node/runs.h"

#define RUNS_FILE	 "pg_replslot/repcoord.runs"
#define RUNS_NEW	 RUNS_FILE ".new"
#define RUNS_VERSION 1
#define MAX_RUNS	 1000

/* The most WAL that a shutdown checkpoint takes up.  A commit that changes a row takes more than the excess. */
#define CHECKPOINT_SPAN (MAXALIGN(SizeOfXLogRecord + SizeOfXLogRecordDataHeaderShort + sizeof(CheckPoint)) + SizeOfXLogLongPHD)

/* The columns of repcoord.runs(). */
enum
{
	RUN_ID,
	RUN_ENDED,
	RUN_NATTS,
};

typedef struct Run
{
	pg_uuid_t id;
	XLogRecPtr began;
} Run;

typedef struct RunsFile
{
	uint32 version;
	uint32 count;
	Run runs[MAX_RUNS]; /* the latest first */
} RunsFile;

/* In shared memory. */
typedef struct RunsState
{
	XLogRecPtr checkpoint; /* from which the server has started */
	bool recorded;		   /* "file" has the present run, and does not change any more */
	RunsFile file;
} RunsState;

static RunsState *state;
static LWLock *lock;

PG_FUNCTION_INFO_V1(repcoord_runs);

/* The shared memory that the runs need. */
Size
rc_runs_size(void)
{
	return sizeof(RunsState);
}

/* Find that memory. */
void
rc_runs_attach(LWLock *shared_lock)
{
	bool found;
	bool crc_ok;

	state = ShmemInitStruct("repcoord runs", rc_runs_size(), &found);
	lock = shared_lock;
	if (!found)
	{
		state->checkpoint = get_controlfile(DataDir, &crc_ok)->checkPoint;
		state->recorded = false;
	}
}

static void
read_runs(RunsFile *file)
{
	int fd = OpenTransientFile(RUNS_FILE, O_RDONLY | PG_BINARY);
	ssize_t length = fd >= 0 ? read(fd, file, sizeof(RunsFile)) : 0;

	if (length < 0 || (fd < 0 && errno != ENOENT))
		ereport(ERROR, errcode_for_file_access(), errmsg("could not read file \"%s\": %m", RUNS_FILE));
	if (fd >= 0)
		CloseTransientFile(fd);
	if (length != sizeof(RunsFile) || file->version != RUNS_VERSION)
		memset(file, 0, sizeof(RunsFile));
}

static void
write_runs(const RunsFile *file)
{
	int fd = OpenTransientFile(RUNS_NEW, O_WRONLY | O_CREAT | O_TRUNC | PG_BINARY);

	if (fd < 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not create file \"%s\": %m", RUNS_NEW));
	errno = ENOSPC;
	if (write(fd, file, sizeof(RunsFile)) != sizeof(RunsFile) || CloseTransientFile(fd) != 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not write file \"%s\": %m", RUNS_NEW));
	durable_rename(RUNS_NEW, RUNS_FILE, ERROR);
}

/* Add the present run to the record, unless that has been done.  Not during recovery. */
void
rc_runs_record_start(void)
{
	RunsFile *file = &state->file;

	Assert(!RecoveryInProgress());
	LWLockAcquire(lock, LW_EXCLUSIVE);
	if (!state->recorded)
	{
		/* After a clean shutdown nothing has been replayed. */
		XLogRecPtr replayed = GetXLogReplayRecPtr(NULL);

		read_runs(file);
		memmove(&file->runs[1], &file->runs[0], sizeof(Run) * (MAX_RUNS - 1));
		file->runs[0].id = *DatumGetUUIDP(DirectFunctionCall1(gen_random_uuid, (Datum) 0));
		file->runs[0].began = Max(replayed, state->checkpoint + CHECKPOINT_SPAN);
		file->count = Min(file->count, MAX_RUNS - 1) + 1;
		file->version = RUNS_VERSION;
		write_runs(file);
		state->recorded = true;
	}
	LWLockRelease(lock);
}

/* The runs on record, the present one first, each with where it ended.  None on a standby. */
Datum
repcoord_runs(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	rc_shmem_require();
	InitMaterializedSRF(fcinfo, 0);
	if (RecoveryInProgress())
		return (Datum) 0;

	rc_runs_record_start();
	for (uint32 i = 0; i < state->file.count; i++)
	{
		Datum values[RUN_NATTS] = {
			[RUN_ID] = UUIDPGetDatum(&state->file.runs[i].id),
			[RUN_ENDED] = LSNGetDatum(i > 0 ? state->file.runs[i - 1].began : InvalidXLogRecPtr),
		};
		bool nulls[RUN_NATTS] = {[RUN_ENDED] = i == 0};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}

/* The id of the present run.  Not during recovery. */
pg_uuid_t
rc_run_id(void)
{
	static const pg_uuid_t *id;

	if (id == NULL)
	{
		rc_shmem_require();
		rc_runs_record_start();
		id = &state->file.runs[0].id;
	}
	return *id;
}
