/* Counts the reductions, scans, broadcasts and barriers that the program makes, and not HDF5 or MPI-IO. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <string.h>

long small_collectives;

static void count(void *caller) {
    Dl_info place;
    if (dladdr(caller, &place) && !strstr(place.dli_fname, ".so")) small_collectives++;
}

#define COUNT(name, parameters, arguments) \
    int MPI_##name parameters { return count(__builtin_return_address(0)), PMPI_##name arguments; }

#define REDUCTION(name) \
    COUNT(name, (const void *s, void *r, int n, MPI_Datatype t, MPI_Op op, MPI_Comm c), (s, r, n, t, op, c))

REDUCTION(Allreduce)
REDUCTION(Scan)
REDUCTION(Exscan)
COUNT(Iallreduce,
      (const void *s, void *r, int n, MPI_Datatype t, MPI_Op op, MPI_Comm c, MPI_Request *request),
      (s, r, n, t, op, c, request))
COUNT(Bcast, (void *b, int n, MPI_Datatype t, int root, MPI_Comm c), (b, n, t, root, c))
COUNT(Barrier, (MPI_Comm c), (c))
