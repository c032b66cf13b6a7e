/* Preloaded, this reports messages, and makes shared memory run short as $SHORTAGE says. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

int messages_sent;

static int shortage_is(const char *kind) {
    const char *chosen = getenv("SHORTAGE");
    int started;
    PMPI_Initialized(&started);
    return chosen && !strcmp(chosen, kind) && started;
}

int MPI_Isend(const void *buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
              MPI_Request *request) {
    messages_sent++;
    return PMPI_Isend(buffer, count, type, to, tag, comm, request);
}

int statvfs64(const char *path, struct statvfs64 *disk) {
    int (*next)(const char *, struct statvfs64 *) = dlsym(RTLD_NEXT, "statvfs64");
    int code = next(path, disk);
    if (getenv("DISK_IS_FULL")) disk->f_bavail = disk->f_bfree = 0;
    return code;
}

int MPI_Win_allocate_shared(MPI_Aint len, int unit, MPI_Info info, MPI_Comm comm, void *base,
                            MPI_Win *window) {
    if (shortage_is("refused")) return MPI_ERR_NO_MEM;
    int rank, code = PMPI_Win_allocate_shared(len, unit, info, comm, base, window);
    PMPI_Comm_rank(comm, &rank);
    if (shortage_is("pages") && rank == 1) {
        /* Touching the pages of an empty file raises SIGBUS, as on a full /dev/shm. */
        uintptr_t page = getpagesize(), start;
        PMPI_Win_shared_query(*window, 0, &len, &unit, &start);
        mmap((void *)((start + page - 1) / page * page), len - page, PROT_READ | PROT_WRITE,
             MAP_SHARED | MAP_FIXED, memfd_create("empty", 0), 0);
    }
    return code;
}
