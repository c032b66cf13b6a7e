/* Both C and C++. The headers before ours define macros with the names of members. */
#ifndef __cplusplus
#include <complex.h>
#endif
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "hard.h"
#include "other.h"
/* The guard must hold. */
#include "hard.h"

static void show(hid_t file, const char *name, size_t size, MPI_Datatype datatype, hid_t type) {
    unsigned char *bytes = (unsigned char *)malloc(2 * size);
    for (size_t i = 0; i < 2 * size; i++) bytes[i] = i % 101;
    MPI_Send(bytes, 2, datatype, 0, 0, MPI_COMM_WORLD);
    MPI_Type_free(&datatype);
    free(bytes);
    if (H5Tcommit2(file, name, type, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT) < 0) abort();
    H5Tclose(type);
}

#define SHOW(T) show(file, #T, sizeof(hard_##T), hard_##T##_mpi_type(), hard_##T##_hdf5_type())

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    hid_t file = H5Fcreate(argv[1], H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    SHOW(Kinds);
    SHOW(Names);
    SHOW(Misaligned);
    H5Fclose(file);

    /* Ids count up, so any that is live between these two has leaked. */
    hid_t first = H5Tcopy(H5T_C_S1);
    H5Tclose(other_Kinds_hdf5_type());
    hid_t last = H5Tcopy(H5T_C_S1);
    for (hid_t id = first + 1; id < last; id++) {
        if (H5Iis_valid(id)) abort();
    }
    return MPI_Finalize();
}
