"""The figures of a live engine at one moment, as plain JSON data."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from time import monotonic
from typing import NamedTuple, NotRequired, TypedDict, cast

from streamgauge._arrays import Ints
from streamgauge.engine.core import Engine
from streamgauge.engine.labellers.by_incident import ByIncident, fields_of
from streamgauge.engine.predictors import Carried
from streamgauge.experiments.live.settings import WatchSettings
from streamgauge.experiments.record import Alerts, Row
from streamgauge.experiments.series.measures import RunCounts
from streamgauge.scoring import incidents, sweep
from streamgauge.scoring.formulas import Counts, summary
from streamgauge.scoring.incidents import IncidentFigures
from streamgauge.sources.batch import key_name

_MISSED = 20  # Missed incidents in a snapshot that is not the last.
_SWEEP_REST = 30  # The rest after trying other thresholds, in multiples of the time that it took.


class LaneFigures(TypedDict):
    detector: str | None  # None for the alarms that events carry.
    late: int
    strays: int
    without_alarm: int
    pooled: Row
    total: Row
    always_f1: float | None
    roc_auc: float | None
    event_wise: NotRequired[Row]
    mean: NotRequired[Row]
    worst: NotRequired[list[Row]]
    alerts: NotRequired[Alerts]
    incidents: NotRequired[IncidentFigures]


class Snapshot(LaneFigures):
    """The figures of the first lane stand at the top."""

    time: str
    final: bool
    events: int
    malformed: int
    last_malformed: str | None
    waiting: str | None
    unlabelled: int
    missing: int
    dropped_keys: int
    over_key_limit: int  # Only a checkpoint of the first release can bring any.
    keys: list[str]  # The columns that they come from.
    labels: NotRequired[dict[str, int]]
    detectors: NotRequired[list[LaneFigures]]  # Every lane, if there are several.


class KeyCounts(NamedTuple):
    """One lane's alarms and alerts for each key, which are too many for a snapshot."""

    lane: str
    keys: Sequence[str]
    counts: Ints  # (keys, 2)
    totals: tuple[int, int]  # With those of keys that were dropped.


class Trouble(NamedTuple):
    """What has been wrong with the input."""

    malformed: int = 0
    last_malformed: str | None = None
    waiting: str | None = None  # Why its server is being waited for, if it is now.


class Camera:
    """Takes snapshots, with the figures of up to `worst` keys."""

    def __init__(self, worst: int) -> None:
        self._worst = worst
        self._swept: dict[int, tuple[float, list[sweep.Outcome]]] = {}  # By lane: good until when.

    def snapshot(
        self, engine: Engine, settings: WatchSettings, trouble: Trouble, final: bool
    ) -> Snapshot:
        keyed = bool(settings.columns.key)
        lanes = [self._figures(engine, i, keyed, final) for i in range(len(engine.lanes))]
        counted = {
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "final": final,
            "events": engine.counts.events,
            **trouble._asdict(),
            "unlabelled": engine.counts.unlabelled,
            "missing": engine.counts.missing,
            "dropped_keys": engine.keys.dropped,
            "over_key_limit": engine.counts.refused,
            "keys": list(settings.columns.key),
        }
        snapshot = cast(Snapshot, {**counted, **lanes[0]})
        if counts := engine.labeller.counts():
            snapshot["labels"] = counts
        if len(lanes) > 1:
            snapshot["detectors"] = lanes
        return snapshot

    def _figures(self, engine: Engine, i: int, keyed: bool, final: bool) -> LaneFigures:
        lane, labeller = engine.lanes[i], engine.labeller
        board, pooled = lane.board, lane.board.pooled.to_dict()
        always = summary(Counts(pooled["tp"] + pooled["fn"], pooled["fp"] + pooled["tn"], 0, 0))
        figures: LaneFigures = {
            "detector": None if isinstance(lane.predictor, Carried) else lane.name,
            "late": board.late,
            "strays": max(board.strays, labeller.strays),
            "without_alarm": board.without_alarm,
            "pooled": pooled,
            "total": board.total.to_dict(),
            "always_f1": None if "recall" in always["undefined"] else always["f1"],
            "roc_auc": board.auc.value if board.auc and board.auc.defined else None,
            "event_wise": board.runs().to_dict(),
        }
        if keyed:
            figures["mean"] = board.mean
            figures["worst"] = [_of_key(engine, i, row) for row in board.worst(self._worst)]
        if alerter := lane.alerter:
            rate = alerter.alerts / alerter.key_days if alerter.key_days else None
            figures["alerts"] = {
                "alarms": alerter.alarms,
                "count": alerter.alerts,
                "per_key_day": rate,
                "listed": [],
            }
        if alerter and isinstance(labeller, ByIncident):
            tracker = labeller.tracker
            catches = [(tracker.tickets[id], tracker.catch(id, i)) for id in labeller.judged()]
            outcomes = self._sweep(engine, labeller, i, final)
            found = incidents.figures(
                catches, int(tracker.false_alerts[i]), alerter.key_days, outcomes
            )
            figures["incidents"] = (
                found if final else found | {"missed": found["missed"][-_MISSED:]}
            )
            if labeller.tickets_are_truth:
                runs = RunCounts.of_catches(catch for _, catch in catches)
                figures["event_wise"] = _event_wise(runs, figures["total"])
        return figures

    def _sweep(
        self, engine: Engine, labeller: ByIncident, i: int, final: bool
    ) -> Iterable[sweep.Outcome]:
        lane, began = engine.lanes[i], monotonic()
        if lane.alerter and (final or began >= self._swept.get(i, (0.0,))[0]):
            found = list(sweep.sweep([labeller.tracker.high_scores(i)], lane.alerter.cooldown))
            if isinstance(tool := lane.predictor, Carried) and tool.score_order == "low":
                found = [outcome._replace(threshold=-outcome.threshold) for outcome in found]
            self._swept[i] = began + _SWEEP_REST * (monotonic() - began), found
        return self._swept[i][1]


def key_counts(engine: Engine) -> list[KeyCounts]:
    names = list(engine.keys.names)
    return [
        KeyCounts(lane.name, names, alerter.by_row(), (alerter.alarms, alerter.alerts))
        for lane in engine.lanes
        if (alerter := lane.alerter)
    ]


def _of_key(engine: Engine, i: int, row: int) -> Row:
    board, key, labeller = engine.lanes[i].board, engine.keys.names[row], engine.labeller
    figures = {"key": key_name(key), **board.scorer(row).to_dict()}
    figures["event_wise"] = board.runs(row).to_dict()
    if isinstance(labeller, ByIncident) and labeller.tickets_are_truth:
        runs = RunCounts.of_incidents(labeller, i, fields_of(key))
        figures["event_wise"] = _event_wise(runs, figures)
    return figures


def _event_wise(runs: RunCounts, cells: Row) -> Row:
    """In the shape of `EventScorer.to_dict`."""
    found = runs.metrics(cells | {"undefined": []})
    return {
        "events": runs.incidents,
        "detected": runs.caught,
        **found,
        "delay": found["delay"] or 0.0,
    }
