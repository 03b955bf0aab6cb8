"""The incremental confusion matrix."""

import math
from datetime import timedelta
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamgauge._errors import DataError, UsageError
from streamgauge.scoring import formulas
from streamgauge.scoring.counting import count, weigh
from streamgauge.scoring.formulas import CELLS, Counts, all_metrics
from streamgauge.scoring.labels import ONE, ZERO, as_label, as_weight, as_weights

UNIT = 1.0  # The default weight is known by identity, and so needs no check.


class Scorer:
    """Precision, recall, F1 and more, over all the events seen so far.

    The positive class is "anomaly". A label is a bool or the number 0 or 1; anything else raises
    `DataError` and leaves the scorer as it was.

    >>> scorer = Scorer()
    >>> scorer.update(True, True)
    >>> scorer.update_many([1, 0, 0, 1], [0, 0, 1, 1])
    >>> scorer.tp, scorer.fp, scorer.fn, scorer.tn
    (2.0, 1.0, 1.0, 1.0)
    >>> round(scorer.f1, 3)
    0.667

    With `window`, it scores the last so many events, or the last span of the times `t` that come
    with them. With `half_life`, an event's weight halves for every so many events that follow.

    >>> recent = Scorer(window=timedelta(minutes=5))
    >>> recent.update_many([1, 1, 1], [0, 1, 1], t=[0, 200, 400])
    >>> recent.recall
    1.0
    """

    # Crossing into Numba costs more than one update, so a lone event stays in Python.
    __slots__ = ("_rounding", "fn", "fp", "tn", "tp")

    window: int | timedelta | None = None
    half_life: float | None = None

    def __new__(
        cls, *args: Any, window: Any = None, half_life: Any = None, **kwargs: Any
    ) -> "Scorer":
        if window is None and half_life is None:
            return super().__new__(cls)
        # A subclass for each way to forget, so that no update has to ask which way it is.
        from streamgauge.scoring.windows import forgetful

        return super().__new__(forgetful(cls, window, half_life))

    def __init__(
        self, *, window: int | timedelta | None = None, half_life: float | None = None
    ) -> None:
        self.tp = 0.0
        self.fp = 0.0
        self.fn = 0.0
        self.tn = 0.0
        # A bound on the rounding error in each cell, by which `revert` knows an empty one.
        self._rounding = [0.0] * 4

    precision = property(formulas.precision)
    recall = property(formulas.recall)
    f1 = property(formulas.f1)
    fpr = property(formulas.fpr)
    accuracy = property(formulas.accuracy)
    balanced_accuracy = property(formulas.balanced_accuracy)
    mcc = property(formulas.mcc)

    def update(self, y_true: Any, y_pred: Any, w: float = UNIT, t: Any = None) -> None:
        """Count one event, with weight `w`. Only a time window reads its time `t`."""
        if not (y_true is False or y_true is ZERO or y_true is True or y_true is ONE):
            y_true = as_label(y_true, "y_true")
        if not (y_pred is False or y_pred is ZERO or y_pred is True or y_pred is ONE):
            y_pred = as_label(y_pred, "y_pred")
        if w is not UNIT and (w := as_weight(w)) != 1.0:
            self._add(formulas.cell(y_true, y_pred), w)
        elif y_pred:
            if y_true:
                self.tp += 1.0
            else:
                self.fp += 1.0
        elif y_true:
            self.fn += 1.0
        else:
            self.tn += 1.0

    def revert(self, y_true: Any, y_pred: Any, w: float = UNIT) -> None:
        """Take back an event that was counted with weight `w`."""
        cell = formulas.cell(as_label(y_true, "y_true"), as_label(y_pred, "y_pred"))
        weight = w if w is UNIT else as_weight(w)
        held = getattr(self, CELLS[cell])
        rounding = self._rounding[cell]
        if rounding or not weight.is_integer():
            rounding += math.ulp(held)
        left = held - weight
        if left < -rounding:
            raise DataError(f"cannot revert a weight of {w}: {CELLS[cell]} holds only {held}")
        left, self._rounding[cell] = (left, rounding) if left > rounding else (0.0, 0.0)
        setattr(self, CELLS[cell], left)

    def update_many(
        self, y_true: ArrayLike, y_pred: ArrayLike, w: ArrayLike | None = None, t: Any = None
    ) -> None:
        """Count a batch: lists, or NumPy, Arrow, pandas or Polars columns, matched by position."""
        if w is None:
            self._add_counts(count(y_true, y_pred))
        else:
            self._add_counts(weigh(y_true, y_pred, w), roundings=np.size(y_true))

    def merge(self, other: "Scorer") -> None:
        """Add the events of `other`, which is left as it is. Neither may forget events."""
        if self.window or self.half_life or other.window or other.half_life:
            raise UsageError("only scorers with no window and no half-life merge exactly")
        self._rounding = [a + b for a, b in zip(self._rounding, other._rounding, strict=True)]
        self._add_counts(Counts(other.tp, other.fp, other.fn, other.tn))

    def metrics(self) -> tuple[float, ...]:
        """Precision, recall, F1, FPR, accuracy, balanced accuracy and MCC: the quick way to all."""
        return all_metrics(self.tp, self.fp, self.fn, self.tn)

    def to_dict(self) -> dict[str, Any]:
        """The cells and metrics by name, and under "undefined" those with a zero denominator."""
        return formulas.summary(self)

    @classmethod
    def from_state(cls, state: NDArray[np.float64]) -> Self:
        """A scorer that starts from a state made by `streamgauge.jit`."""
        if np.shape(state) != (4,):
            raise DataError(f"a state has shape (4,), not {np.shape(state)}")
        scorer = cls()
        scorer._add_counts(Counts(*as_weights(state, 4).tolist()))
        return scorer

    def __repr__(self) -> str:
        cells = ", ".join(f"{name}={getattr(self, name):.15g}" for name in CELLS)
        return f"Scorer({cells}, f1={self.f1:.4f})"

    def to_saved(self) -> dict[str, Any]:
        return {"cells": [self.tp, self.fp, self.fn, self.tn], "rounding": self._rounding}

    @classmethod
    def from_saved(cls, state: dict[str, Any]) -> "Scorer":
        scorer = cls(window=state.get("window"), half_life=state.get("half_life"))
        scorer._resume(state)
        return scorer

    def _resume(self, state: dict[str, Any]) -> None:
        self.tp, self.fp, self.fn, self.tn = as_weights(state["cells"], 4).tolist()
        self._rounding = as_weights(state["rounding"], 4).tolist()

    def _add_counts(self, counts: Counts, roundings: int = 1) -> None:
        for cell, weight in enumerate(counts):
            self._add(cell, weight, roundings)

    def _add(self, cell: int, weight: float, roundings: int = 1) -> None:
        total = getattr(self, CELLS[cell]) + weight
        setattr(self, CELLS[cell], total)
        if self._rounding[cell] or not total.is_integer() or roundings > 1:
            self._rounding[cell] += roundings * math.ulp(total)
