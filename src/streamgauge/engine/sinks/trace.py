"""A stream thinned for drawing, in bounded memory. Any chunking gives the same trace."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgauge._arrays import Bools, Floats, Ints
from streamgauge._jit import kernel
from streamgauge.scoring.formulas import cell

BUCKETS = 1024  # About one to a pixel.
FEATURES = 6  # Of a wider table, only the first columns are drawn.
RECALLS = (np.arange(100) + 0.5) / 100  # Where the precision-recall curve is read.
_COUNTS = ("tp", "fp", "fn", "unscored_alarms", "unscored_anomalies")
_LEVELS = 4096
_BLOCK = 1 << 16


@kernel
def _stretch(extremes: Floats, values: Floats, start: int, shift: int) -> None:
    """Stretch each bucket's lowest and highest, shape (buckets, 2), over the finite `values`."""
    for i in range(len(values)):
        if np.isfinite(values[i]):
            bucket = (start + i) >> shift
            extremes[bucket, 0] = min(extremes[bucket, 0], values[i])
            extremes[bucket, 1] = max(extremes[bucket, 1], values[i])


@kernel
def _tally(
    counts: Ints, truth: Bools, alarms: Bools, scored: Bools, start: int, shift: int
) -> None:
    """Add to each bucket's `_COUNTS`: shape (buckets, 5)."""
    for i in range(len(truth)):
        bucket = (start + i) >> shift
        if not scored[i]:
            counts[bucket, 3] += alarms[i]
            counts[bucket, 4] += truth[i]
        elif truth[i] or alarms[i]:
            counts[bucket, cell(truth[i], alarms[i])] += 1


class _ScoreCounts:
    """Normal and anomalous rows by score.

    The highest scores are kept apart, since that is where precision is decided. The others lose as
    many low bits as it takes to fit. No row is dropped, so each point of the curve is exact.
    """

    def __init__(self) -> None:
        self.keys = np.empty(0, np.int64)
        self.counts = np.empty((0, 2), np.int64)
        self.shift = 0

    def add(self, scores: Floats, anomalous: bool) -> None:
        bits = (scores + 0.0).view(np.int64)  # Adding 0.0 makes the two zeros one.
        keys, rows = np.unique(np.where(bits < 0, bits ^ (2**63 - 1), bits), return_counts=True)
        counts = np.zeros((len(keys), 2), np.int64)
        counts[:, int(anomalous)] = rows
        keys, counts = np.append(self.keys, keys), np.concatenate([self.counts, counts])
        order = np.argsort(keys, kind="stable")
        keys, counts = keys[order], counts.take(order, axis=0)
        if len(distinct := keys[_firsts(keys)]) > _LEVELS:
            low = keys[: np.searchsorted(keys, distinct[-_LEVELS])]
            while len(_firsts(low >> self.shift)) > _LEVELS:
                self.shift += 1
            low &= -1 << self.shift
        firsts = _firsts(keys)
        self.keys, self.counts = keys[firsts], np.add.reduceat(counts, firsts)

    def precision(self, anomalies: int) -> Floats:
        """At the highest threshold that reaches each of `RECALLS`, or 0.0 if none does."""
        fp, tp = np.cumsum(self.counts[::-1], axis=0).T
        precision = np.append(tp / (tp + fp), 0.0)
        return precision[np.searchsorted(tp, RECALLS * anomalies)]


def _firsts(ordered: Ints) -> NDArray[np.intp]:
    """Where each distinct value first appears."""
    return np.flatnonzero(np.append(len(ordered) > 0, ordered[1:] != ordered[:-1]))


class Trace:
    """What one detector made of one stream, in at most `BUCKETS` buckets of equally many rows.

    A bucket keeps its extremes and its counts, so no spike, alarm or labelled row is thinned away.

    >>> trace, spike = Trace(), np.arange(1_000_000) == 765_432
    >>> trace.add(spike * 9.0, spike, None, spike)
    >>> thinned = trace.to_dict()
    >>> thinned["width"], sum(thinned["tp"]), max(thinned["values"][0]["high"])
    (1024, 1, 9.0)
    """

    def __init__(self, columns: Sequence[str] = ()) -> None:
        self._columns = list(columns)
        self._times = np.tile([np.inf, -np.inf], (BUCKETS, 1))
        self._rows = self._shift = self._features = 0
        self._counts = np.zeros((BUCKETS, len(_COUNTS)), np.int64)
        self._extremes = np.tile([np.inf, -np.inf], (1 + FEATURES, BUCKETS, 1))  # The score first.
        self._by_score = _ScoreCounts()

    def add(
        self,
        values: Floats | None,
        truth: Bools,
        scores: Floats | None,
        alarms: Bools,
        scored: Any = slice(None),
        times: Floats | None = None,
    ) -> None:
        """Take the next rows; `scored` indexes those that count. `values` is (n,) or (n, d)."""
        rows = len(truth)
        if any(a is not None and len(a) != rows for a in (values, scores, alarms, times)):
            raise ValueError("the columns of a trace must be of one length")
        counted = np.zeros(rows, np.bool_)
        counted[scored] = True
        while self._rows + rows > BUCKETS << self._shift:
            self._halve()
        place = self._rows, self._shift
        _tally(self._counts, truth, alarms, counted, *place)
        if times is not None:
            _stretch(self._times, times, *place)
        if values is not None:
            columns = values.T if values.ndim == 2 else values[None]
            self._features = len(columns)
            for extremes, column in zip(self._extremes[1:], columns, strict=False):
                _stretch(extremes, column, *place)
        if scores is not None:
            # A score of infinity is the tallest spike of all. Minus infinity stands for no score.
            _stretch(self._extremes[0], np.minimum(scores, np.finfo(float).max), *place)
            self._rank(scores, truth, counted & (scores > -np.inf))
        self._rows += rows

    def to_dict(self) -> dict[str, Any]:
        """Plain data, with an item a bucket in each list but "precision", which follows `RECALLS`.

        "f1" is the running F1. A bucket with no value or no score has None for its extremes.
        """
        used = -(-self._rows >> self._shift)
        tp, fp, fn, *_ = counts = self._counts[:used].T
        hits, errors = np.cumsum(2 * tp), np.cumsum(fp + fn)
        scores, *values = (
            {"low": _plain(extremes[:used, 0]), "high": _plain(extremes[:used, 1])}
            for extremes in self._extremes[: 1 + self._features]
        )
        anomalies = int(tp.sum() + fn.sum())
        ranked = anomalies and len(self._by_score.keys)
        return {
            "rows": self._rows,
            "width": 1 << self._shift,
            "features": self._features,
            "columns": self._columns,
            "times": _plain(self._times[:used, 0]),
            "values": values,
            "scores": scores if np.isfinite(self._extremes[0]).any() else None,
            **dict(zip(_COUNTS, counts.tolist(), strict=True)),
            "f1": (hits / np.maximum(hits + errors, 1)).tolist(),
            "precision": self._by_score.precision(anomalies).tolist() if ranked else None,
        }

    def _rank(self, scores: Floats, truth: Bools, usable: Bools) -> None:
        for start in range(0, len(scores), _BLOCK):
            block = slice(start, start + _BLOCK)
            for anomalous in (False, True):
                chosen = scores[block][usable[block] & (truth[block] == anomalous)]
                self._by_score.add(chosen.astype(np.float64, copy=False), anomalous)

    def _halve(self) -> None:
        """Merge the buckets in pairs, which leaves the later half empty."""
        half, counts = BUCKETS // 2, self._counts
        counts[:half], counts[half:] = counts[::2] + counts[1::2], 0
        for extremes in (self._extremes, self._times[None]):
            low, high = extremes[..., 0], extremes[..., 1]
            low[:, :half], low[:, half:] = np.minimum(low[:, ::2], low[:, 1::2]), np.inf
            high[:, :half], high[:, half:] = np.maximum(high[:, ::2], high[:, 1::2]), -np.inf
        self._shift += 1


def _plain(numbers: Floats) -> Any:
    return np.where(np.isfinite(numbers), numbers, np.array(None)).tolist()
