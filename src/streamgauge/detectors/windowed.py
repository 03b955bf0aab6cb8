"""A scikit-learn or PyOD model as a detector, on sliding windows of a series."""

import inspect
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamgauge._arrays import Floats
from streamgauge._errors import DataError, UsageError
from streamgauge._user_code import keywords
from streamgauge.detectors import top_scores
from streamgauge.detectors.adapters import NO_SCORE, Adapter, Present
from streamgauge.detectors.base import Detection

MAX_WINDOW = 10_000
_PIECE = 1 << 22  # Numbers that a model scores in one call, as windows overlap and are copied.


def seed_estimator(estimator: Any, seed: int) -> None:
    """Give the seed to each part of a scikit-learn estimator that has none of its own."""
    settings = estimator.get_params() if hasattr(estimator, "get_params") else {}
    for name, value in settings.items():
        if name.rpartition("__")[2] == "random_state" and value is None:
            estimator.set_params(**{name: seed})


class Windowed(Adapter):
    """Fits a copy of `model` once, and scores each event by the window of rows that it ends.

    Args:
        model: An outlier detector or a density model of scikit-learn, or a PyOD detector.
        window: The rows in a window. Each column is standardised by the rows fitted on.
        train: The first rows, known to be normal. It is fitted on them, and they get no score.
            With 0 it is fitted on the whole first batch and then scores it, which is not causal.
        seed: For each part of the model that has no `random_state`.

    >>> from sklearn.neighbors import LocalOutlierFactor
    >>> values = np.sin(np.arange(600) / 5)
    >>> values[500] = 0
    >>> scores, _ = Windowed(LocalOutlierFactor(), window=2, train=400).run(values)
    >>> int(scores.argmax()) in (500, 501)
    True
    """

    sees_batches = True

    def __init__(self, model: Any, window: int = 10, train: int = 0, seed: int = 0) -> None:
        from sklearn.base import clone

        self.window, self.train, self.seed = window, train, seed
        self._copy: Any = clone(model, safe=False)
        if not (isinstance(window, int | np.integer) and 1 <= window <= MAX_WINDOW):
            raise UsageError(f"window must be a whole number from 1 to {MAX_WINDOW:,}")
        if not (isinstance(train, int | np.integer) and (train == 0 or train > window)):
            raise UsageError(f"train must be more rows than the window of {window}, not {train!r}")
        super().__init__(model)
        seed_estimator(self._copy, seed)
        for name in getattr(self._copy, "get_params", dict)():
            if name.rpartition("__")[2] == "novelty":  # Or LocalOutlierFactor scores nothing new.
                self._copy.set_params(**{name: True})
        if keywords(self._copy.fit).get("y") is inspect.Parameter.empty:
            raise UsageError(f"{type(model).__name__} learns from labels; give an outlier detector")
        self._decides = hasattr(self._copy, "decision_function")
        if not (self._decides or hasattr(self._copy, "score_samples")):
            raise UsageError(
                f"{type(model).__name__} cannot score new events: "
                "it has no decision_function or score_samples"
            )
        alarm = "by the model's own threshold" if self._decides else top_scores.RULE
        fitted = f"the first {train:,} rows" if train else "all rows, later ones too"
        self.rule = f"fitted on windows of {window} rows, from {fitted}; an alarm is {alarm}"
        self._training: list[Floats] = []
        self._last: Floats | None = None  # Once fitted: the rows that the next window starts with.

    def _detect(self, events: Present) -> Detection:
        scores, alarms = np.full(len(events.values), NO_SCORE), np.zeros(len(events.values), bool)
        early = int(np.searchsorted(events.positions, self.train))
        if self._last is None:
            self._training.append(events.values[:early] if self.train else events.values)
        if early < len(scores):
            if self._last is None:
                self._fit(np.concatenate(self._training))
            scores[early:], alarms[early:] = self._score(events.values[early:])
        return Detection(scores, alarms)

    def _fit(self, rows: Floats) -> None:
        if len(rows) <= self.window:
            raise DataError(f"{len(rows)} rows are too few to fit windows of {self.window} on")
        self._mean, self._spread = rows.mean(axis=0), rows.std(axis=0)
        self._spread[np.ptp(rows, axis=0) == 0] = 1.0
        self._copy.fit(self._windows(rows))
        self._training, self._last = [], np.repeat(rows[:1], self.window - 1, axis=0)
        if self.train and not self._decides:
            self._score(rows)  # So that the alarm rule knows the usual scores.
        elif self.train:
            self._last = rows[len(rows) - self.window + 1 :]

    def _windows(self, rows: Floats) -> Floats:
        windows = sliding_window_view((rows - self._mean) / self._spread, self.window, axis=0)
        return np.array(windows).reshape(len(windows), -1)

    def _score(self, values: Floats) -> Detection:
        assert self._last is not None
        rows, size = np.concatenate([self._last, values]), _PIECE // self.window // values.shape[1]
        self._last = rows[len(values) :].copy()
        method = self._copy.decision_function if self._decides else self._copy.score_samples
        starts = range(0, len(values), size + 1)
        given = np.concatenate(
            [method(self._windows(rows[i:][: size + self.window])) for i in starts]
        )
        if not self._decides:
            return self._judged(-given)
        if hasattr(self._copy, "decision_scores_"):  # PyOD, where an outlier scores high.
            return Detection(given, given > self._copy.threshold_)
        return Detection(-given, given < 0)
