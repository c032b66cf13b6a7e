/* Makes things happen at exact moments, as the variable MEDDLE says. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

static int asked(const char *what) { return getenv("MEDDLE") && strstr(getenv("MEDDLE"), what); }

static int rank(void) {
    int rank;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

static int note = -1;

/* NOTE.stored is what a loss of power would leave of the note. */
static void store_note(void) {
    char link[64], name[4096] = "", text[256];
    snprintf(link, sizeof link, "/proc/self/fd/%d", note);
    if (!asked("storage") || rank() != 0 || readlink(link, name, sizeof name - 8) < 0) return;
    FILE *stored = fopen(strcat(name, ".stored"), "w");
    fwrite(text, 1, pread(note, text, sizeof text, 0), stored);
    fclose(stored);
}

int fdatasync(int file) {
    if (file == note) store_note();
    return ((int (*)(int))dlsym(RTLD_NEXT, "fdatasync"))(file);
}

int flock(int file, int kind) {
    if (kind & LOCK_EX) note = file;
    static int refusals;
    if (asked("reader") && kind & LOCK_EX && refusals++ < 2) return errno = EWOULDBLOCK, -1;
    if (asked("no-locks")) return errno = ENOSYS, -1;
    if (asked("local-locks")) return 0;
    return ((int (*)(int, int))dlsym(RTLD_NEXT, "flock"))(file, kind);
}

/* Rank 1 writes its part and dies, which leaves a hole where rank 0's should be. */
int MPI_File_write_at(MPI_File file, MPI_Offset at, const void *bytes, int count, MPI_Datatype type,
                      MPI_Status *status) {
    store_note();
    if (asked("kill") && rank() == 0) PMPI_Barrier(MPI_COMM_WORLD);
    int code = PMPI_File_write_at(file, at, bytes, count, type, status);
    if (asked("kill")) raise(SIGKILL);
    return code;
}

/* NAME.new takes the place of a file once rank 0 has opened it. */
int MPI_File_open(MPI_Comm comm, const char *name, int mode, MPI_Info info, MPI_File *file) {
    int code = PMPI_File_open(comm, name, mode, info, file);
    char new[4096];
    snprintf(new, sizeof new, "%s.new", name);
    if (asked("replace") && rank() == 0) rename(new, name);
    return code;
}
