/*-------------------------------------------------------------------------
 *
 * host.h
 *	  What the fuzzers share: the format code's host, and a way to make seeds.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_FUZZ_HOST_H
#define RC_FUZZ_HOST_H

#include "mirror/iceberg/bytes.h"

/* Each fuzzer defines these. */
extern void fuzz_read(RcSpan file);
extern void fuzz_make_seeds(void);

/* Checks that the file reads without an error, and saves it. */
extern void fuzz_seed(RcSpan file);

/* Touches every byte, so that the sanitizer sees a span that is too long. */
extern void fuzz_use(RcSpan bytes);

#endif /* RC_FUZZ_HOST_H */
