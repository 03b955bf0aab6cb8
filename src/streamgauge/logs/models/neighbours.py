"""Finding the likely nearest of many count vectors, without measuring the distance to each.

Each vector is filed in several tables, under more or fewer of its min-hashes. Two vectors share a
min-hash about as often as they share events, so the near ones tend to meet in some table.
"""

import numpy as np

from streamgauge._arrays import Floats, Ints
from streamgauge._compiled.hashing import EMPTY, mix
from streamgauge._compiled.jit import inline, kernel
from streamgauge.logs.parsing.spans import Ids

EXACT = 512  # Up to this many vectors, every one is a candidate.
TABLES = 12  # Table t goes by t + 1 min-hashes.
BUCKETS = 1 << 14  # In each table.

_HASHES = 32  # Min-hashes of a vector.
_OLDEST = 64  # The first vectors, which are mostly the common ones, are always candidates.
_A_TABLE = (EXACT - _OLDEST) // TABLES  # The most candidates from one table: its newest.
_DOUBLING = float(np.log(2))  # An event counts once more for each doubling of its count.


@inline
def find_buckets(ids: Ids, weights: Floats, buckets: Ints) -> None:
    """Write the vector's bucket in each table."""
    lowest = np.full(_HASHES, 0xFFFFFFFF, np.uint32)
    for k in range(len(ids)):
        for level in range(int(weights[k] / _DOUBLING + 0.5)):
            key = mix(mix(np.uint64(0), ids[k]), level)
            base, stride = np.uint32(key), np.uint32(key >> np.uint64(32))
            for h in range(_HASHES):
                lowest[h] = min(lowest[h], np.uint32(base + h * stride))
    h = 0
    for table in range(TABLES):
        key = np.uint64(table)
        for _ in range(table + 1):
            key, h = mix(key, lowest[h % _HASHES]), h + 1
        buckets[table] = table * BUCKETS + int(key % np.uint64(BUCKETS))


@inline
def file(vector: int, buckets: Ints, newest: Ids, older: Ids) -> None:
    """`newest` is the last vector in each bucket, and `older` leads on from a vector and table."""
    for table in range(TABLES):
        older[vector * TABLES + table], newest[buckets[table]] = newest[buckets[table]], vector


@inline
def candidates(used: int, buckets: Ints, newest: Ids, older: Ids, out: Ids) -> int:
    """Write up to `EXACT` of the `used` vectors to `out`, and return how many. Some may repeat."""
    count = used if used <= EXACT else _OLDEST
    out[:count] = np.arange(count)
    for table in range(TABLES if used > EXACT else 0):
        vector, stop = newest[buckets[table]], count + _A_TABLE
        while vector != EMPTY and count < stop:
            out[count], count, vector = vector, count + 1, older[vector * TABLES + table]
    return count


def index(edges: Ints, ids: Ids, weights: Floats, used: int, room: int) -> tuple[Ids, Ids]:
    """`newest` and `older` for the first `used` vectors, with room for that many in all."""
    newest, older = (np.full(TABLES * size, EMPTY, np.int32) for size in (BUCKETS, room))
    _file_all(edges, ids, weights, used, newest, older)
    return newest, older


@kernel
def _file_all(edges: Ints, ids: Ids, weights: Floats, used: int, newest: Ids, older: Ids) -> None:
    buckets = np.empty(TABLES, np.int64)
    for v in range(used):
        find_buckets(ids[edges[v] : edges[v + 1]], weights[edges[v] : edges[v + 1]], buckets)
        file(v, buckets, newest, older)
