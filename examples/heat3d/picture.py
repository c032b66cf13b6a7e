"""Draws three steps of a heat3d run, as VTK reads them: picture.py HEAT3D.vtkhdf PICTURE"""

import sys

import matplotlib.pyplot as plt
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOHDF import vtkHDFReader

path, picture = sys.argv[1:]
reader = vtkHDFReader(file_name=path)
reader.UpdateInformation()
times = reader.GetOutputInformation(0).Get(reader.GetExecutive().TIME_STEPS())

figure, panels = plt.subplots(1, 3, figsize=(9.6, 2.0), layout="constrained")
for panel, time in zip(
    panels, [times[len(times) // 30], times[len(times) // 5], times[-1]]
):
    reader.UpdateTimeStep(time)
    image = reader.GetOutputDataObject(0)
    shape = [points - 1 for points in reversed(image.GetDimensions())]
    temperature, conductivity = (
        vtk_to_numpy(image.GetCellData().GetArray(name))
        .reshape(shape)[:, :, shape[2] // 2]
        .T
        for name in ["temperature", "conductivity"]
    )
    place = {"extent": image.GetBounds()[:4], "origin": "lower"}
    colours = panel.imshow(temperature, cmap="inferno", vmin=0, vmax=100, **place)
    panel.contour(conductivity, levels=[0.5], colors="white", linewidths=0.5, **place)
    panel.set(title=f"t = {time:g}", xticks=[], yticks=[])
figure.colorbar(colours, ax=panels, label="temperature (K)", shrink=0.75)
figure.savefig(picture)
