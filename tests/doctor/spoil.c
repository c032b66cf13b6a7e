/* An MPI, or a zlib, with bugs on its last rank. SPOIL lists them. No name holds another. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

static int spoils(const char *bug) {
    int rank, size;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    PMPI_Comm_size(MPI_COMM_WORLD, &size);
    return rank == size - 1 && strstr(getenv("SPOIL"), bug);
}

static int is_derived(MPI_Datatype type) {
    int integers, addresses, types, combiner;
    PMPI_Type_get_envelope(type, &integers, &addresses, &types, &combiner);
    return combiner != MPI_COMBINER_NAMED;
}

int MPI_Get_library_version(char *text, int *len) {
    int code = PMPI_Get_library_version(text, len), started;
    PMPI_Initialized(&started);
    if (started && spoils("version")) text[0] = '?';
    return code;
}

int MPI_Type_create_resized(MPI_Datatype old, MPI_Aint lb, MPI_Aint extent, MPI_Datatype *type) {
    return PMPI_Type_create_resized(old, lb, spoils("extent") && extent == 24 ? 16 : extent, type);
}

int MPI_Get_elements_x(const MPI_Status *status, MPI_Datatype type, MPI_Count *count) {
    int code = PMPI_Get_elements_x(status, type, count);
    if (spoils("count") && is_derived(type) && *count > 0) --*count;
    return code;
}

int MPI_Type_create_subarray(int axes, const int whole[], const int part[], const int start[],
                             int order, MPI_Datatype old, MPI_Datatype *type) {
    if (spoils("subarray")) order = MPI_ORDER_FORTRAN;
    if (spoils("refusal")) axes = -1;
    if (spoils("crash")) raise(SIGKILL);
    return PMPI_Type_create_subarray(axes, whole, part, start, order, old, type);
}

int MPI_Allreduce(const void *from, void *to, int count, MPI_Datatype type, MPI_Op op,
                  MPI_Comm comm) {
    int code = PMPI_Allreduce(from, to, count, type, op, comm);
    if (spoils("sum") && type == MPI_DOUBLE) ((double *)to)[count - 1] = 0;
    return code;
}

int MPI_Put(const void *from, int count, MPI_Datatype type, int rank, MPI_Aint at, int target_count,
            MPI_Datatype target_type, MPI_Win window) {
    int lost = spoils("put");
    return PMPI_Put(from, count - lost, type, rank, at, target_count - lost, target_type, window);
}

int MPI_Accumulate(const void *from, int count, MPI_Datatype type, int rank, MPI_Aint at,
                   int target_count, MPI_Datatype target_type, MPI_Op op, MPI_Win window) {
    if (spoils("accumulate")) return MPI_SUCCESS;
    return PMPI_Accumulate(from, count, type, rank, at, target_count, target_type, op, window);
}

int MPI_Fetch_and_op(const void *from, void *to, MPI_Datatype type, int rank, MPI_Aint at,
                     MPI_Op op, MPI_Win window) {
    int code = PMPI_Fetch_and_op(from, to, type, rank, at, op, window);
    if (spoils("fetch")) {
        PMPI_Win_flush(rank, window);
        *(double *)to += 1;
    }
    return code;
}

int MPI_Win_shared_query(MPI_Win window, int rank, MPI_Aint *size, int *unit, void *base) {
    return PMPI_Win_shared_query(window, rank + spoils("shared"), size, unit, base);
}

typedef int Write(MPI_File, MPI_Offset, const void *, int, MPI_Datatype, MPI_Status *);

/* Reports the whole write, but its last bytes are zeros. */
static int lose_tail(Write *write, MPI_File file, MPI_Offset at, const void *from, int count,
                     MPI_Datatype type, MPI_Status *status) {
    int room, len = 0;
    PMPI_Pack_size(count, type, MPI_COMM_SELF, &room);
    if (room < 8) return write(file, at, from, count, type, status);
    char *bytes = malloc(room);
    PMPI_Pack(from, count, type, bytes, room, &len, MPI_COMM_SELF);
    memset(bytes + len - 8, 0, 8);
    int code = write(file, at, bytes, len, MPI_BYTE, status);
    free(bytes);
    return code;
}

int MPI_File_write_at_all(MPI_File file, MPI_Offset at, const void *from, int count,
                          MPI_Datatype type, MPI_Status *status) {
    if (spoils("tail")) return lose_tail(PMPI_File_write_at_all, file, at, from, count, type, status);
    return PMPI_File_write_at_all(file, at, from, count, type, status);
}

int MPI_File_write_at(MPI_File file, MPI_Offset at, const void *from, int count, MPI_Datatype type,
                      MPI_Status *status) {
    if (spoils("write") && is_derived(type))
        return lose_tail(PMPI_File_write_at, file, at, from, count, type, status);
    return PMPI_File_write_at(file, at, from, count, type, status);
}

int MPI_File_read_at_all(MPI_File file, MPI_Offset at, void *to, int count, MPI_Datatype type,
                         MPI_Status *status) {
    int code = PMPI_File_read_at_all(file, at, to, count, type, status);
    if (spoils("read") && count > 0) ++*(char *)to;
    return code;
}

int compress2(char *to, unsigned long *room, char *from, unsigned long len, int level) {
    int (*real)(char *, unsigned long *, char *, unsigned long, int) = dlsym(RTLD_NEXT, "compress2");
    if (spoils("zlib")) from[0] = 0;
    return real(to, room, from, len, level);
}
