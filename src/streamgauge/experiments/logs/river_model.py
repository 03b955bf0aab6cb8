"""River's detectors and classifiers as session models."""

import math
from collections import Counter
from importlib import import_module
from typing import Any

import numpy as np
from river import base, compose, stats

from streamgauge._errors import UsageError
from streamgauge.detectors.base import Detection
from streamgauge.logs import Sessions
from streamgauge.logs.sessions import ANOMALY, UNLABELLED
from streamgauge.river import wrapper

_MODULES = ("anomaly", "tree", "forest", "linear_model", "naive_bayes", "neighbors", "ensemble")
_QUANTILE, _RECENT = 0.99, 1000


def river_class(name: str) -> Any:
    """The detector or classifier of that name, whatever its case."""
    for module in (import_module(f"river.{module}") for module in _MODULES):
        for known in module.__all__:
            if known.casefold() == name.casefold() and isinstance(getattr(module, known), type):
                return getattr(module, known)
    raise UsageError(f"there is no {name!r} in River's {', '.join(_MODULES)}")


def from_class(cls: Any, /, **parameters: Any) -> "RiverModel":
    if issubclass(cls, base.AnomalyFilter):
        return RiverModel(wrapper.from_class(cls, **parameters).model)
    return RiverModel(cls(**parameters))


class RiverModel:
    """Hands a copy of `model` the count of each event learnt so far, and one of all other events.

    A detector gets each count c as c / (1 + c), since several need values from 0 to 1. Unless it is
    a filter, it alarms above the 99th percentile of the scores of the sessions it has learnt from.

    >>> from river.naive_bayes import MultinomialNB
    >>> sessions = Sessions.of(["ab", "axx", "ab", "axx"], labels=[0, 1, 0, 1])
    >>> model = RiverModel(MultinomialNB())
    >>> model.fit(sessions[:2])
    >>> model.detect(sessions[2:]).alarms
    array([False,  True])
    """

    def __init__(self, model: Any) -> None:
        self.model = model.clone()
        last = self.model
        while isinstance(last, compose.Pipeline):
            last = list(last.steps.values())[-1]
        self.supervised = isinstance(last, base.Classifier)
        if not (self.supervised or hasattr(last, "score_one")):
            raise UsageError(f"{type(last).__name__} is no anomaly detector or classifier")
        self._filter = last if isinstance(last, base.AnomalyFilter) else None
        core = last.anomaly_detector if self._filter else last
        # A detector that takes (x, y) judges y. Here that is the session's length.
        self._judges_length = isinstance(core, base.SupervisedAnomalyDetector)
        self._zeros: dict[str, float] = {"other": 0.0}
        self._known: list[str] = []
        self._threshold, self._recent = math.inf, stats.RollingQuantile(_QUANTILE, _RECENT)

    def fit(self, sessions: Sessions) -> None:
        self._known = sessions.vocabulary.continuing(self._known)
        train = sessions[self._teaching(sessions)]
        self._meet(np.unique(train.events).tolist())
        for events, label in zip(train.tolist(), train.labels.tolist(), strict=True):
            self._learn(events, label)
        if len(train) and not self.supervised:
            scores = self.detect(train).scores
            self._threshold = float(np.quantile(scores, _QUANTILE))
            for score in scores[-_RECENT:].tolist():
                self._recent.update(score)

    def detect(self, sessions: Sessions) -> Detection:
        sessions.vocabulary.continuing(self._known)
        keys = sessions.fingerprints(ordered=False)
        _, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
        found = np.array([self._judge(events) for events in sessions[firsts].tolist()], float)
        scores, alarms = found.reshape(-1, 2)[copies].T
        return Detection(scores, alarms == 1)

    def run(self, sessions: Sessions) -> Detection:
        """Score each session, then learn from it."""
        self._known = sessions.vocabulary.continuing(self._known)
        scores, alarms = np.empty(len(sessions)), np.empty(len(sessions), np.bool_)
        for i, teaches in enumerate(self._teaching(sessions).tolist()):
            events = sessions.sequence(i).tolist()
            scores[i], alarms[i] = self._judge(events)
            if teaches:
                self._meet(events)
                self._learn(events, sessions.labels[i])
                self._recent.update(float(scores[i]))
                self._threshold = self._recent.get() or 0.0
        return Detection(scores, alarms)

    def _teaching(self, sessions: Sessions) -> Any:
        return sessions.labels != (UNLABELLED if self.supervised else ANOMALY)

    def _meet(self, events: list[int]) -> None:
        self._zeros |= dict.fromkeys(map(str, events), 0.0)

    def _arguments(self, events: list[int]) -> tuple[Any, ...]:
        counts = Counter(name if name in self._zeros else "other" for name in map(str, events))
        if self.supervised:
            return (self._zeros | counts,)
        x = self._zeros | {name: count / (1 + count) for name, count in counts.items()}
        return (x, len(events)) if self._judges_length else (x,)

    def _learn(self, events: list[int], label: int) -> None:
        self.model.learn_one(*self._arguments(events), *[bool(label)] * self.supervised)

    def _judge(self, events: list[int]) -> tuple[float, bool]:
        arguments = self._arguments(events)
        if self.supervised:
            alarm = bool(self.model.predict_one(*arguments))
            try:
                return self.model.predict_proba_one(*arguments).get(True, 0.0), alarm
            except NotImplementedError:
                return float(alarm), alarm
        score = float(self.model.score_one(*arguments))
        score = 0.0 if math.isnan(score) else score
        return score, bool(
            self._filter.classify(score) if self._filter else score > self._threshold
        )
