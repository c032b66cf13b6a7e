/* Makes every `pwrite` fail while the file $H5MPI_SCRATCH/full exists, as on a file system that
 * cannot set room aside. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

ssize_t pwrite(int file, const void *from, size_t len, off_t offset) {
    char flag[4096];
    snprintf(flag, sizeof flag, "%s/full", getenv("H5MPI_SCRATCH"));
    if (access(flag, F_OK) == 0) {
        errno = ENOSPC;
        return -1;
    }
    ssize_t (*real)(int, const void *, size_t, off_t) = dlsym(RTLD_NEXT, "pwrite");
    return real(file, from, len, offset);
}

ssize_t pwrite64(int file, const void *from, size_t len, off64_t offset) {
    return pwrite(file, from, len, offset);
}
