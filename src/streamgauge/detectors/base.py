"""What all detectors share: validation, and the ways to drive one kernel."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streamgauge._arrays import Bools, Floats
from streamgauge._errors import DataError, UsageError

MAX_WINDOW = 10_000_000
_BLOCK = 1 << 16  # Events a kernel call, so that Ctrl-C never waits long.


class Detection(NamedTuple):
    """One score and one alarm for each event."""

    scores: Floats
    alarms: Bools


@dataclass(eq=False)
class Detector(ABC):
    """A causal detector: it scores each event, then learns from it.

    A missing value (NaN or an infinity) scores 0, raises no alarm and teaches nothing.

    A subclass is a dataclass of parameters. It keeps all that it has learnt in `_state`, a named
    tuple of arrays, and gives `_scan`.
    """

    multivariate: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self._state: Any = ()
        # Scratch space for one event: allocating it would cost as much as scoring.
        self._one = np.empty(1), np.empty(1), np.empty(1, np.bool_)

    @abstractmethod
    def _scan(self, values: Floats, scores: Floats, alarms: Bools, learn: bool) -> None:
        """Fill in `scores` and `alarms`; with `learn` false, change nothing else.

        `values` is contiguous, of shape (n,), or (n, d) if the detector is multivariate.
        """

    def run(self, values: ArrayLike) -> Detection:
        """Score and learn a batch, of shape (n,) or (n, d). A second call continues the stream."""
        array = self._as_values(values)
        scores, alarms = np.empty(len(array)), np.empty(len(array), np.bool_)
        for start in range(0, len(array), _BLOCK):
            block = slice(start, start + _BLOCK)
            self._scan(array[block], scores[block], alarms[block], True)
        return Detection(scores, alarms)

    def step(self, x: Any, learn: bool = True) -> tuple[float, bool]:
        """The score and alarm of one event, which is then learnt from."""
        value, score, alarm = self._one
        if type(x) is float and not self.multivariate:
            value[0] = x
        else:
            value = self._as_values([x])
        self._scan(value, score, alarm, learn)
        return score.item(), alarm.item()

    def score_one(self, x: Any) -> float:
        """The score that `x` would get as the next event. It changes nothing."""
        return self.step(x, False)[0]

    def learn_one(self, x: Any) -> None:
        self.step(x)

    def _as_values(self, values: ArrayLike) -> Floats:
        try:
            array = np.asarray(values, np.float64, order="C")
        except (TypeError, ValueError) as error:
            raise DataError(f"values must be numbers: {error}") from None
        if array.ndim not in (1, 2) or array.shape[1:] == (0,):
            raise DataError(f"values have shape {array.shape}; it must be (n,) or (n, d)")
        if self.multivariate:
            return array if array.ndim == 2 else array[:, None]
        if array.ndim == 2 and array.shape[1] > 1:
            raise DataError(f"{type(self).__name__} reads one series, not {array.shape[1]} columns")
        return array.ravel()

    def _whole(self, name: str, low: int, high: int = 2**63 - 1) -> None:
        """Check that parameter `name` is a whole number in [low, high]."""
        value = getattr(self, name)
        if not (isinstance(value, Integral) and low <= int(value) <= high):
            raise UsageError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}")
        setattr(self, name, int(value))

    def _real(self, name: str, low: float, high: float = math.inf) -> None:
        """Check that parameter `name` is a finite number in [low, high]."""
        value = getattr(self, name)
        if not (isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high):
            bounds = f"from {low} to {high}" if high < math.inf else f"of {low} or more"
            raise UsageError(f"{name} must be a number {bounds}, not {value!r}")
        setattr(self, name, float(value))  # One type, so one compiled kernel.
