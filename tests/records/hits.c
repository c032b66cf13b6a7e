/* In the given directory, checks ours.bin through MPI-IO, and writes the same hits with
 * MPI-IO and with fwrite. */
#include <assert.h>
#include <mpi.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { EACH = 4, ALL = 8 };

struct hit {
    int8_t layer;
    double pos[2];
    int32_t id;
};

static void fill(struct hit *hits, int first, int count) {
    memset(hits, 0xaa, count * sizeof *hits);
    for (int i = 0; i < count; i++) {
        int row = first + i;
        hits[i].layer = row;
        hits[i].pos[0] = row + 0.5;
        hits[i].pos[1] = -row;
        hits[i].id = 1000 * row;
    }
}

int main(int argc, char **argv) {
    int rank, size, lens[] = {1, 2, 1};
    MPI_Aint offsets[] = {offsetof(struct hit, layer), offsetof(struct hit, pos),
                          offsetof(struct hit, id)};
    MPI_Datatype types[] = {MPI_INT8_T, MPI_DOUBLE, MPI_INT32_T}, fields, type;
    MPI_File file;
    struct hit expected[ALL], found[EACH];

    MPI_Init(&argc, &argv);
    assert(chdir(argv[1]) == 0);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_Type_create_struct(3, lens, offsets, types, &fields);
    MPI_Type_create_resized(fields, 0, sizeof(struct hit), &type);
    MPI_Type_commit(&type);
    MPI_Type_size(type, &size);
    MPI_Offset start = rank * EACH * size;

    fill(expected, rank * EACH, EACH);
    memset(found, 0xaa, sizeof found);
    MPI_File_open(MPI_COMM_WORLD, "./ours.bin", MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    MPI_File_read_at_all(file, start, found, EACH, type, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    assert(memcmp(found, expected, sizeof found) == 0);

    MPI_File_open(MPI_COMM_WORLD, "./mpi.bin", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL,
                  &file);
    MPI_File_write_at_all(file, start, expected, EACH, type, MPI_STATUS_IGNORE);
    MPI_File_close(&file);

    if (rank == 0) {
        FILE *plain = fopen("fwrite.bin", "wb");
        fill(expected, 0, ALL);
        assert(fwrite(expected, sizeof *expected, ALL, plain) == ALL && fclose(plain) == 0);
    }
    MPI_Type_free(&type);
    MPI_Type_free(&fields);
    return MPI_Finalize();
}
