#ifndef H5MPI_HDF5_SUPPORT
#define H5MPI_HDF5_SUPPORT
#include <hdf5.h>

/* After a failure the type is closed and negative. These all close the parts that they take. */
static inline void h5mpi_hdf5_check(hid_t *type, herr_t status) {
    if (status >= 0 || *type < 0) return;
    H5Tclose(*type);
    *type = -1;
}

static inline void h5mpi_hdf5_member(hid_t *type, const char *name, size_t offset, hid_t part) {
    h5mpi_hdf5_check(type, H5Tinsert(*type, name, offset, part));
    H5Tclose(part);
}

static inline void h5mpi_hdf5_label(hid_t *type, const char *name, const void *value) {
    h5mpi_hdf5_check(type, H5Tenum_insert(*type, name, value));
}

static inline hid_t h5mpi_hdf5_array(hid_t part, unsigned rank, const hsize_t *dims) {
    hid_t type = H5Tarray_create2(part, rank, dims);
    H5Tclose(part);
    return type;
}

static inline hid_t h5mpi_hdf5_bool(void) {
    const int8_t values[] = {0, 1};
    hid_t type = H5Tenum_create(H5T_NATIVE_INT8);
    h5mpi_hdf5_label(&type, "FALSE", &values[0]);
    h5mpi_hdf5_label(&type, "TRUE", &values[1]);
    return type;
}

static inline hid_t h5mpi_hdf5_f16(void) {
    hid_t type = H5Tcopy(H5T_NATIVE_FLOAT);
    h5mpi_hdf5_check(&type, H5Tset_fields(type, 15, 10, 5, 0, 10));
    h5mpi_hdf5_check(&type, H5Tset_size(type, 2));
    h5mpi_hdf5_check(&type, H5Tset_ebias(type, 15));
    return type;
}

static inline hid_t h5mpi_hdf5_complex(hid_t predefined) {
    size_t size = H5Tget_size(predefined);
    hid_t type = H5Tcreate(H5T_COMPOUND, 2 * size);
    h5mpi_hdf5_member(&type, "r", 0, H5Tcopy(predefined));
    h5mpi_hdf5_member(&type, "i", size, H5Tcopy(predefined));
    return type;
}

static inline hid_t h5mpi_hdf5_text(size_t size) {
    hid_t type = H5Tcopy(H5T_C_S1);
    h5mpi_hdf5_check(&type, H5Tset_cset(type, H5T_CSET_UTF8));
    h5mpi_hdf5_check(&type, H5Tset_strpad(type, H5T_STR_NULLPAD));
    h5mpi_hdf5_check(&type, H5Tset_size(type, size));
    return type;
}
#endif
