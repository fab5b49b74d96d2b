/*
 * ASan sees only the large blocks that palloc carves its chunks from.  But a server built
 * with USE_VALGRIND says which bytes are in use, through the macros of this header.  This
 * stand-in passes that on to ASan, if it is loaded, which then also catches the overrun of
 * a chunk, the use of a freed one, and the use of a buffer that is no longer pinned.
 */
#ifndef RC_MEMCHECK_H
#define RC_MEMCHECK_H

#include <stddef.h>

extern void __asan_poison_memory_region(const volatile void *start, size_t size) __attribute__((weak));
extern void __asan_unpoison_memory_region(const volatile void *start, size_t size) __attribute__((weak));

#define RC_TELL_ASAN(function, start, size) (function ? function(start, size) : (void) 0)

#define VALGRIND_MAKE_MEM_NOACCESS(start, size)			 RC_TELL_ASAN(__asan_poison_memory_region, start, size)
#define VALGRIND_MAKE_MEM_DEFINED(start, size)			 RC_TELL_ASAN(__asan_unpoison_memory_region, start, size)
#define VALGRIND_MAKE_MEM_UNDEFINED(start, size)		 VALGRIND_MAKE_MEM_DEFINED(start, size)
#define VALGRIND_MEMPOOL_ALLOC(pool, start, size)		 VALGRIND_MAKE_MEM_DEFINED(start, size)
#define VALGRIND_MEMPOOL_CHANGE(pool, from, start, size) VALGRIND_MAKE_MEM_DEFINED(start, size)

/* The server marks freed memory as it overwrites it, and ASan does not know what is undefined. */
#define VALGRIND_MEMPOOL_FREE(pool, start)			  ((void) 0)
#define VALGRIND_CREATE_MEMPOOL(pool, margin, zeroed) ((void) 0)
#define VALGRIND_DESTROY_MEMPOOL(pool)				  ((void) 0)
#define VALGRIND_CHECK_MEM_IS_DEFINED(start, size)	  ((void) 0)

#endif /* RC_MEMCHECK_H */
