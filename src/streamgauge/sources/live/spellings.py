"""The readers of cells, for a stream that outlives a bad cell and a restart."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamgauge.sources.cells import BadCell


def each_cell(convert: Callable[[Any], Any], column: Any, out: NDArray[Any]) -> dict[int, str]:
    """Fill `out` with the cells that can be read, and say why each other one cannot."""
    try:
        out[:] = convert(column)
    except BadCell:
        pass
    else:
        return {}
    # Each spelling once, and by halves, so that a few bad cells cost a few calls.
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    read, bad = np.full(len(encoded.dictionary), out[0]), {}
    parts = [(0, len(read))]
    while parts:
        start, end = parts.pop()
        try:
            read[start:end] = convert(encoded.dictionary[start:end])
        except BadCell as error:
            if end - start == 1:
                bad[start] = str(error)
            else:
                parts += [((start + end) // 2, end), (start, (start + end) // 2)]
    places = encoded.indices.to_numpy()
    out[:] = read[places]
    return {row: bad[places[row]] for row in np.flatnonzero(np.isin(places, list(bad))).tolist()}
