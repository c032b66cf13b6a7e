/* Prints the most windows that were live at once, and how many are left at the end. */
#include <mpi.h>
#include <stdio.h>

static int live, most;

int MPI_Win_create_dynamic(MPI_Info info, MPI_Comm comm, MPI_Win *window) {
    if (++live > most) most = live;
    return PMPI_Win_create_dynamic(info, comm, window);
}

int MPI_Win_free(MPI_Win *window) {
    live--;
    return PMPI_Win_free(window);
}

int MPI_Finalize(void) {
    int code = PMPI_Finalize();
    printf("at most %d windows, %d left\n", most, live);
    return code;
}
