/* Counts the calls of `fdatasync`, which MPI libraries do not use. */
#define _GNU_SOURCE
#include <mpi.h>
#include <sys/syscall.h>
#include <unistd.h>

static int syncs;

int fdatasync(int file) {
    syncs++;
    return syscall(SYS_fdatasync, file);
}

/* As in MPICH 4 and 5 on Lustre. */
int MPI_File_sync(MPI_File file) { return MPI_SUCCESS; }

/* Gives the count since it was last called. */
int MPI_Pcontrol(const int level, ...) {
    int count = syncs;
    syncs = 0;
    return count;
}
