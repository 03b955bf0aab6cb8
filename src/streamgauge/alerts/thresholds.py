"""What other thresholds would have given: incidents caught, against false alerts."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from streamgauge._arrays import Floats, Ints, where
from streamgauge._keys import Keys
from streamgauge.alerts.catches import Inside, catching
from streamgauge.alerts.episodes import PAGED
from streamgauge.alerts.rule import Alerting
from streamgauge.scoring.event_log import KeyedLog

KEPT = 500_000  # The highest scores that are remembered. Lower thresholds are not tried.
_THRESHOLDS = 12
_DIGITS = 4  # Of a threshold, so that it can be typed.


class HighScores(NamedTuple):
    """Every event whose score is above `floor`, in order."""

    keys: Ints
    now: Floats
    ordinals: Ints
    scores: Floats
    inside: Inside
    floor: float


class HighScoreLog(KeyedLog):
    """The events with one detector's highest scores."""

    SAVED = ("floor",)

    def __init__(self) -> None:
        super().__init__()
        self.floor = -np.inf

    def offer(self, names: Sequence[str], rows: Ints, score: Floats, **columns: Any) -> None:
        """`columns` has each event's ordinal, and its key's time as `now`."""
        rows, *high = where(score > self.floor, rows, score, *columns.values())
        if len(rows):
            self.add(names, rows, **dict(zip(("score", *columns), high, strict=True)))
        if len(self) > 2 * KEPT:
            self.floor = float(np.partition(self["score"], -KEPT)[-KEPT])
            self.keep(self["score"] > self.floor)

    def with_incidents(self, inside: Inside) -> HighScores:
        columns = self["key"].astype(np.int64), self["now"], self["ordinal"], self["score"]
        return HighScores(*columns, inside, self.floor)

    def merge(self, other: Self) -> None:
        super().merge(other)
        self.floor = max(self.floor, other.floor)


class Outcome(NamedTuple):
    threshold: float
    caught: int
    false_alerts: int


def sweep(parts: Sequence[HighScores], alerting: Alerting) -> Iterator[Outcome]:
    """Thresholds from strict to lax, over sources that share no key. They may share incidents."""
    if not parts:
        return
    incidents, floor = Keys(), max(part.floor for part in parts)
    # A number is a run of anomalous labels, which is its source's alone.
    numbers = [
        incidents.ids((i, id) if type(id) is int else id for id in part.inside.ids)[
            part.inside.places
        ]
        for i, part in enumerate(parts)
    ]
    peaks = np.full(len(incidents), -np.inf)
    for part, own in zip(parts, numbers, strict=True):
        np.maximum.at(peaks, own, part.scores[part.inside.events])
    for threshold in _thresholds(np.concatenate([part.scores for part in parts]), peaks, floor):
        caught, false_alerts = np.zeros(len(incidents), np.bool_), 0
        for part, own in zip(parts, numbers, strict=True):
            raised = np.flatnonzero(catches := part.scores >= threshold)
            keys, now, ordinals, scores = where(catches, *part[:4])
            flags = alerting.alerter().sift(keys, now, ordinals, scores, catches[raised]).flags
            inside = part.inside.mask(len(catches))[raised]
            catches[raised] = catching(keys, flags, inside)
            caught[own[catches[part.inside.events]]] = True
            false_alerts += int(np.count_nonzero(flags[~inside] & PAGED))
        yield Outcome(threshold, int(caught.sum()), false_alerts)


def _thresholds(scores: Floats, peaks: Floats, floor: float) -> list[float]:
    """Half are where one more incident is caught, and half are spread over the scores' ranks."""
    if len(scores) >= KEPT:  # A log's own floor depends on when it was last cut.
        floor = max(floor, np.partition(scores, -KEPT)[-KEPT])
    ranked = np.sort(scores[scores > floor])[::-1]
    peaks = np.sort(peaks[peaks > floor])
    if not len(ranked):
        return []
    ranks = np.geomspace(1, len(ranked), _THRESHOLDS // 2 + 2, dtype=int)[1:-1] - 1
    steps = np.linspace(0, len(peaks) - 1, min(len(peaks), _THRESHOLDS // 2), dtype=int)
    found = np.concatenate([ranked[ranks], peaks[steps]])
    scale = 10.0 ** (_DIGITS - 1 - np.floor(np.log10(np.maximum(np.abs(found), 1e-300))))
    rounded = {float(f"{value:.{_DIGITS}g}") for value in np.floor(found * scale) / scale}
    return sorted((value for value in rounded if value > floor), reverse=True)
