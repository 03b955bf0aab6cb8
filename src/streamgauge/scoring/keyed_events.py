"""Event-wise figures of a stream in which keys take turns: a run of anomalies is one key's."""

import numpy as np
from numpy.typing import NDArray

from streamgauge._arrays import Ints, grown
from streamgauge._jit import kernel
from streamgauge.scoring.events import EventScorer, _step


@kernel
def _steps(states: Ints, rows: Ints, truth: NDArray[np.bool_], alarms: NDArray[np.bool_]) -> None:
    for i in range(len(rows)):
        _step(states[rows[i]], truth[i], alarms[i])


class KeyedEvents:
    """The state of one `EventScorer` for each dense id. Its callers validate."""

    def __init__(self, states: Ints | None = None) -> None:
        width = len(EventScorer()._state)
        self.states = np.array([] if states is None else states, np.int64).reshape(-1, width)

    def update_many(self, rows: Ints, truth: NDArray[np.bool_], alarms: NDArray[np.bool_]) -> None:
        self.states = grown(self.states, rows.max(initial=-1) + 1)
        _steps(self.states, rows, truth, alarms)

    def pooled(self, rows: slice = slice(None)) -> EventScorer:
        """The events of these ids together, to read but not to update."""
        return EventScorer.from_saved({"counts": self.states[rows].sum(axis=0)})
