/* Counts the collective calls of h5mpi and of HDF5. */
#include <mpi.h>

long collective_calls;

#define COUNT(name, parameters, arguments) \
    int MPI_##name parameters { return collective_calls++, PMPI_##name arguments; }

COUNT(Allreduce, (const void *s, void *r, int n, MPI_Datatype t, MPI_Op op, MPI_Comm c),
      (s, r, n, t, op, c))
COUNT(Iallreduce,
      (const void *s, void *r, int n, MPI_Datatype t, MPI_Op op, MPI_Comm c, MPI_Request *request),
      (s, r, n, t, op, c, request))
COUNT(Exscan, (const void *s, void *r, int n, MPI_Datatype t, MPI_Op op, MPI_Comm c),
      (s, r, n, t, op, c))
COUNT(Alltoall, (const void *s, int n, MPI_Datatype t, void *r, int m, MPI_Datatype u, MPI_Comm c),
      (s, n, t, r, m, u, c))
COUNT(Bcast, (void *b, int n, MPI_Datatype t, int root, MPI_Comm c), (b, n, t, root, c))
COUNT(Barrier, (MPI_Comm c), (c))
COUNT(File_write_at_all,
      (MPI_File f, MPI_Offset at, const void *b, int n, MPI_Datatype t, MPI_Status *status),
      (f, at, b, n, t, status))
