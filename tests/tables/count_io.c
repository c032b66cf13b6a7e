/* Counts the bytes that this process reads and writes at offsets, which is how MPI-IO moves them. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sys/types.h>

long bytes_read, bytes_written, reads;

#define COUNT(name, buffer, count)                                               \
    ssize_t name(int file, buffer data, size_t len, off_t at) {                  \
        ssize_t (*next)(int, buffer, size_t, off_t) = dlsym(RTLD_NEXT, #name);   \
        ssize_t done = next(file, data, len, at);                                \
        if (done > 0) count;                                                     \
        return done;                                                             \
    }

COUNT(pread, void *, (reads++, bytes_read += done))
COUNT(pread64, void *, (reads++, bytes_read += done))
COUNT(pwrite, const void *, bytes_written += done)
COUNT(pwrite64, const void *, bytes_written += done)
