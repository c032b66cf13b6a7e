/* Changes what the system and MPI-IO do, as the words in the variable MEDDLE say.

   no-locks     every lock fails, as on Cray DVS
   local-locks  locks succeed but nobody sees them, as between nodes with Lustre's localflock
   nfs          flock is a byte-range lock on the whole file, and MPI-IO locks what it writes
   lustre       Open MPI's driver creates a striped file before it opens it, and MPICH's syncs nothing
   kill         rank 1 dies after its next write, and rank 0 never makes its own
   replace      NAME.new takes the place of a file once rank 0 has opened it */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <mpi.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
#define DVS_NOT_SUPPORTED 524

static int asked(const char *what) { return getenv("MEDDLE") && strstr(getenv("MEDDLE"), what); }

static int rank(void) {
    int rank;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

int flock(int file, int kind) {
    if (asked("no-locks")) return errno = DVS_NOT_SUPPORTED, -1;
    if (asked("local-locks")) return 0;
    if (!asked("nfs")) return NEXT(flock)(file, kind);
    struct flock whole = {.l_type = kind & LOCK_UN ? F_UNLCK : kind & LOCK_EX ? F_WRLCK : F_RDLCK};
    return NEXT(fcntl)(file, F_OFD_SETLK, &whole);
}

int fcntl(int file, int command, ...) {
    va_list arguments;
    va_start(arguments, command);
    struct flock *argument = va_arg(arguments, struct flock *);
    va_end(arguments);
    int is_lock = command == F_OFD_SETLK || command == F_GETLK;
    if (is_lock && asked("no-locks")) return errno = ENOLCK, -1;
    if (is_lock && asked("local-locks")) return argument->l_type = F_UNLCK, 0;
    return NEXT(fcntl)(file, command, argument);
}

static char opened[4096];

int MPI_File_open(MPI_Comm comm, const char *name, int mode, MPI_Info info, MPI_File *file) {
    char width[32], new[4096];
    int is_striped = 0;
    if (info != MPI_INFO_NULL) PMPI_Info_get(info, "stripe_width", 31, width, &is_striped);
    if (asked("lustre") && is_striped && mode & MPI_MODE_CREATE) {
        int created = open(name, O_CREAT | O_EXCL | O_RDWR, 0666);
        if (created >= 0) close(created), printf("striped over %s\n", width), fflush(stdout);
    }
    int ranks;
    PMPI_Comm_size(comm, &ranks);
    if (asked("lustre") && !(mode & MPI_MODE_CREATE)) printf("opened by %d\n", ranks), fflush(stdout);
    int code = PMPI_File_open(comm, name, mode, info, file);
    snprintf(opened, sizeof opened, "%s", name);
    snprintf(new, sizeof new, "%s.new", name);
    if (asked("replace") && rank() == 0) rename(new, name);
    return code;
}

int MPI_File_write_at(MPI_File file, MPI_Offset at, const void *bytes, int count, MPI_Datatype type,
                      MPI_Status *status) {
    if (asked("nfs")) {
        int data = open(opened, O_RDWR);
        struct flock range = {.l_type = F_WRLCK, .l_start = at, .l_len = 1};
        NEXT(fcntl)(data, F_GETLK, &range);
        if (range.l_type == F_RDLCK) puts("MPI-IO would wait for ever"), abort();
        close(data);
    }
    if (asked("kill") && rank() == 0) PMPI_Barrier(MPI_COMM_WORLD);
    int code = PMPI_File_write_at(file, at, bytes, count, type, status);
    if (asked("kill")) raise(SIGKILL);
    return code;
}

int MPI_File_sync(MPI_File file) { return asked("lustre") ? MPI_SUCCESS : PMPI_File_sync(file); }

static void report_sync(int file) {
    char link[64], name[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (asked("lustre") && readlink(link, name, sizeof name - 1) > 0)
        printf("rank %d synced %s\n", rank(), strrchr(name, '/') + 1), fflush(stdout);
}

int fdatasync(int file) { return report_sync(file), NEXT(fdatasync)(file); }
int fsync(int file) { return report_sync(file), NEXT(fsync)(file); }
