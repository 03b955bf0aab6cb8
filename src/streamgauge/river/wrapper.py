"""Any River detector, run like one of ours: scaled where it needs it, and with an alarm rule."""

import inspect
import math
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from river import anomaly, base, compose, preprocessing, stats

from streamgauge._arrays import Floats
from streamgauge._errors import DataError, UsageError
from streamgauge.detectors.base import Detection
from streamgauge.river.detectors import Native

_QUANTILE, _RECENT, _WARM_UP = 0.99, 1000, 100
_LAGS = 3


def detector_class(name: str) -> Any:
    """The class of that name in `river.anomaly`, whatever its case."""
    for known in anomaly.__all__:
        if known.casefold() == name.casefold():
            return getattr(anomaly, known)
    raise UsageError(f"river.anomaly has no {name!r}; choose from {', '.join(anomaly.__all__)}")


def from_class(cls: Any, /, **parameters: Any) -> "Wrapped":
    """`cls` with its usual settings. A filter, which has none, gets a detector that suits it."""
    usual: dict[str, Any] = {}
    if cls is anomaly.QuantileFilter:
        usual = {"anomaly_detector": anomaly.HalfSpaceTrees(), "q": _QUANTILE}
    elif cls is anomaly.ThresholdFilter:
        usual = {"anomaly_detector": anomaly.GaussianScorer(), "threshold": 0.997}
    elif cls is anomaly.PredictiveAnomalyDetection:
        usual = {"warmup_period": _WARM_UP}
    return from_model(cls(**usual), **parameters)


def from_model(model: Any, /, **parameters: Any) -> "Wrapped":
    """A fresh copy. The `seed` also goes to each model within it that has none."""
    seed = parameters.get("seed") if "seed" in _arguments(model) else parameters.pop("seed", 0)
    return Wrapped(_seeded(model.clone(parameters), seed))


def settings_of(model: Any) -> list[str]:
    return list(dict.fromkeys([*_arguments(model), *["seed"] * _lacks_seed(model)]))


def _arguments(model: Any) -> dict[str, Any]:
    return {name: getattr(model, name, 0) for name in inspect.signature(type(model)).parameters}


def _parts(model: Any) -> dict[str, Any]:
    within = model.steps if isinstance(model, compose.Pipeline) else _arguments(model)
    return {name: part for name, part in within.items() if isinstance(part, base.Base)}


def _lacks_seed(model: Any) -> bool:
    return _arguments(model).get("seed", 0) is None or any(map(_lacks_seed, _parts(model).values()))


def _seeded(model: Any, seed: int | None) -> Any:
    if not _lacks_seed(model):
        return model
    parts = {name: _seeded(part, seed) for name, part in _parts(model).items()}
    if isinstance(model, compose.Pipeline):
        return compose.Pipeline(*parts.items())
    return model.clone(parts | ({"seed": seed} if _arguments(model).get("seed", 0) is None else {}))


def _last(model: Any) -> Any:
    return list(model.steps.values())[-1] if isinstance(model, compose.Pipeline) else model


def _sizes(x: dict[Any, float]) -> dict[Any, float]:
    return {key: abs(value) for key, value in x.items()}


def _scaler_for(detector: Any) -> tuple[Any, str]:
    """A pipeline, or a detector of the user's own, is taken to do its own scaling."""
    kind = type(detector)
    if kind is anomaly.HalfSpaceTrees and not detector.limits:
        return preprocessing.MinMaxScaler(), "min-max scaled online"
    if kind is anomaly.OneClassSVM:  # It is linear: on signed values it would see one tail only.
        return preprocessing.StandardScaler() | compose.FuncTransformer(
            _sizes
        ), "given as the size of an online z-score"
    if kind in (anomaly.LODA, anomaly.LocalOutlierFactor):
        return preprocessing.StandardScaler(), "standardised online"
    return None, "passed as they are"


class Wrapped:
    """Drives a River detector, filter or pipeline, which scores each event before it learns.

    >>> wrapped = Wrapped(anomaly.HalfSpaceTrees(seed=0))
    >>> print(wrapped.rule)
    values are min-max scaled online; an alarm is a score in the top 1% of the last 1,000
    >>> len(set(wrapped.run(np.arange(1000.0) % 50 * 800).scores)) > 10
    True
    """

    def __init__(self, model: Any) -> None:
        self.model = model
        last = _last(model)
        self._filter = last if isinstance(last, base.AnomalyFilter) else None
        self._ours = last if isinstance(last, Native) else None
        core = last.anomaly_detector if self._filter else last
        if not hasattr(core, "score_one"):
            raise UsageError(f"{type(core).__name__} is no anomaly detector: it has no score_one")
        # A detector that takes (x, y) judges y. Here y is the value, and x the values before it.
        self.multivariate = not isinstance(core, base.SupervisedAnomalyDetector)
        self._lags = deque([0.0] * _LAGS, _LAGS)
        if not self.multivariate and last is not model:
            raise UsageError(
                f"River's pipelines cannot score with {type(core).__name__}: pass it bare"
            )
        self._scaler, scaling = _scaler_for(core if last is model else model)
        self._saturates = type(model) is anomaly.PredictiveAnomalyDetection
        self._top, self._common = (stats.RollingQuantile(q, _RECENT) for q in (_QUANTILE, 0.9))
        self._seen = 0
        if self._filter:
            alarm = f"{type(last).__name__} turns the scores of {type(core).__name__} into alarms"
        elif self._ours:
            alarm = f"an alarm is by {type(last).__name__}'s own rule"
        elif self._saturates:
            scaling = f"predicted from the {_LAGS} before"
            alarm = "an alarm is a score of 1, the detector's own limit"
        else:
            alarm = f"an alarm is a score in the top 1% of the last {_RECENT:,}"
        self.rule = f"values are {scaling}; {alarm}"

    def run(
        self,
        values: Floats,
        columns: Sequence[str] | None = None,
        records: Sequence[Mapping[Any, Any]] | None = None,
    ) -> Detection:
        """As `Detector.run`. Features are named by `columns`, or given whole as `records`."""
        rows = np.column_stack([values])
        names = columns or ["value", *map(str, range(1, rows.shape[1]))]
        scores, alarms = np.zeros(len(rows)), np.zeros(len(rows), np.bool_)
        for i in np.flatnonzero(np.isfinite(rows).all(axis=1)).tolist():
            x = records[i] if records else dict(zip(names, rows[i].tolist(), strict=True))
            scores[i], alarms[i] = self._step(x)
        return Detection(scores, alarms)

    def _step(self, x: Any) -> tuple[float, bool]:
        scaler = self._scaler
        event = self._arguments(scaler.transform_one(x) if scaler else x)
        score = float(self.model.score_one(*event))
        score = 0.0 if math.isnan(score) else score
        alarm = self._classify(score, x)
        if scaler:
            scaler.learn_one(x)
            event = (scaler.transform_one(x),)
        self.model.learn_one(*event)
        return score, alarm

    def _arguments(self, x: dict[Any, float]) -> tuple[Any, ...]:
        if self.multivariate:
            return (x,)
        if len(x) != 1:
            raise DataError(f"{type(self.model).__name__} reads one series, not {len(x)} features")
        (y,) = x.values()
        before = dict(enumerate(self._lags))
        self._lags.appendleft(y)
        return before, y

    def _classify(self, score: float, x: Any) -> bool:
        if self._ours:
            return self._ours.alarm_one(
                x if self._ours is self.model else self.model.transform_one(x)
            )
        if self._filter:
            return bool(self._filter.classify(score))
        if self._saturates:
            return score >= 1
        # Many scores have a ceiling, so a tie with the top counts, unless such ties are common.
        top, common = self._top.get() or 0.0, self._common.get() or 0.0
        alarm = self._seen >= _WARM_UP and score >= top and score > common
        self._top.update(score)
        self._common.update(score)
        self._seen += 1
        return alarm
