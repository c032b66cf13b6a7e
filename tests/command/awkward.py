"""Writes awkward.h5: what h5py, PyTables, pandas, netCDF-4 and MATLAB write, and some worse."""

import h5py
import numpy as np

NAMES = [
    *[
        "type",
        "self",
        "Self",
        "crate",
        "super",
        "gen",
        "r#fn",
        "_",
        "__",
        "_a",
        "a",
        "A",
        "a_2",
        "a__b",
    ],
    *[
        "2x2",
        "0",
        "1",
        " ",
        "a.mask",
        "a/b",
        "x@y",
        "温度",
        "压力",
        "naïve",
        "LAYOUT",
        "Vec",
        "u8",
        "h5mpi",
    ],
    *[
        '"); compile_error!("',
        "*/ compile_error!(); /*",
        "\ncompile_error!();",
        "\r",
        "\\",
        "{}",
    ],
    *[
        "\u202eright to left",
        "\x1b[2J",
        "l" * 300,
        *["w" * width for width in (58, 62, 70, 74, 75, 76)],
    ],
]
TEXT = h5py.string_dtype()


def noise(shape, dtype):
    """Rows whose bytes all differ, and make no NaN."""
    dtype = np.dtype(dtype)
    return (
        (np.arange(np.prod(shape, dtype=int) * dtype.itemsize) % 61)
        .astype("u1")
        .view(dtype)
        .reshape(shape)
    )


def hostile_names(file):
    file["member names"] = noise(2, [(name, "u2") for name in NAMES])
    file["nested names"] = noise(2, [(name, [(name, "u1")]) for name in NAMES])
    labels = h5py.enum_dtype({name: value for value, name in enumerate(NAMES)}, "i1")
    file["enum names"] = noise(len(NAMES), [("e", labels)])
    file.create_dataset(
        "names left out",
        (1,),
        [("kept", "u1"), *[(name, h5py.ref_dtype) for name in NAMES]],
    )
    file["object\n*/ @name"] = noise(1, [("x", "u1")])
    file["object\n*/ @name"].attrs["attribute@name"] = noise((), [("y", "u1")])


def enums(file):
    members = [
        ("widest", {"Least": -(2**63), "Most": 2**63 - 1}, ">i8", -(2**63)),
        ("unsigned", {"Most": 2**32 - 1}, "u4", 2**32 - 1),
        ("unnamed", {"One": 1}, "u1", 255),
        ("inverted", {"true": 0, "false": 1}, "i4", 0),
        ("fortran", {"False": 0, "True": 1}, "i4", 1),
    ]
    dtype = [(name, h5py.enum_dtype(labels, base)) for name, labels, base, _ in members]
    file["enums"] = np.array([tuple(member[3] for member in members)], dtype)
    bit = h5py.h5t.STD_U8LE.copy()
    bit.set_precision(1)
    switch = h5py.h5t.enum_create(bit)
    switch.enum_insert(b"Off", 0)
    switch.enum_insert(b"On", 1)
    row = h5py.h5t.create(h5py.h5t.COMPOUND, 1)
    row.insert(b"state", 0, switch)
    h5py.h5d.create(file.id, b"enum of one bit", row, h5py.h5s.create_simple((2,)))


def numbers_and_text(file):
    file["numbers"] = np.array(
        [(0.1, 1 / np.longdouble(3), 1j, 2j, True)], "f2, g, >c8, G, ?"
    )
    file["opaque"] = noise(2, [("blob", "V5"), ("blobs", "V2", 3)])
    file["latin-1"] = np.array(
        [(b"caf\xe9", b"\xb5m")],
        [("fixed", "S6"), ("variable", h5py.string_dtype("ascii"))],
    )
    file["matlab complex"] = noise((3, 2), [("real", "f8"), ("imag", "f8")])
    file["pandas"] = noise(
        3,
        [
            ("index", "i8"),
            ("values_block_0", "f8", (1,)),
            ("values_block_1", "S3", (2,)),
        ],
    )


def sequences(file):
    point = np.dtype([("x", "f4"), ("y", "i2")])
    ragged = np.empty(3, object)
    ragged[:] = [noise(count, point) for count in (2, 1, 5)]
    file.create_dataset("netcdf ragged", (3,), h5py.vlen_dtype(point))[:] = ragged
    file.create_dataset(
        "all empty", (2,), [("text", TEXT), ("list", h5py.vlen_dtype("f2"))]
    )
    file.create_dataset("no rows", (0,), [("text", TEXT)], maxshape=(None,))
    file.attrs["text"] = np.array(
        [[("a", 1)], [("bcd", 2)]], [("text", TEXT), ("n", "u1")]
    )
    states = h5py.enum_dtype({"On": 1}, "u1")
    file["bounded"] = np.array(
        [((1, [1, 0]),)], [("v", [("len", "u4"), ("items", states, 2)])]
    )
    file["not bounded"] = noise(2, [("len", "u4"), ("items", "f4", (2, 2))])


def shapes_and_storage(file):
    plain = np.dtype([("id", "i8"), ("x", ">f4")])
    file["null"] = h5py.Empty(plain)
    file.attrs["null"] = h5py.Empty(plain)
    file["type"] = np.dtype([("name", TEXT), ("p", plain, (2, 1))])
    file["type"].attrs["default"] = noise((), plain)
    file.create_dataset("array of structs", (2,), (plain, (3,)))[...] = noise(
        (2, 3), plain
    )
    file.create_dataset("sparse", (9, 9), plain, chunks=(2, 2))[3:5, 7] = noise(
        2, plain
    )
    file["large rows"] = noise(
        2, [("image", "f4", (1000, 1000)), ("rank", "u1", (1,) * 20)]
    )
    file["wide rows"] = noise(2, [(f"c{n}", "i2") for n in range(500)])
    file.create_dataset(
        "vast", (10**12,), [("name", "S8"), ("x", "f8", 500)], chunks=(100,)
    )
    file.create_dataset("lzf", data=np.zeros(100, [("name", "S8")]), compression="lzf")
    file.create_dataset(
        "only references", (1,), [("to", h5py.ref_dtype), ("of", h5py.regionref_dtype)]
    )
    file["scale"] = np.arange(9)
    file["scale"].make_scale()
    file["sparse"].dims[0].attach_scale(file["scale"])
    file["group/cycle"], file["dangling"] = file["/"], h5py.SoftLink("/gone")


with h5py.File("awkward.h5", "w", userblock_size=512) as awkward:
    for write in hostile_names, enums, numbers_and_text, sequences, shapes_and_storage:
        write(awkward)
