"""Whether what h5mpi wrote has the values that h5py reads from the original."""

import h5py
import numpy as np


class Mismatch(Exception):
    """A value, a shape or a name differs."""


def has_readable_part(dtype: np.dtype) -> bool:
    """Of what h5py can read, only references have no Rust type."""
    dtype = dtype.base
    if dtype.names is not None:
        return any(has_readable_part(dtype[name]) for name in dtype.names)
    item = h5py.check_vlen_dtype(dtype)
    return (
        has_readable_part(item)
        if isinstance(item, np.dtype)
        else not h5py.check_ref_dtype(dtype)
    )


def compare(old: np.ndarray, new: np.ndarray) -> list[str]:
    """Gives the members that are rightly left out. The copy is flat, whatever the original was."""
    if old.dtype.kind == new.dtype.kind or old.dtype.kind == "O":
        expect(old.size == new.size, "", f"{old.size} values became {new.size}")
        old = old.reshape(new.shape)
    return sorted(set(compare_part(old, new, "")))


def expect(condition: bool, path: str, problem: str) -> None:
    if not condition:
        raise Mismatch(f"{path[1:] or 'the record'}: {problem}")


def compare_part(old: np.ndarray, new: np.ndarray, path: str) -> list[str]:
    if old.dtype.kind in "VM" and old.dtype.names is None:
        old = np.frombuffer(old.tobytes(), "u1").reshape(*old.shape, old.itemsize)
    expect(old.shape == new.shape, path, f"the shape {old.shape} became {new.shape}")
    if h5py.check_string_dtype(old.dtype):
        texts = [text_of(text) for text in new.flat]
        expect(list(old.flat) == texts, path, "the text differs")
        expect_same_length_kind(old, new, path)
    elif old.dtype.kind == "O":
        expect_same_length_kind(old, new, path)
        pairs = zip(old.flat, new.flat, strict=True)
        return [
            name
            for a, b in pairs
            if len(a) or len(b)
            for name in compare_part(a, b, path)
        ]
    elif old.dtype.names is not None:
        return compare_members(old, new, path)
    else:
        names = [h5py.check_enum_dtype(array.dtype) for array in (old, new)]
        # h5py spoils an enum's numbers from 2**63 on.
        expect(
            None in names or new.dtype == np.uint64 or names[0] == names[1],
            path,
            f"the enum's names differ: {names}",
        )
        if old.dtype.type in (np.longdouble, np.clongdouble):
            old = old.astype(new.dtype)
        expect(
            np.can_cast(old.dtype, new.dtype) or old.dtype.kind in "iu",
            path,
            "it was narrowed",
        )
        expect(
            np.array_equal(old, new, equal_nan=old.dtype.kind in "fc"),
            path,
            "a number differs",
        )
    return []


def compare_members(old: np.ndarray, new: np.ndarray, path: str) -> list[str]:
    kept = tuple(name for name in old.dtype.names if has_readable_part(old.dtype[name]))
    expect(
        kept == new.dtype.names, path, f"the members {kept} became {new.dtype.names}"
    )
    left_out = [f"{path}.{name}"[1:] for name in old.dtype.names if name not in kept]
    for name in kept:
        left_out += compare_part(old[name], new[name], f"{path}.{name}")
    return left_out


def expect_same_length_kind(old: np.ndarray, new: np.ndarray, path: str) -> None:
    expect(
        (old.dtype.kind == "O") == (new.dtype.kind == "O"),
        path,
        "only one of the two has variable length",
    )


def text_of(text: bytes | np.void | np.ndarray) -> bytes:
    """Text that is not UTF-8 is copied as a FixedVec or a Vec of bytes."""
    return bytes(text["items"][: text["len"]] if isinstance(text, np.void) else text)
