import hard
import numpy as np
from mpi4py import MPI

for dtype in [hard.Kinds, hard.Names, hard.Misaligned]:
    pattern = (np.arange(2 * dtype.itemsize) % 101).astype(np.uint8)
    MPI.COMM_WORLD.Send([pattern, 2, hard.mpi_type(dtype)], 0)
