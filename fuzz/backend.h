/*-------------------------------------------------------------------------
 *
 * backend.h
 *	  What the fuzzers that run inside a server share.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_FUZZ_BACKEND_H
#define RC_FUZZ_BACKEND_H

/* Each fuzzer defines these. The first may raise any error but an internal one. */
extern void fuzz_input(const char *data, int length);
extern void fuzz_add_seeds(void);

/* Checks that the input passes without an error, and saves it. */
extern void fuzz_add_seed(const char *data, int length);

#endif /* RC_FUZZ_BACKEND_H */
