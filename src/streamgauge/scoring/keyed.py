"""One confusion matrix a key, all in one array."""

from collections.abc import Hashable, Iterator
from datetime import timedelta
from itertools import product
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamgauge._arrays import Floats, Ints, check_lengths
from streamgauge._errors import UsageError
from streamgauge._jit import kernel
from streamgauge._keys import Keys, as_key, distinct
from streamgauge._times import as_span, as_time, as_times
from streamgauge.scoring import formulas
from streamgauge.scoring.formulas import CELLS, METRICS, Counts
from streamgauge.scoring.labels import as_label, as_pair
from streamgauge.scoring.recent import Recent
from streamgauge.scoring.scorer import Scorer
from streamgauge.scoring.tallies import Fading, Latest, Totals
from streamgauge.scoring.windows import as_decay, as_size, cells_of, check_one_way

if TYPE_CHECKING:
    import pyarrow as pa

# Whether a metric is defined depends only on which of the four cells are empty.
_UNDEFINED = [formulas.summary(Counts(*m))["undefined"] for m in product((0, 1), repeat=4)]


@kernel
def _each(cells: Floats, metric: int) -> Floats:
    values = np.empty(len(cells))
    for i in range(len(cells)):
        counts = Counts(cells[i, 0], cells[i, 1], cells[i, 2], cells[i, 3])
        values[i] = formulas.by_position(metric, counts)
    return values


def _defined(cells: Floats, metric: str) -> NDArray[np.bool_]:
    by_pattern = np.array([metric not in undefined for undefined in _UNDEFINED])
    return np.asarray(by_pattern[(cells > 0) @ np.array([8, 4, 2, 1])])


class KeyedScorer:
    """One scorer for each key, such as a host.

    A `window` of events and a `half_life` count each key's own events. A `window` of time runs on
    one clock, the newest time of any key, so that a key which falls silent empties.

    >>> hosts = KeyedScorer()
    >>> hosts.update_many(["a", "a", "b", "c"], [1, 0, 1, 0], [1, 0, 0, 0])
    >>> hosts["a"].f1, hosts.pooled.recall
    (1.0, 0.5)
    >>> hosts.worst(2)
    [('b', 0.0), ('a', 1.0)]
    """

    def __init__(
        self, *, window: int | timedelta | None = None, half_life: float | None = None
    ) -> None:
        check_one_way(window, half_life)
        self.window, self.half_life = window, half_life
        self._keys = Keys()
        self._tally: Totals | Recent
        if isinstance(window, timedelta):
            self._tally = Recent(as_span(window, "window"))
        elif window is not None:
            self._tally = Latest(as_size(window))
        else:
            self._tally = Totals() if half_life is None else Fading(as_decay(half_life))

    def update(self, key: Hashable, y_true: Any, y_pred: Any, *, t: Any = None) -> None:
        """Count one event of `key`. A time window needs its time `t`."""
        key = as_key(key, "key")
        cell = formulas.cell(as_label(y_true, "y_true"), as_label(y_pred, "y_pred"))
        tally = self._tally
        if isinstance(tally, Recent):
            time, absolute = as_time(t)
            tally.set_clock(absolute)
        row = self._keys[key]
        tally.reserve(row + 1)
        if isinstance(tally, Recent):
            tally.add([4 * row + cell], [time])
        elif type(tally) is Totals:
            tally.cells[row, cell] += 1.0
        else:
            tally.add(np.array([4 * row + cell]))

    def update_many(
        self, keys: Any, y_true: ArrayLike, y_pred: ArrayLike, *, t: Any = None
    ) -> None:
        """Count a batch. Keys in an Arrow, pandas or Polars column are fastest."""
        names, places = distinct(keys, "keys")
        cells = cells_of(*as_pair(y_true, y_pred))
        check_lengths(keys=len(places), y_true=len(cells))
        if not len(cells):
            return
        if isinstance(self._tally, Recent):
            times, absolute = as_times(t)
            check_lengths(y_true=len(cells), t=len(times))
            self._tally.set_clock(absolute)
            self._tally.add(self._slots(names)[places] + cells, times)
        else:
            self._tally.add(self._slots(names)[places] + cells)

    def merge(self, other: "KeyedScorer") -> None:
        """Add the events of `other`. Neither may have a window or a half-life."""
        if not type(self._tally) is type(other._tally) is Totals:
            raise UsageError("only scorers with no window and no half-life merge exactly")
        rows = self._slots(other._keys.names) // 4
        self._cells[rows] += other._cells

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._keys)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._keys

    def __getitem__(self, key: Hashable) -> Scorer:
        """A copy of the key's counts as they stand."""
        if key not in self._keys:
            raise KeyError(key)
        return Scorer.from_state(self._tally.cells[self._keys[key]])

    @property
    def pooled(self) -> Scorer:
        """The counts of all keys, added up."""
        return Scorer.from_state(self._cells.sum(axis=0))

    @property
    def mean(self) -> dict[str, Any]:
        """Each metric averaged over keys, as the benchmarks do: one with no anomaly has F1 0."""
        cells = self._cells
        means = {
            name: float(_each(cells, i).sum()) / max(len(cells), 1)
            for i, name in enumerate(METRICS)
        }
        quiet = int(np.count_nonzero(~_defined(cells, "recall")))
        return {**means, "keys": len(cells), "keys_without_anomaly": quiet}

    @property
    def late(self) -> int:
        """How many events were already too old for a time window when they came."""
        return self._tally.late if isinstance(self._tally, Recent) else 0

    def worst(self, n: int = 10, metric: str = "f1") -> list[tuple[Any, float]]:
        """Up to `n` keys and their `metric`, worst first; among equals, most mistakes first.

        A key whose metric is undefined is left out: with no anomaly and no alarm, it did no wrong.
        """
        cells = self._cells
        values = _each(cells, formulas.position(metric))
        rows = np.flatnonzero(_defined(cells, metric))
        merit = -values[rows] if metric == "fpr" else values[rows]
        order = np.lexsort((-cells[rows, 1] - cells[rows, 2], merit))
        return [(self._keys.names[row], float(values[row])) for row in rows[order[: max(n, 0)]]]

    def to_arrow(self) -> "pa.Table":
        """A row for each key, in order of appearance, with its cells and metrics."""
        import pyarrow as pa

        try:
            keys = pa.array(self._keys.names)
        except (pa.ArrowException, OverflowError):  # A column has one type.
            keys = pa.array(map(str, self._keys.names))
        cells = self._cells
        return pa.table(
            {"key": keys}
            | {name: cells[:, i].copy() for i, name in enumerate(CELLS)}
            | {name: _each(cells, i) for i, name in enumerate(METRICS)}
        )

    def __repr__(self) -> str:
        return f"KeyedScorer(keys={len(self)}, pooled={self.pooled!r})"

    @property
    def _cells(self) -> Floats:
        return self._tally.cells[: len(self._keys)]

    def _slots(self, names: list[Hashable]) -> Ints:
        """The first slot of each key, which is added if it is new."""
        rows = self._keys.ids(names)
        self._tally.reserve(len(self._keys))
        return 4 * rows

    def to_saved(self) -> dict[str, Any]:
        settings = {"window": self.window, "half_life": self.half_life}
        tally = self._tally
        counts = tally.dump() if isinstance(tally, Recent) else tally.dump(len(self))
        return {**settings, "keys": self._keys.names, **counts}

    @classmethod
    def from_saved(cls, state: dict[str, Any]) -> Self:
        scorer = cls(window=state["window"], half_life=state["half_life"])
        scorer._slots(state["keys"])
        scorer._tally.restore(state)
        return scorer
