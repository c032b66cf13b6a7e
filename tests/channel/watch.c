/* Preloaded, this is an MPI with the fewest tags that the standard allows, whose counts overflow
   past 16 MiB. It also prints the most communicators and windows that were live at once, and how many
   are left at the end. */
#include <mpi.h>
#include <stdio.h>

enum { GREATEST_COUNT = 16 << 20 };

static int greatest_tag = 32767, live, most;

static int made(int code) {
    if (++live > most) most = live;
    return code;
}

int MPI_Comm_get_attr(MPI_Comm comm, int key, void *value, int *found) {
    int code = PMPI_Comm_get_attr(comm, key, value, found);
    if (key == MPI_TAG_UB && *found) *(int **)value = &greatest_tag;
    return code;
}

int MPI_Isend(const void *buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
              MPI_Request *request) {
    if (count > GREATEST_COUNT) return MPI_ERR_COUNT;
    return tag > greatest_tag ? MPI_ERR_TAG : PMPI_Isend(buffer, count, type, to, tag, comm, request);
}

int MPI_Irecv(void *buffer, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
              MPI_Request *request) {
    return tag > greatest_tag ? MPI_ERR_TAG : PMPI_Irecv(buffer, count, type, from, tag, comm, request);
}

int MPI_Bcast(void *buffer, int count, MPI_Datatype type, int root, MPI_Comm comm) {
    return count > GREATEST_COUNT ? MPI_ERR_COUNT : PMPI_Bcast(buffer, count, type, root, comm);
}

int MPI_Comm_dup(MPI_Comm comm, MPI_Comm *copy) { return made(PMPI_Comm_dup(comm, copy)); }

int MPI_Comm_split(MPI_Comm comm, int color, int key, MPI_Comm *part) {
    return made(PMPI_Comm_split(comm, color, key, part));
}

int MPI_Comm_split_type(MPI_Comm comm, int type, int key, MPI_Info info, MPI_Comm *part) {
    return made(PMPI_Comm_split_type(comm, type, key, info, part));
}

int MPI_Win_allocate_shared(MPI_Aint len, int unit, MPI_Info info, MPI_Comm comm, void *base,
                            MPI_Win *window) {
    return made(PMPI_Win_allocate_shared(len, unit, info, comm, base, window));
}

int MPI_Comm_free(MPI_Comm *comm) {
    live--;
    return PMPI_Comm_free(comm);
}

int MPI_Win_free(MPI_Win *window) {
    live--;
    return PMPI_Win_free(window);
}

int MPI_Finalize(void) {
    int code = PMPI_Finalize();
    printf("%s handles at once, %d left\n", most <= 20 ? "few" : "many", live);
    return code;
}
