"""A snapshot of `watch` on a terminal."""

from collections.abc import Iterator
from typing import Any

from streamgauge.experiments.live.monitor import Snapshot
from streamgauge.experiments.record import COLUMNS
from streamgauge.report.table import Table, figure, title

EVENT_WISE = ("event_recall", "event_f1", "delay")
_KEY_WIDTH = 24
COUNTS = {
    "malformed": "Malformed lines",
    "unlabelled": "Events with no label, not scored",
    "missing": "Events with a missing value, scored as no alarm",
    "without_alarm": "Events with a score but no alarm, used for ROC AUC only; see --threshold",
    "late": "Events too old for the window",
    "over_key_limit": "Events of keys past --max-keys, not scored",
    "pending": "Predictions waiting for a label",
    "pending_labels": "Labels waiting for a prediction",
    "expired": "Predictions that got no label in time",
    "expired_labels": "Labels that got no prediction in time",
    "too_late": "Labels that came after their prediction had expired",
    "duplicates": "Repeated predictions or labels, ignored",
}


def _figures(row: dict[str, Any], names: tuple[str, ...]) -> list[str]:
    return ["-" if name in row.get("undefined", ()) else figure(row, name) for name in names]


def _short(key: str) -> str:
    half = _KEY_WIDTH // 2
    return key if len(key) <= _KEY_WIDTH else f"{key[: half - 1]}…{key[-half:]}"


def tables(snapshot: Snapshot, name: str, scope: str | None) -> list[Table]:
    """`scope` names the window or half-life, if there is one."""
    rows = [(scope or "all events", snapshot["pooled"])]
    if "mean" in snapshot:
        rows.append((f"mean of {snapshot['mean']['keys']:,} keys", snapshot["mean"]))
    if scope:
        rows.append(("all events", snapshot["total"]))
    rows.append(("always alarming", {"f1": snapshot["always_f1"]}))
    source = f"{snapshot['detector']} on {name}" if snapshot["detector"] else name
    main = Table(
        f"{source}: {snapshot['events']:,} event{'s' * (snapshot['events'] != 1)}",
        ["", *map(title, COLUMNS)],
        [[view, *_figures(row, COLUMNS)] for view, row in rows],
    )
    cells, metrics = ("tp", "fp", "fn"), COLUMNS[:3]
    worst = Table(
        "Worst keys",
        ["Key", *map(title, metrics), *map(str.upper, cells)],
        [
            [_short(row["key"]), *_figures(row, metrics), *(f"{row[c]:,.0f}" for c in cells)]
            for row in snapshot.get("worst", ())
        ],
    )
    return [table for table in (main, worst) if table.rows]


def notes(snapshot: Snapshot, auc_window: int) -> Iterator[str]:
    if snapshot["roc_auc"] is not None:
        yield f"ROC AUC of the last {auc_window:,} scores: {snapshot['roc_auc']:.3f}"
    if (runs := snapshot.get("event_wise")) and runs["events"]:
        recall, f1, delay = _figures(runs, EVENT_WISE)
        yield (
            f"Runs of anomalies caught: {runs['detected']:,} of {runs['events']:,}; "
            f"event recall {recall}, event F1 {f1}, delay {delay} rows"
        )
    counts = snapshot | snapshot.get("labels", {})
    for name, what in COUNTS.items():
        if counts.get(name):
            yield f"{what}: {counts[name]:,}"
