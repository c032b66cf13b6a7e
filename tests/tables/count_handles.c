/* Prints how many of MPI's objects were made, and how many were never freed. */
#include <mpi.h>
#include <stdio.h>

static int made, live;

#define COUNT(change, name, parameters, arguments) \
    int MPI_##name parameters {                    \
        made += change > 0;                        \
        live += change;                            \
        return PMPI_##name arguments;              \
    }

COUNT(1, Comm_dup, (MPI_Comm old, MPI_Comm *copy), (old, copy))
COUNT(-1, Comm_free, (MPI_Comm *comm), (comm))
COUNT(1, File_open, (MPI_Comm comm, const char *name, int mode, MPI_Info info, MPI_File *file),
      (comm, name, mode, info, file))
COUNT(-1, File_close, (MPI_File *file), (file))

/* The test calls this where nothing should be open. */
int MPI_Pcontrol(const int level, ...) {
    printf("\nmade %s, %d live\n", made > 0 ? "some" : "none", live);
    return level;
}
