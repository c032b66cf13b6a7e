/* Prints how many of MPI's handles of each kind were live at most, and are left at the end. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { WINDOWS, FILES, DATATYPES, COMMUNICATORS, INFOS, KINDS };
static int live[KINDS], most[KINDS];

/* Calls from libraries do not count, since some MPI-IO makes its own through this interface. */
static void count(int kind, int change, void *caller) {
    Dl_info from;
    if (dladdr(caller, &from) && strstr(from.dli_fname, ".so")) return;
    if ((live[kind] += change) > most[kind]) most[kind] = live[kind];
}

#define COUNT(kind, change, name, parameters, arguments)  \
    int MPI_##name parameters {                           \
        count(kind, change, __builtin_return_address(0)); \
        return PMPI_##name arguments;                     \
    }

COUNT(WINDOWS, 1, Win_create_dynamic, (MPI_Info i, MPI_Comm c, MPI_Win *w), (i, c, w))
COUNT(WINDOWS, 1, Win_allocate_shared,
      (MPI_Aint n, int u, MPI_Info i, MPI_Comm c, void *p, MPI_Win *w), (n, u, i, c, p, w))
COUNT(WINDOWS, -1, Win_free, (MPI_Win *w), (w))

COUNT(FILES, 1, File_open, (MPI_Comm c, const char *n, int m, MPI_Info i, MPI_File *f),
      (c, n, m, i, f))
COUNT(FILES, -1, File_close, (MPI_File *f), (f))

typedef MPI_Datatype Type;
COUNT(DATATYPES, 1, Type_contiguous, (int n, Type old, Type *t), (n, old, t))
COUNT(DATATYPES, 1, Type_create_hvector, (int n, int len, MPI_Aint by, Type old, Type *t),
      (n, len, by, old, t))
COUNT(DATATYPES, 1, Type_create_resized, (Type old, MPI_Aint at, MPI_Aint len, Type *t),
      (old, at, len, t))
COUNT(DATATYPES, 1, Type_create_struct,
      (int n, const int lens[], const MPI_Aint at[], const Type old[], Type *t),
      (n, lens, at, old, t))
COUNT(DATATYPES, 1, Type_create_subarray,
      (int n, const int all[], const int part[], const int at[], int order, Type old, Type *t),
      (n, all, part, at, order, old, t))
COUNT(DATATYPES, -1, Type_free, (Type *t), (t))

COUNT(COMMUNICATORS, 1, Comm_dup, (MPI_Comm old, MPI_Comm *c), (old, c))
COUNT(COMMUNICATORS, 1, Comm_split, (MPI_Comm old, int part, int key, MPI_Comm *c),
      (old, part, key, c))
COUNT(COMMUNICATORS, 1, Comm_split_type, (MPI_Comm old, int by, int key, MPI_Info i, MPI_Comm *c),
      (old, by, key, i, c))
COUNT(COMMUNICATORS, -1, Comm_free, (MPI_Comm *c), (c))

COUNT(INFOS, 1, Info_create, (MPI_Info *i), (i))
COUNT(INFOS, -1, Info_free, (MPI_Info *i), (i))

int MPI_Finalize(void) {
    const char *names[KINDS] = {"windows", "files", "datatypes", "communicators", "infos"};
    int code = PMPI_Finalize();
    for (int kind = 0; kind < KINDS; kind++)
        printf("\nhandles: %s %d %d\n", names[kind], most[kind], live[kind]);
    return code;
}
