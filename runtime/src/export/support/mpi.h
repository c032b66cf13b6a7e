#ifndef H5MPI_MPI_SUPPORT
#define H5MPI_MPI_SUPPORT
#include <mpi.h>

/* Frees the parts that are not MPI's own. */
static inline MPI_Datatype h5mpi_mpi_struct(int count, const int *lens, const MPI_Aint *offsets,
                                            MPI_Datatype *parts, MPI_Aint size) {
    MPI_Datatype loose, type;
    MPI_Type_create_struct(count, lens, offsets, parts, &loose);
    MPI_Type_create_resized(loose, 0, size, &type);
    MPI_Type_commit(&type);
    MPI_Type_free(&loose);
    for (int i = 0; i < count; i++) {
        int integers, addresses, datatypes, combiner;
        MPI_Type_get_envelope(parts[i], &integers, &addresses, &datatypes, &combiner);
        if (combiner != MPI_COMBINER_NAMED) MPI_Type_free(&parts[i]);
    }
    return type;
}
#endif
