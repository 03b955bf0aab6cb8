"""Scoring what another tool wrote: its columns stand in for a detector."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from streamgauge._arrays import Floats
from streamgauge._errors import UsageError
from streamgauge.detectors.base import Detection, Detector
from streamgauge.engine.specs import Spec, of_class
from streamgauge.experiments.series.protocol import Plan
from streamgauge.sources.datasets import Dataset

_LEVELS = np.append(1 - np.geomspace(1, 1e-5, 199), 1)  # Quantiles, densest where alarms are rare.


@dataclass(eq=False)
class Given(Detector):
    """Reads a score, an alarm, or both in that order. With no threshold, the last is the alarm."""

    multivariate: ClassVar[bool] = True

    threshold: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threshold is not None:
            self._real("threshold", -math.inf)

    def run(self, values: ArrayLike, causes: object = None) -> Detection:
        events = self.as_events(values)
        scores = events[:, 0].copy()
        alarms = events[:, -1] == 1 if self.threshold is None else scores >= self.threshold
        return Detection(scores, alarms)


def as_detector(
    name: str, dataset: Dataset, threshold: float | None, plan: Plan
) -> tuple[Spec, Plan, list[str]]:
    """The stand-in, the plan to score it by, and a note that says what an alarm is.

    Scores with no threshold are cut at 0.5 if they lie in [0, 1]. On any other scale no default
    makes sense, so one is tuned like any other setting.
    """
    if threshold is not None and plan.grid:
        raise UsageError("the threshold comes from --threshold or from --grid, not from both")
    spec = of_class(name, Given)
    kinds = {tuple(next(stream.chunks()).columns) for stream in dataset.streams}
    if threshold is None and not plan.grid and all("alarm" in kind for kind in kinds):
        return spec, plan, []
    if not all("score" in kind for kind in kinds):
        raise UsageError("a threshold needs scores in every file; name them with --score")
    if plan.grid:
        return spec, plan, ["An alarm is a score of at least the tuned threshold."]
    if threshold is not None:
        note = f"An alarm is a score of {threshold:g} or more."
        return spec.but(threshold=threshold), plan, [note]
    if all(scores.min() >= 0 and scores.max() <= 1 for scores in _scores(dataset)):
        note = "An alarm is a score of 0.5 or more; see --threshold."
        return spec.but(threshold=0.5), plan, [note]
    marks = np.sort([np.quantile(s, _LEVELS, method="higher") for s in _scores(dataset)], axis=None)
    candidates = np.unique(marks[np.linspace(0, len(marks) - 1, len(_LEVELS), dtype=int)])
    note = "Scores leave [0, 1] and no --threshold was given, so one was tuned."
    return spec, replace(plan, grid={"threshold": candidates.tolist()}, oracle=True), [note]


def _scores(dataset: Dataset) -> Iterator[Floats]:
    chunks = (chunk.values[:, 0] for stream in dataset.streams for chunk in stream.chunks())
    return filter(len, (scores[~np.isnan(scores)] for scores in chunks))
