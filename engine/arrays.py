"""The array type of every signature."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]

# Casts for kernels, typed as plain integers. Numba tests each signed index for being negative,
# which an unsigned one is spared. Arithmetic that mixes `unsigned` with signed gives floats.
unsigned = cast(Callable[[Any], int], np.uint64)
unsigned32 = cast(Callable[[Any], int], np.uint32)
signed = cast(Callable[[Any], int], np.int64)


def as_bytes(rows: Array) -> Array:
    """A contiguous array as uint8 [rows, bytes per row]; NumPy copies records field by field."""
    width = rows.itemsize * int(np.prod(rows.shape[1:])) if rows.ndim > 1 else rows.itemsize
    return rows.view(np.uint8).reshape(len(rows), width)


def copy_rows(rows: Array) -> Array:
    """`rows.copy()`, at the speed of a plain memory copy even for records."""
    copy = np.empty(rows.shape, rows.dtype)
    as_bytes(copy)[:] = as_bytes(rows)
    return copy


def same_bytes(left: Array, right: Array) -> bool:
    """Equality of shape and bytes. NumPy is slow to compare records, and finds NaNs unequal."""
    if left.shape != right.shape:
        return False
    if left.nbytes < 2**16:  # copying these is quicker than a call of NumPy
        return left.tobytes() == right.tobytes()
    left, right = (np.ascontiguousarray(each).view(np.uint8) for each in (left, right))
    return np.array_equal(left, right)


def join_records(parts: list[Array]) -> Array:
    """`np.concatenate`, without its walk through every field."""
    return np.frombuffer(bytearray().join([part.tobytes() for part in parts]), parts[0].dtype)
