/* PETSc's star forest, for the benchmark to load. A leaf is a ghost, and a root is its owner. */
#include <petscsf.h>

static PetscSF records, vectors;
static MPI_Datatype record;

/* Each ghost mirrors a record of the peer, and has `width` leaves `offset` roots into it. */
static PetscSF make(int owned, int ghosts, const int *sources, int stride, int offset, int width) {
    PetscSF forest;
    PetscSFNode *roots;
    PetscInt *leaves = NULL;
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    PetscCallAbort(MPI_COMM_WORLD, PetscMalloc1(ghosts * width, &roots));
    if (stride > width) PetscCallAbort(MPI_COMM_WORLD, PetscMalloc1(ghosts * width, &leaves));
    for (int leaf = 0; leaf < ghosts * width; leaf++) {
        int ghost = leaf / width, within = offset + leaf % width;
        roots[leaf] = (PetscSFNode){1 - rank, sources[ghost] * stride + within};
        if (leaves) leaves[leaf] = ghost * stride + within;
    }
    PetscCallAbort(MPI_COMM_WORLD, PetscSFCreate(MPI_COMM_WORLD, &forest));
    PetscCallAbort(MPI_COMM_WORLD, PetscSFSetGraph(forest, owned * stride, ghosts * width, leaves,
                                                   PETSC_OWN_POINTER, roots, PETSC_OWN_POINTER));
    PetscCallAbort(MPI_COMM_WORLD, PetscSFSetUp(forest));
    return forest;
}

void start(void) { PetscCallAbort(MPI_COMM_WORLD, PetscInitializeNoArguments()); }

void stop(void) { PetscCallAbort(MPI_COMM_WORLD, PetscFinalize()); }

/* A record is `size` doubles long, and has a vector of three at `offset`. PETSc sums one type of
   number at a time, so the vectors have a forest of their own. */
void plan(int owned, int ghosts, const int *sources, int size, int offset) {
    MPI_Type_contiguous(size, MPI_DOUBLE, &record);
    MPI_Type_commit(&record);
    records = make(owned, ghosts, sources, 1, 0, 1);
    vectors = make(owned, ghosts, sources, size, offset, 3);
}

void destroy(void) {
    PetscCallAbort(MPI_COMM_WORLD, PetscSFDestroy(&records));
    PetscCallAbort(MPI_COMM_WORLD, PetscSFDestroy(&vectors));
    MPI_Type_free(&record);
}

void forward_and_back(void *owned, void *ghosts) {
    PetscCallAbort(MPI_COMM_WORLD, PetscSFBcastBegin(records, record, owned, ghosts, MPI_REPLACE));
    PetscCallAbort(MPI_COMM_WORLD, PetscSFBcastEnd(records, record, owned, ghosts, MPI_REPLACE));
    PetscCallAbort(MPI_COMM_WORLD, PetscSFReduceBegin(vectors, MPI_DOUBLE, ghosts, owned, MPI_SUM));
    PetscCallAbort(MPI_COMM_WORLD, PetscSFReduceEnd(vectors, MPI_DOUBLE, ghosts, owned, MPI_SUM));
}
