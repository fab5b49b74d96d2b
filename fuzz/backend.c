/*-------------------------------------------------------------------------
 *
 * backend.c
 *	  Runs libFuzzer from an SQL function, in a server in single-user mode.
 *
 * The code under test thus has the real palloc(), errors, encodings and types, and
 * the values that it lets through meet the functions that would have to bear them.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <signal.h>

#include "access/xact.h"
#include "fmgr.h"
#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/varlena.h"

#include "backend.h"

/* A few bytes can rightly announce a gigabyte. Past this, act as a server that is out of memory. */
#define MAX_ALLOCATION (1024 * 1024)

PG_MODULE_MAGIC;

PG_FUNCTION_INFO_V1(fuzz);

extern int LLVMFuzzerRunDriver(int *argc, char ***argv, int (*test)(const uint8_t *data, size_t size));

/* The linker's --wrap leads the tested code's calls here. */
extern void *__real_palloc(Size size);
extern void *__wrap_palloc(Size size);
extern void __real_enlargeStringInfo(StringInfo text, int needed);
extern void __wrap_enlargeStringInfo(StringInfo text, int needed);

static const char *corpus;

static void
check_allocation(Size size)
{
	if (size > MAX_ALLOCATION && AllocSizeIsValid(size))
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
}

void *
__wrap_palloc(Size size)
{
	check_allocation(size);
	return __real_palloc(size);
}

void
__wrap_enlargeStringInfo(StringInfo text, int needed)
{
	check_allocation(needed);
	__real_enlargeStringInfo(text, needed);
}

void
fuzz_add_seed(const char *data, int length)
{
	static int count;
	char *path = psprintf("%s/seed-%d", corpus, count++);
	FILE *out = fopen(path, "wb");

	if (out == NULL || fwrite(data, length, 1, out) != 1 || fclose(out) != 0)
		elog(ERROR, "could not write \"%s\": %m", path);
	fuzz_input(data, length);
}

static int
test_input(const uint8_t *data, size_t size)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;

	/* Its memory goes with the rollback. */
	BeginInternalSubTransaction(NULL);
	PG_TRY();
	{
		fuzz_input((const char *) data, (int) size);
	}
	PG_CATCH();
	{
		if (ERRCODE_TO_CATEGORY(geterrcode()) == ERRCODE_INTERNAL_ERROR)
		{
			EmitErrorReport();
			abort();
		}
		FlushErrorState();
	}
	PG_END_TRY();
	RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = owner;
	return 0;
}

/* Takes libFuzzer's arguments with commas between them, the corpus last. It ends the process. */
Datum
fuzz(PG_FUNCTION_ARGS)
{
	List *words;
	char **argv;
	int argc = 0;
	ListCell *cell;

	if (!SplitDirectoriesString(psprintf("fuzz,%s", text_to_cstring(PG_GETARG_TEXT_PP(0))), ',', &words))
		elog(ERROR, "the arguments are not a list");
	argv = palloc0(sizeof(char *) * (list_length(words) + 1));
	foreach(cell, words)
		argv[argc++] = lfirst(cell);
	corpus = llast(words);
	fuzz_add_seeds();

	/* libFuzzer leaves alone a signal that has a handler. */
	signal(SIGALRM, SIG_DFL);
	signal(SIGFPE, SIG_DFL);
	PG_RETURN_INT32(LLVMFuzzerRunDriver(&argc, &argv, test_input));
}
