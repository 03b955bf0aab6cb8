"""What `watch` knows about a stream: its settings, its scorers, and a snapshot of them."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from typing import Any

import numpy as np

from streamgauge._arrays import UNLABELLED, Ints
from streamgauge._errors import UsageError
from streamgauge._keys import Keys, distinct
from streamgauge.engine.specs import Spec
from streamgauge.scoring.formulas import Counts, f1
from streamgauge.scoring.keyed import KeyedScorer
from streamgauge.scoring.keyed_events import KeyedEvents
from streamgauge.scoring.late import MAX_PENDING, Join, check_wait
from streamgauge.scoring.rolling_auc import RollingAUC
from streamgauge.scoring.scorer import Scorer
from streamgauge.sources.live.json_fields import Fields
from streamgauge.sources.live.reader import NO_ALARM, Events
from streamgauge.sources.tables import table as tables

Snapshot = dict[str, Any]

COUNTS = ("events", "malformed", "unlabelled", "missing", "without_alarm", "over_key_limit")


@dataclass(frozen=True)
class Settings:
    """All that decides the counts, each under the name of its option."""

    truth: str | None = None
    alarm: str | None = None
    score: str | None = None
    value: tuple[str, ...] = ()
    key: str | None = None
    id: str | None = None
    time: str | None = None
    threshold: float | None = None
    detector: Spec | None = None
    window: int | timedelta | None = None
    half_life: float | None = None
    auc_window: int = 10_000
    max_keys: int | None = None
    max_pending: int = MAX_PENDING
    wait: timedelta | None = None
    assume_normal: bool = False

    def __post_init__(self) -> None:
        thresholded = self.threshold is not None
        several = self.detector and len(self.value) > 1
        for clash, message in [
            (self.detector and (self.alarm or self.score or thresholded), _OWN_ALARMS),
            (self.alarm and thresholded, "give --alarm or --threshold, not both"),
            (thresholded and math.isnan(self.threshold or 0), "--threshold must be a number"),
            ((self.wait or self.assume_normal) and not self.id, _NEEDS_ID),
            (several and self.detector and not self.detector.build().multivariate, _ONE_SERIES),
        ]:
            if clash:
                raise UsageError(message)
        if self.assume_normal:
            check_wait(self.window, self.wait)

    @property
    def key_limit(self) -> int:
        return self.max_keys or (10_000 if self.detector else 100_000)

    @property
    def open_ended(self) -> bool:
        """Whether it is left to the events to say what they carry."""
        return not (self.detector or self.alarm or self.score or self.threshold is not None)

    def fields(self) -> Fields:
        """The fields to read: each by the name that was given, or by any of the usual ones."""
        wanted: dict[str, tuple[str | None, tuple[str, ...]]] = {
            "truth": (self.truth, tables.TRUTH)
        }
        if self.detector:
            for i, name in enumerate(self.value or [None]):
                wanted[f"value {i + 1}" if i else "value"] = name, tables.VALUE
        else:
            if self.threshold is None:
                wanted["alarm"] = self.alarm, tables.ALARM
            wanted["score"] = self.score, tables.SCORE
        if self.wait or isinstance(self.window, timedelta):
            wanted["time"] = self.time, tables.TIME
        wanted |= {role: (name, ()) for role in ("key", "id") if (name := getattr(self, role))}
        given = [name.lower() for name, _ in wanted.values() if name]
        if twice := [name for name in given if given.count(name) > 1]:
            raise UsageError(f'the field "{twice[0]}" is named by two options')
        fields = {
            role: [name] if name else [other for other in usual if other not in given]
            for role, (name, usual) in wanted.items()
        }
        if unnamed := [role for role, names in fields.items() if not names]:
            raise UsageError(f"name the field for --{unnamed[0]}: its usual names are taken")
        return fields

    def plain(self) -> dict[str, Any]:
        plain = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        plain["max_keys"] = self.key_limit
        if self.detector:
            built = self.detector.build()
            plain["detector"] = {"name": type(built).__name__, **dataclasses.asdict(built)}
        return plain


_OWN_ALARMS = "a detector raises its own alarms: leave out --alarm, --score and --threshold"
_NEEDS_ID = "--wait and --assume-normal are for labels that come later; give --id"
_ONE_SERIES = "this detector reads one series; give one --value, or use -d hst"


class Monitor:
    """Detects, joins and scores events. The counts do not depend on where batches end."""

    def __init__(self, settings: Settings, warn: Callable[[str], None]) -> None:
        self._settings, self._warn = settings, warn
        self.counts = dict.fromkeys(COUNTS, 0)
        self._keys = Keys()  # The scorers know a key by its id here.
        self._detectors: list[Any] = []
        self._scorer = KeyedScorer(window=settings.window, half_life=settings.half_life)
        self._total = Scorer()
        self._auc = RollingAUC(settings.auc_window)
        self._runs = KeyedEvents()
        self._join = Join(settings.max_pending, settings.wait, settings.assume_normal)

    def update(self, events: Events) -> None:
        rows = self._rows(events)
        if refused := int(np.count_nonzero(rows < 0)):
            if not self.counts["over_key_limit"]:
                self._warn(
                    f"more than {len(self._keys):,} keys: the rest are left out (--max-keys)"
                )
            self.counts["over_key_limit"] += refused
            events, rows = events.where(rows >= 0), rows[rows >= 0]
        if self._settings.id:
            self._update_by_id(events, rows)
            return
        alarms, scores = self._predict(events, rows)
        labelled = events.truth != UNLABELLED
        self.counts["unlabelled"] += len(rows) - int(np.count_nonzero(labelled))
        columns = events.truth == 1, rows, alarms, scores, events.times
        self._score(*_where(labelled, *columns))

    def finish(self) -> None:
        """The input has ended, so no more labels will come."""
        if self._settings.assume_normal:
            self._join.expire_all()
            self._score_joined()

    def _rows(self, events: Events) -> Ints:
        """Each event's key as a dense id, or -1 past the limit. A lone label needs none."""
        rows = np.zeros(len(events.truth), np.int64)
        if events.keys is not None:
            names, places = distinct(events.keys.filter(events.predicts), "key")
            keys, limit = self._keys, self._settings.key_limit
            ids = [keys[name] if len(keys) < limit else keys.get(name, -1) for name in names]
            rows[events.predicts] = np.array(ids, np.int64)[places]
        return rows

    def _predict(self, events: Events, rows: Ints) -> tuple[Any, Any]:
        self.counts["events"] += len(rows)
        self.counts["missing"] += int(np.count_nonzero(events.missing))
        spec, threshold = self._settings.detector, self._settings.threshold
        if threshold is not None:
            return (events.scores >= threshold).view(np.int8), events.scores
        if spec is None or not len(rows):
            return events.alarms, events.scores
        self._detectors += [spec.build() for _ in range(len(self._detectors), rows.max() + 1)]
        alarms, scores = np.empty(len(rows), np.int8), np.empty(len(rows))
        order = np.argsort(rows, kind="stable")
        for own in np.split(order, np.flatnonzero(np.diff(rows[order])) + 1):
            scores[own], alarms[own] = self._detectors[rows[own[0]]].run(events.values[own])
        return alarms, scores

    def _update_by_id(self, events: Events, rows: Ints) -> None:
        # Join first and fill the predictions in after: a repeat must not teach a detector twice.
        join, taken = self._join, []
        fresh = np.zeros(len(rows), np.bool_)
        micros = np.rint(np.nan_to_num(events.times) * 1e6).astype(np.int64)
        columns = events.predicts.tolist(), events.truth.tolist(), micros.tolist()
        for i, (id, predicts, label, time) in enumerate(
            zip(events.ids.to_pylist(), *columns, strict=True)
        ):
            prediction: list[Any] = []
            if predicts and join.offer_prediction(id, prediction, time):
                taken.append(prediction)
                fresh[i] = True
            if label != UNLABELLED:
                join.offer_label(id, label == 1)
        events, rows = events.where(fresh), rows[fresh]
        filled = (column.tolist() for column in (rows, *self._predict(events, rows), events.times))
        for prediction, *values in zip(taken, *filled, strict=True):
            prediction += values
        self._score_joined()

    def _score_joined(self) -> None:
        ready, self._join.ready = self._join.ready, []
        if ready:
            labels, predictions = zip(*ready, strict=True)
            self._score(np.array(labels), *map(np.array, zip(*predictions, strict=True)))

    def _score(self, truth: Any, rows: Any, alarms: Any, scores: Any, times: Any) -> None:
        self._auc.update_many(*_where(~np.isnan(scores), truth, scores))
        decided = alarms != NO_ALARM
        self.counts["without_alarm"] += len(rows) - int(np.count_nonzero(decided))
        truth, rows, alarms, times = _where(decided, truth, rows, alarms == 1, times)
        self._total.update_many(truth, alarms)
        self._scorer.update_many(rows, truth, alarms, t=times)
        if not self._settings.id:  # Late labels come in any order, which would break up the runs.
            self._runs.update_many(rows, truth, alarms)

    def snapshot(self, keys: int) -> Snapshot:
        """Plain JSON data, with the figures of up to `keys` keys, worst first."""
        pooled, settings = self._scorer.pooled, self._settings
        always = Counts(pooled.tp + pooled.fn, pooled.fp + pooled.tn, 0, 0)
        snapshot: Snapshot = {
            "detector": settings.detector and settings.detector.name,
            **self.counts,
            "late": self._scorer.late,
            "pooled": pooled.to_dict(),
            "total": self._total.to_dict(),
            "always_f1": f1(always),
            "roc_auc": self._auc.value if self._auc.defined else None,
        }
        if settings.id:
            snapshot["labels"] = self._join.counts()
        else:
            snapshot["event_wise"] = self._runs.pooled().to_dict()
        if settings.key:
            worst = [row for row, _ in self._scorer.worst(keys)]
            shown = islice(dict.fromkeys([*worst, *islice(self._scorer, keys)]), keys)
            snapshot["mean"] = self._scorer.mean
            snapshot["worst"] = [self._figures(row) for row in shown]
        return snapshot

    def _figures(self, row: int) -> dict[str, Any]:
        figures = {"key": self._keys.names[row], **self._scorer[row].to_dict()}
        if not self._settings.id:
            figures["event_wise"] = self._runs.pooled(slice(row, row + 1)).to_dict()
        return figures

    def dump(self) -> dict[str, Any]:
        return {
            "counts": self.counts,
            "keys": self._keys.names,
            "detectors": self._detectors,
            "scorer": self._scorer,
            "total": self._total,
            "auc": self._auc,
            "runs": self._runs.states,
            "join": self._join.dump(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.counts |= state["counts"]
        self._keys, self._detectors = Keys(state["keys"]), state["detectors"]
        self._scorer, self._total, self._auc = state["scorer"], state["total"], state["auc"]
        self._runs = KeyedEvents(state["runs"])
        self._join.restore(state["join"])


def _where(keep: Any, *columns: Any) -> tuple[Any, ...]:
    return columns if keep.all() else tuple(column[keep] for column in columns)
