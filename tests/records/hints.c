/* Prints a hint as MPI receives it. */
#include <mpi.h>
#include <stdio.h>

int MPI_File_open(MPI_Comm comm, const char *name, int mode, MPI_Info info, MPI_File *file) {
    char value[32];
    int found = 0;
    MPI_Info_get(info, "striping_factor", sizeof value - 1, value, &found);
    if (found) {
        printf("%s with striping_factor %s\n", mode & MPI_MODE_CREATE ? "create" : "open", value);
        fflush(stdout);
    }
    return PMPI_File_open(comm, name, mode, info, file);
}
