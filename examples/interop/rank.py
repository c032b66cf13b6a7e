"""The Python rank. See ring.rs for what each rank does."""

import sys

import h5py
import numpy as np
import tracker
from mpi4py import MPI

TRACKS = 5

world = MPI.COMM_WORLD
datatype = tracker.mpi_type(tracker.Track)
passed, stored = np.zeros(TRACKS, tracker.Track), np.zeros(TRACKS, tracker.Track)
# As bytes, since NumPy lends no buffer of a dtype whose fields are out of order.
world.Recv([passed.view(np.uint8), datatype], world.rank - 1)

with h5py.File(sys.argv[1], "r") as file:
    file["tracks"].read_direct(stored)
world.Send([stored.view(np.uint8), datatype], 0)

passed["species"] = h5py.check_enum_dtype(tracker.Species)["Pion"]
passed["hits"]["pos"][:, 1, 2] += passed["covariance"][:, 1, 0] + passed["Track ID"]
passed["fitted"] = ~passed["fitted"]
passed["route"] = np.char.add(passed["route"], b"P")
world.Send([passed.view(np.uint8), datatype], (world.rank + 1) % world.size)

datatype.Free()
