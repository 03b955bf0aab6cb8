"""The kinds of array that pass between layers, and how they are checked and grown."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamgauge._errors import DataError

Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Labels = NDArray[np.int8]  # 0 for normal, 1 for an anomaly, or `UNLABELLED`.

UNLABELLED = -1


def as_vector(values: ArrayLike, name: str) -> NDArray[Any]:
    """`values` as a one-dimensional array, not copied if it is one already."""
    array = np.asarray(values)
    if array.dtype.kind in "US":  # NumPy turns [0, "1"] into two strings, and hides the culprit.
        array = np.asarray(values, dtype=object)
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        array = np.array(values.tolist(), dtype=object)  # What is masked becomes None.
    if array.ndim != 1:
        raise DataError(f"{name} has shape {array.shape}; it must have one dimension")
    return array


def check_lengths(**lengths: int) -> None:
    if len(set(lengths.values())) > 1:
        sizes = " and ".join(f"{name} has {n:,}" for name, n in lengths.items())
        raise DataError(f"lengths differ: {sizes}")


def grown(array: NDArray[Any], rows: int) -> NDArray[Any]:
    """`array`, or a longer copy padded with zeros, so that it has at least that many rows."""
    if rows <= len(array):
        return array
    longer = np.zeros((max(rows, len(array) * 5 // 4), *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer
