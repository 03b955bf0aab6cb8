"""The rolling z-score."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamgauge._arrays import Bools, Floats, Ints
from streamgauge._jit import kernel
from streamgauge.detectors import moments
from streamgauge.detectors.base import MAX_WINDOW, Detector


class _State(NamedTuple):
    seen: Ints  # (1,)
    ring: Floats


@kernel
def _scan(
    seen: Ints,
    ring: Floats,
    limit: float,
    values: Floats,
    scores: Floats,
    alarms: Bools,
    learn: bool,
) -> None:
    window = len(ring) - 1
    slot = seen[0] % window
    for i in range(len(values)):
        scores[i], alarms[i] = 0.0, False
        if not math.isfinite(values[i]):
            continue
        x = moments.clamp(values[i])
        if seen[0] >= window:
            scores[i], alarms[i] = moments.judge(x, moments.current(ring, slot), limit, True)
        if learn:
            slot = moments.push(ring, slot, moments.only(x))
            seen[0] += 1


@dataclass(eq=False)
class Gaussian(Detector):
    """Raises an alarm more than `threshold` standard deviations from the last `window` values.

    The first `window` values raise none. Scores lie in [0, 1], and an alarm's is above 0.5.

    >>> Gaussian(window=4).run([1, 2, 1, 2, 1, 9]).alarms
    array([False, False, False, False, False,  True])
    """

    window: int = 100
    threshold: float = 3.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._whole("window", 2, MAX_WINDOW)
        self._real("threshold", 0.01, 1e6)
        self._state: _State = _State(np.zeros(1, np.int64), moments.new_ring(self.window))

    def _scan(self, values: Floats, scores: Floats, alarms: Bools, learn: bool) -> None:
        _scan(*self._state, self.threshold, values, scores, alarms, learn)
