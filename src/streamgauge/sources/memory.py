"""Sources that a Python caller holds in memory."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np

from streamgauge._arrays import UNLABELLED, Floats, Labels
from streamgauge._errors import DataError
from streamgauge.detectors.adapters import numeric_features
from streamgauge.sources.batch import Batch
from streamgauge.sources.source import BATCH_ROWS, Layout

Pair = tuple[Mapping[Any, Any], bool | None]

_PAIRS = 4096  # In a batch.


@dataclass(frozen=True)
class ArraySource:
    """Values of shape (n, d) and their labels."""

    name: str
    values: Floats
    truth: Labels
    columns: Sequence[str] = ("value",)
    times: Floats | None = None

    @property
    def layout(self) -> Layout:
        return Layout(self.columns)

    def batches(self) -> Iterator[Batch]:
        for start in range(0, len(self.truth), BATCH_ROWS):
            rows = slice(start, start + BATCH_ROWS)
            times = None if self.times is None else self.times[rows]
            yield Batch.of(self.values[rows], self.truth[rows], self.columns, times=times)


class PairSource:
    """Pairs of features and a valid label or None, as River's data sets give them.

    The columns are the features that hold numbers in the first events. A River model gets each
    event whole, so with `for_river` the one column only marks those that hold a missing value.
    """

    def __init__(self, name: str, pairs: Iterable[Pair], for_river: bool) -> None:
        self.name, self._for_river = name, for_river
        self._first = list(islice(rest := iter(pairs), _PAIRS))
        if not self._first:
            raise DataError(f"{name} has no events")
        self._pairs = pairs if isinstance(pairs, list) else chain(self._first, rest)
        self._keys = ["value"] if for_river else numeric_features([x for x, _ in self._first])
        self.layout = Layout(list(map(str, self._keys)))

    def batches(self) -> Iterator[Batch]:
        pairs, columns = iter(self._pairs), self.layout.inputs
        while batch := list(islice(pairs, _PAIRS)):
            records = [x for x, _ in batch]
            truth = np.array([UNLABELLED if y is None else y for _, y in batch], np.int8)
            if self._for_river:
                marks = [[math.nan if any(map(_missing, x.values())) else 0.0] for x in records]
                yield Batch.of(np.array(marks), truth, columns, records=records)
                continue
            try:
                values = np.array([[x.get(key) for key in self._keys] for x in records], np.float64)
            except (TypeError, ValueError) as error:
                raise DataError(f"features must be numbers: {error}") from None
            yield Batch.of(values, truth, columns)


def _missing(value: Any) -> bool:
    return value is None or (isinstance(value, (float, np.floating)) and not math.isfinite(value))
