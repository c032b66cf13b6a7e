"""Draws the middle slice of a heat3d checkpoint: slice.py CHECKPOINT PICTURE"""

import sys

import h5py
import matplotlib.pyplot as plt

checkpoint, picture = sys.argv[1:]
with h5py.File(checkpoint) as file:
    cells = file["cells"]
    middle = cells[:, :, cells.shape[2] // 2].T
    step = cells.attrs["step"]

figure, axes = plt.subplots(figsize=(6.4, 2.9), layout="constrained")
image = axes.imshow(middle["temperature"], cmap="inferno", origin="lower")
axes.contour(middle["conductivity"], levels=[0.5], colors="white", linewidths=0.5)
axes.set(title=f"heat3d at step {step}", xticks=[], yticks=[])
figure.colorbar(image, label="temperature")
figure.savefig(picture)
