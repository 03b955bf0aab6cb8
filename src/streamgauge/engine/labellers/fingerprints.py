"""128 bits for each text of a column, by which a kernel can tell ids apart.

Texts of one length, up to 16 bytes, never collide. Others do by chance only, at odds of 2^-128 a
pair; this is no defence against texts that were made to collide. Checkpoints hold fingerprints, so
the function must never change.
"""

from typing import Any

import numpy as np

from streamgauge._arrays import Bytes, Ints
from streamgauge._jit import inline, kernel
from streamgauge.detectors.draws import scramble


@inline
def _word(data: Bytes, start: int, end: int) -> np.uint64:
    word = np.uint64(0)
    for at in range(start, min(start + 8, end)):
        word = word << np.uint64(8) | np.uint64(data[np.uint64(at)])
    return word


@kernel
def _fingerprints(data: Bytes, offsets: Any, out: Any) -> None:
    for i in range(len(out)):
        start, end = offsets[i], offsets[i + 1]
        left, right = np.uint64(0), scramble(np.uint64(end - start))
        for at in range(start, end, 16):
            left ^= _word(data, at, end)
            right ^= _word(data, at + 8, end)
            left += scramble(right)  # Three rounds of a Feistel network, which loses nothing.
            right += scramble(left)
            left += scramble(right)
        out[i, 0], out[i, 1] = left, right


def fingerprints(texts: Any) -> Ints:
    """Shape (texts, 2), for an Arrow column. A text that is empty or null gets zeros.

    >>> import pyarrow as pa
    >>> fingerprints(pa.array(["7", "7.0", None, "7"]))[:, 0] % 1000
    array([273,  62,   0, 273])
    """
    texts = texts.cast("string")
    texts = texts.fill_null("") if texts.null_count else texts
    _, offsets, data = texts.buffers()
    out = np.empty((len(texts), 2), np.uint64)
    with np.errstate(over="ignore"):  # For when kernels run as plain Python.
        bounds = np.frombuffer(offsets or bytes(4), np.int32)[texts.offset :]
        _fingerprints(np.frombuffer(data or b"", np.uint8), bounds, out)
    return out.view(np.int64)
