/*-------------------------------------------------------------------------
 *
 * host.c
 *	  The format code's host in a fuzzer.
 *
 * Each allocation is one of its own, so that the sanitizer guards both of its ends.
 * With REPCOORD_FUZZ_SEEDS set, the seeds are first written to that folder.
 *
 *-------------------------------------------------------------------------
 */
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#include "host.h"

/* Past this, act as a server that is out of memory. */
#define MAX_MEMORY (16 * 1024 * 1024)

static void **blocks;
static size_t nblocks;
static size_t room;
static size_t allocated;
static jmp_buf *on_error;
static volatile uint64_t used;

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

void
rc_iceberg_damaged(const char *problem)
{
	if (on_error != NULL)
		longjmp(*on_error, 1);
	fprintf(stderr, "a seed is refused: %s\n", problem);
	abort();
}

void
rc_iceberg_failed(const char *problem)
{
	rc_iceberg_damaged(problem);
}

void
rc_iceberg_bug(const char *condition, const char *file, int line)
{
	fprintf(stderr, "assertion \"%s\" failed at %s:%d\n", condition, file, line);
	abort();
}

static void **
find_block(const void *memory)
{
	size_t i = nblocks - 1;

	while (blocks[i] != memory)
		i--;
	return &blocks[i];
}

void *
rc_arena_resize(RcArena *arena, void *memory, size_t size)
{
	if (on_error != NULL && (size > MAX_MEMORY || (allocated += size) > MAX_MEMORY))
		rc_iceberg_failed("out of memory");
	if (memory != NULL)
	{
		void **block = find_block(memory);

		return *block = realloc(memory, size);
	}
	if (nblocks == room)
		blocks = realloc(blocks, sizeof(void *) * (room += 1024));
	return blocks[nblocks++] = malloc(size);
}

void *
rc_arena_alloc(RcArena *arena, size_t size)
{
	return memset(rc_arena_resize(arena, NULL, size), 0, size);
}

void
rc_arena_free(RcArena *arena, void *memory)
{
	*find_block(memory) = NULL;
	free(memory);
}

static void
free_all(void)
{
	while (nblocks > 0)
		free(blocks[--nblocks]);
	allocated = 0;
}

void
fuzz_use(RcSpan bytes)
{
	used += rc_span_hash(bytes);
}

void
fuzz_seed(RcSpan file)
{
	static int count;
	char path[4096];
	FILE *out;

	fuzz_read(file);
	snprintf(path, sizeof(path), "%s/seed-%d", getenv("REPCOORD_FUZZ_SEEDS"), count++);
	out = fopen(path, "wb");
	if (out == NULL || fwrite(file.data, file.length, 1, out) != 1 || fclose(out) != 0)
	{
		perror(path);
		exit(1);
	}
}

int
LLVMFuzzerInitialize(int *argc, char ***argv)
{
	if (getenv("REPCOORD_FUZZ_SEEDS") != NULL)
		fuzz_make_seeds();
	free_all();
	return 0;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	jmp_buf here;

	on_error = &here;
	if (setjmp(here) == 0)
		fuzz_read((RcSpan){data, size});
	on_error = NULL;
	free_all();
	return 0;
}
