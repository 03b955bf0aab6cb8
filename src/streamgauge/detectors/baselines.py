"""Detectors that ignore the data. A detector worth having beats both."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from streamgauge._arrays import Bools, Floats, Ints
from streamgauge._jit import kernel
from streamgauge.detectors import draws
from streamgauge.detectors.base import Detector


class _State(NamedTuple):
    seen: Ints  # (1,)


def _present(values: Floats) -> Bools:
    return np.asarray(np.isfinite(values).all(axis=1))


@kernel
def _guess(seen: Ints, seed: int, present: Bools, scores: Floats, learn: bool) -> None:
    for i in range(len(present)):
        scores[i] = draws.uniform(seed, seen[0]) if present[i] else 0.0
        seen[0] += learn and present[i]


@dataclass(eq=False)
class Always(Detector):
    """Raises an alarm on every event that has a value.

    >>> Always().run([1.0, float("nan")]).alarms
    array([ True, False])
    """

    multivariate: ClassVar[bool] = True

    def _scan(self, values: Floats, scores: Floats, alarms: Bools, learn: bool) -> None:
        scores[:] = alarms[:] = _present(values)


@dataclass(eq=False)
class Random(Detector):
    """Scores uniformly at random, and raises an alarm on a share `rate` of events.

    >>> round(float(Random(rate=0.1).run(np.zeros(100_000)).alarms.mean()), 2)
    0.1
    """

    multivariate: ClassVar[bool] = True

    rate: float = 0.5
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._real("rate", 0, 1)
        self._whole("seed", 0)
        self._state = _State(np.zeros(1, np.int64))

    def _scan(self, values: Floats, scores: Floats, alarms: Bools, learn: bool) -> None:
        _guess(self._state.seen, self.seed, _present(values), scores, learn)
        alarms[:] = scores > 1 - self.rate
