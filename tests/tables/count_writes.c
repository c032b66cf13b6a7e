/* Counts the bytes that HDF5 hands to MPI-IO, in collective and in independent calls. */
#include <mpi.h>
#include <stdio.h>

static long collective, independent;

static long bytes(int count, MPI_Datatype type) {
    int size;
    PMPI_Type_size(type, &size);
    return (long)count * size;
}

int MPI_File_write_at_all(MPI_File file, MPI_Offset offset, const void *from, int count,
                          MPI_Datatype type, MPI_Status *status) {
    collective += bytes(count, type);
    return PMPI_File_write_at_all(file, offset, from, count, type, status);
}

int MPI_File_write_at(MPI_File file, MPI_Offset offset, const void *from, int count,
                      MPI_Datatype type, MPI_Status *status) {
    independent += bytes(count, type);
    return PMPI_File_write_at(file, offset, from, count, type, status);
}

int MPI_Finalize(void) {
    printf("\ncollective %ld\nindependent %ld\n", collective, independent);
    fflush(stdout);
    return PMPI_Finalize();
}
