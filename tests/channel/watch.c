/* Preloaded, this is an MPI with the fewest tags that the standard allows, whose counts overflow
   past 16 MiB, and whose sends fail with one tag. At the end it prints the most communicators and
   windows that were live at once, how many are left, the messages that the rank has sent, and its
   bytes in each collective. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { GREATEST_COUNT = 16 << 20, FAILING_TAG = 4242 };

static int greatest_tag = 32767, live, most;
static long messages, broadcast, gathered, all_gathered, scattered, all_to_all, tests;

static int made(int code) {
    if (++live > most) most = live;
    return code;
}

int MPI_Comm_get_attr(MPI_Comm comm, int key, void *value, int *found) {
    int code = PMPI_Comm_get_attr(comm, key, value, found);
    if (key != MPI_TAG_UB || !*found) return code;
    if (getenv("WATCH_KEEPS_TAGS")) greatest_tag = **(int **)value;
    *(int **)value = &greatest_tag;
    return code;
}

int MPI_Isend(const void *buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
              MPI_Request *request) {
    messages++;
    if (count > GREATEST_COUNT) return MPI_ERR_COUNT;
    if (tag == FAILING_TAG) return MPI_ERR_OTHER;
    return tag > greatest_tag ? MPI_ERR_TAG : PMPI_Isend(buffer, count, type, to, tag, comm, request);
}

int MPI_Issend(const void *buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
               MPI_Request *request) {
    messages++;
    return tag > greatest_tag ? MPI_ERR_TAG : PMPI_Issend(buffer, count, type, to, tag, comm, request);
}

int MPI_Irecv(void *buffer, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
              MPI_Request *request) {
    return tag > greatest_tag ? MPI_ERR_TAG : PMPI_Irecv(buffer, count, type, from, tag, comm, request);
}

int MPI_Bcast(void *buffer, int count, MPI_Datatype type, int root, MPI_Comm comm) {
    broadcast += count;
    return count > GREATEST_COUNT ? MPI_ERR_COUNT : PMPI_Bcast(buffer, count, type, root, comm);
}

int MPI_Gatherv(const void *from, int count, MPI_Datatype sent, void *to, const int *counts,
                const int *places, MPI_Datatype got, int root, MPI_Comm comm) {
    gathered += count;
    return PMPI_Gatherv(from, count, sent, to, counts, places, got, root, comm);
}

int MPI_Allgatherv(const void *from, int count, MPI_Datatype sent, void *to, const int *counts,
                   const int *places, MPI_Datatype got, MPI_Comm comm) {
    all_gathered += count;
    return PMPI_Allgatherv(from, count, sent, to, counts, places, got, comm);
}

int MPI_Scatterv(const void *from, const int *counts, const int *places, MPI_Datatype sent, void *to,
                 int count, MPI_Datatype got, int root, MPI_Comm comm) {
    scattered += count;
    return PMPI_Scatterv(from, counts, places, sent, to, count, got, root, comm);
}

int MPI_Alltoallv(const void *from, const int *sent_counts, const int *sent_places, MPI_Datatype sent,
                  void *to, const int *counts, const int *places, MPI_Datatype got, MPI_Comm comm) {
    int size;
    PMPI_Comm_size(comm, &size);
    for (int rank = 0; rank < size; rank++) all_to_all += counts[rank];
    return PMPI_Alltoallv(from, sent_counts, sent_places, sent, to, counts, places, got, comm);
}

long tests_so_far(void) { return tests; }

int MPI_Test(MPI_Request *request, int *is_complete, MPI_Status *status) {
    tests++;
    return PMPI_Test(request, is_complete, status);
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
    int rank;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int code = PMPI_Finalize();
    printf("rank %d: %ld messages, Bcast %ld, Gatherv %ld, Allgatherv %ld, Scatterv %ld, Alltoallv %ld\n",
           rank, messages, broadcast, gathered, all_gathered, scattered, all_to_all);
    printf("%s handles at once, %d left\n", most <= 20 ? "few" : "many", live);
    return code;
}
