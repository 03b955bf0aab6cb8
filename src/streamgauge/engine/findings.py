"""What passes between the engine's parts: a batch whose keys have rows, and a lane's findings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamgauge._arrays import UNLABELLED, Bools, Floats, Ints, Labels
from streamgauge.sources.batch import Batch

NO_KEY = ""  # The one key of a source that has none.


@dataclass(frozen=True)
class KeyedBatch:
    """A batch in which each key has a dense row."""

    batch: Batch
    rows: Ints
    keys: Sequence[str]  # By row.
    ordinals: Ints  # How many events each one's key had before it.
    judged: Bools  # False for events that are only there to be learnt, or tuned on.

    @cached_property
    def scored(self) -> Bools:
        return np.asarray(self.judged & (self.batch.truth != UNLABELLED))

    @cached_property
    def times(self) -> Floats:
        return np.full(len(self.rows), np.nan) if self.batch.times is None else self.batch.times

    @cached_property
    def by_row(self) -> list[tuple[int, slice | Ints]]:
        """Each row that has events, and which they are."""
        if len(self.keys) == 1:
            return [(0, slice(None))]
        order = np.argsort(self.rows, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(self.rows[order])) + 1)
        return [(int(self.rows[part[0]]), part) for part in parts if len(part)]


class Findings(NamedTuple):
    """What one lane made of each event."""

    alarms: Labels  # 0, 1, or NO_ALARM for an event that has only a score.
    scores: Floats  # NaN where an outside tool gave none.
    causes: NDArray[np.int32] | None = None  # (events, 3): the columns behind an alarm, or -1.
    alerts: Bools | None = None

    @property
    def raised(self) -> Bools:
        return np.asarray(self.alarms == 1)

    def ranks(self, batch: Batch) -> Floats:
        """The scores, with minus infinity, which is below every threshold, where one is missing.

        A tool that gives only alarms is ranked by those.
        """
        others = self.alarms if batch.scores is None else -np.inf
        return np.where(
            batch.missing, -np.inf, np.where(np.isnan(self.scores), others, self.scores)
        )


def where(keep: Bools, *columns: Any) -> tuple[Any, ...]:
    """Those items of each column, with no copy if that is all of them."""
    return columns if keep.all() else tuple(column[keep] for column in columns)
