/* The C rank. See ring.rs for what each rank does. */
#include "tracker.h"

enum { TRACKS = 5 };

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    tracker_Track passed[TRACKS], stored[TRACKS];
    MPI_Datatype datatype = tracker_Track_mpi_type();
    MPI_Recv(passed, TRACKS, datatype, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    hid_t file = H5Fopen(argv[1], H5F_ACC_RDONLY, H5P_DEFAULT);
    hid_t dataset = H5Dopen2(file, "tracks", H5P_DEFAULT);
    hid_t type = tracker_Track_hdf5_type();
    if (H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, stored) < 0) {
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    H5Tclose(type);
    H5Dclose(dataset);
    H5Fclose(file);
    MPI_Send(stored, TRACKS, datatype, 0, 0, MPI_COMM_WORLD);

    for (tracker_Track *track = passed; track < passed + TRACKS; track++) {
        track->species = tracker_Species_Pion;
        track->hits[1].pos[2] += track->covariance[1][0] + track->Track_ID;
        track->fitted = !track->fitted;
        track->route[rank] = 'C';
    }
    MPI_Send(passed, TRACKS, datatype, (rank + 1) % size, 0, MPI_COMM_WORLD);

    MPI_Type_free(&datatype);
    return MPI_Finalize();
}
