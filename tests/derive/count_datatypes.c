/* Counts datatypes through MPI's profiling interface. */
#include <mpi.h>
#include <stdio.h>

static _Atomic int committed, live;

int MPI_Type_contiguous(int count, MPI_Datatype old, MPI_Datatype *new) {
    live++;
    return PMPI_Type_contiguous(count, old, new);
}

int MPI_Type_create_struct(int count, const int lens[], const MPI_Aint offsets[],
                           const MPI_Datatype parts[], MPI_Datatype *new) {
    live++;
    return PMPI_Type_create_struct(count, lens, offsets, parts, new);
}

int MPI_Type_create_resized(MPI_Datatype old, MPI_Aint lower, MPI_Aint extent, MPI_Datatype *new) {
    live++;
    return PMPI_Type_create_resized(old, lower, extent, new);
}

int MPI_Type_commit(MPI_Datatype *datatype) {
    committed++;
    return PMPI_Type_commit(datatype);
}

int MPI_Type_free(MPI_Datatype *datatype) {
    live--;
    return PMPI_Type_free(datatype);
}

int MPI_Finalize(void) {
    int status = PMPI_Finalize();
    printf("%d committed, %d live\n", committed, live);
    fflush(stdout);
    return status;
}
