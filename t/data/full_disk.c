/*-------------------------------------------------------------------------
 *
 * full_disk.c
 *	  A full disk for a test's server, which loads this through LD_PRELOAD.
 *
 * While the symbolic link "full" exists beside the data directory, writes to files
 * under the folder that it names fail with ENOSPC. The first to do so leaves the link
 * "refused" there. That takes no privileges, as a small file system would.
 *
 *-------------------------------------------------------------------------
 */
#define _GNU_SOURCE

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

/* A server's processes run in its data directory. */
static bool
is_full(int fd)
{
	char folder[PATH_MAX];
	char descriptor[32];
	char file[PATH_MAX];
	int saved_errno = errno;
	ssize_t length = readlink("../full", folder, sizeof(folder));
	bool full = false;

	if (length > 0)
	{
		snprintf(descriptor, sizeof(descriptor), "/proc/self/fd/%d", fd);
		full = readlink(descriptor, file, sizeof(file)) > length && memcmp(file, folder, length) == 0;
	}
	if (full && symlink(folder, "../refused") != 0 && errno != EEXIST)
		perror("could not record a refused write");
	errno = full ? ENOSPC : saved_errno;
	return full;
}

#define REFUSE(type, name, failure, parameters, arguments) \
	type name parameters \
	{ \
		static __typeof__(name) *real; \
\
		if (real == NULL) \
			real = dlsym(RTLD_NEXT, #name); \
		return is_full(fd) ? (failure) : real arguments; \
	}

/* clang-format off */
REFUSE(ssize_t, write, -1, (int fd, const void *data, size_t size), (fd, data, size))
REFUSE(ssize_t, pwrite, -1, (int fd, const void *data, size_t size, off_t at), (fd, data, size, at))
REFUSE(ssize_t, pwrite64, -1, (int fd, const void *data, size_t size, off64_t at), (fd, data, size, at))
REFUSE(ssize_t, pwritev, -1, (int fd, const struct iovec *parts, int count, off_t at), (fd, parts, count, at))
REFUSE(ssize_t, pwritev64, -1, (int fd, const struct iovec *parts, int count, off64_t at), (fd, parts, count, at))
REFUSE(int, posix_fallocate, ENOSPC, (int fd, off_t at, off_t size), (fd, at, size))
REFUSE(int, posix_fallocate64, ENOSPC, (int fd, off64_t at, off64_t size), (fd, at, size))
