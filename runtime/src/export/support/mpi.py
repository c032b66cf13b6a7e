from typing import Any

import numpy as np


def mpi_type(dtype: Any) -> Any:
    """A new committed mpi4py datatype for one of these dtypes. Free() it when done."""
    from mpi4py import MPI

    named = {"b1": "C_BOOL", "f2": "UINT16_T", "f4": "FLOAT", "f8": "DOUBLE"}
    named |= {"c8": "C_FLOAT_COMPLEX", "c16": "C_DOUBLE_COMPLEX"}
    lens, offsets, parts = [], [], []
    for name in dtype.names:
        member, offset = dtype.fields[name][:2]
        element = np.dtype("u1") if member.base.kind == "S" else member.base
        lens.append(member.itemsize // element.itemsize)
        offsets.append(offset)
        if element.names:
            parts.append(mpi_type(element))
        else:
            constant = named.get(element.str[1:], element.name.upper() + "_T")
            parts.append(getattr(MPI, constant))
    loose = MPI.Datatype.Create_struct(lens, offsets, parts)
    datatype = loose.Create_resized(0, dtype.itemsize).Commit()
    for part in [loose, *parts]:
        if not part.is_predefined:
            part.Free()
    return datatype
