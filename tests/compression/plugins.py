"""Writes plugins.h5, with a group for each array: `plain`, and a dataset for each filter."""

import h5py
import hdf5plugin as plugin
import numpy as np

FILTERS = {
    "zstd": plugin.Zstd(),
    "shuffled-zstd": {**plugin.Zstd(9), "shuffle": True, "fletcher32": True},
    "lz4": plugin.LZ4(),
    "lz4-blocks": plugin.LZ4(nbytes=1000),
    "bitshuffle": plugin.Bitshuffle(cname="none"),
    "bitshuffle-lz4": plugin.Bitshuffle(),
    "bitshuffle-zstd": plugin.Bitshuffle(nelems=64, cname="zstd"),
    "blosc-stored": plugin.Blosc(clevel=0),
    "blosc2-stored": plugin.Blosc2(clevel=0),
    "blosc2-delta": plugin.Blosc2(filters=plugin.Blosc2.DELTA, clevel=1),
    "deflate": {"compression": "gzip", "shuffle": True},
}
for codec in ["blosclz", "lz4", "lz4hc", "snappy", "zlib", "zstd"]:
    for shuffle in range(3) if codec in ("blosclz", "lz4") else [1]:
        FILTERS[f"blosc-{codec}-{shuffle}"] = plugin.Blosc(
            codec, 1 + 4 * shuffle, shuffle
        )
        if codec != "snappy":
            FILTERS[f"blosc2-{codec}-{shuffle}"] = plugin.Blosc2(
                codec, 1 + 4 * shuffle, shuffle
            )

random = np.random.default_rng(1)
records = np.zeros(3001, [("id", "u4"), ("x", "f8"), ("kind", "u1")])
records["id"], records["x"], records["kind"] = range(3001), random.random(3001), 7
far_repeats = np.tile(random.integers(0, 256, 10_000, "u1"), 8)
ARRAYS = {
    "small": (np.arange(700) // 3 * 1.5, (700,)),
    "long": (np.arange(70_003) // 5 * 0.25, (65_539,)),
    "zeros": (np.zeros(5000), (4096,)),
    "boxes": (np.arange(47 * 53 * 41.0).reshape(47, 53, 41) // 7, (45, 37, 39)),
    "bytes": (np.concatenate([far_repeats, np.full(9000, 3, "u1")]), (89_000,)),
    "records": (records, (1001,)),
}

with h5py.File("plugins.h5", "w") as file:
    for name, (array, chunks) in ARRAYS.items():
        group = file.create_group(name)
        group["plain"] = array
        for label, options in FILTERS.items():
            unlimited = (None, *array.shape[1:])
            dataset = group.create_dataset(
                label, data=array, chunks=chunks, maxshape=unlimited, **options
            )
            chunk = dataset.id.get_chunk_info(0)
            print(name, label, chunk.byte_offset, chunk.size)
            # HDF5 itself reads the source of a virtual dataset.
            layout = h5py.VirtualLayout(array.shape, array.dtype)
            layout[...] = h5py.VirtualSource(".", dataset.name, array.shape)
            group.create_virtual_dataset(f"virtual-{label}", layout)

    words = np.array(["alpha", "beta"], h5py.string_dtype())
    file.create_dataset("words", data=words, **plugin.Zstd())
    sparse = file.create_dataset(
        "sparse", (30,), "i2", chunks=(8,), fillvalue=-1, **plugin.Zstd()
    )
    sparse[9] = 5
    sparse.id.write_direct_chunk(
        (16,), np.arange(8, dtype="i2").tobytes(), filter_mask=1
    )
    short = file.create_dataset("short", (100,), "u1", chunks=(100,), **plugin.LZ4())
    short.id.write_direct_chunk(
        (0,), (3).to_bytes(8, "big") + 2 * (3).to_bytes(4, "big") + b"abc"
    )
