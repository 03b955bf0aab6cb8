"""Traces as SVG paths. A lane is one unit wide for each bucket, and 100 units high."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from streamgauge.engine.sinks.trace import RECALLS
from streamgauge.experiments.record import Record
from streamgauge.report.html.charts import View, colour

_Trace = Mapping[str, Any]


def panels(record: Record) -> Iterator[View]:
    """One for each stream, those with no anomaly last. Traces follow the order of the results."""
    streams = record.get("traces", {}).items()
    for name, traces in sorted(streams, key=lambda stream: not any(_anomalies(stream[1][0]))):
        first, results = traces[0], record["results"]
        # What `score` reads as input is the score itself, which has a lane already.
        values = [] if record["command"] == "score" else first["values"]
        yield {
            "name": name,
            "rows": first["rows"],
            "width": first["width"],
            "buckets": max(len(first["tp"]), 1),
            "anomalies": sum(_anomalies(first)),
            "tuning": record["protocol"].get("scored_from", 0) / first["width"],
            "spans": _marks(_anomalies(first)),
            "features": first["features"],
            "series": [_envelope(**feature) for feature in values],
            "lanes": [_lane(trace, results[i], name, colour(i)) for i, trace in enumerate(traces)],
        }


def _anomalies(trace: _Trace) -> list[int]:
    return list(map(sum, zip(trace["tp"], trace["fn"], trace["unscored_anomalies"], strict=True)))


def _lane(trace: _Trace, result: Mapping[str, Any], stream: str, style: str) -> View:
    return {
        "name": result["name"],
        "style": style,
        "chosen": result["chosen"][stream][0] if "chosen" in result else {},
        "f1": trace["f1"][-1] if trace["f1"] else 0.0,
        "counts": (sum(trace["tp"]), sum(trace["fp"])),
        "alarms": {kind: _marks(trace[kind]) for kind in ("tp", "fp", "unscored_alarms")},
        "scores": trace["scores"] and _envelope(**trace["scores"]),
        "running": _line(trace["f1"]),
        "precision": trace["precision"] and _line(trace["precision"]),
    }


def mean_curves(record: Record) -> list[View]:
    """The plot of each detector's precision by recall, averaged over the streams that have one."""
    lines, streams = [], 0
    by_result = zip(*record.get("traces", {}).values(), strict=True)
    for result, traces in zip(record["results"], by_result, strict=False):
        curves = [trace["precision"] for trace in traces if trace["precision"]]
        streams = max(streams, len(curves))
        # A detector with no curve keeps its place, and so the others their colours.
        x, y = (RECALLS.tolist(), np.mean(curves, axis=0).tolist()) if curves else ([], [])
        lines.append({"name": result["name"], "x": x, "y": y})
    note = f"Mean over the {streams:,} streams that hold an anomaly." if streams > 1 else ""
    plot = {"title": "Precision and recall", "x": "Recall", "y": "Precision", "note": note}
    return [plot | {"lines": lines}] if streams else []


def _marks(counts: Iterable[int]) -> str:
    """A rectangle over each run of buckets that hold something.

    >>> _marks([0, 3, 1, 0])
    'M1 0h2v1h-2z'
    """
    path, x = [], 0
    for marked, run in groupby(counts, bool):
        length = len(list(run))
        if marked:
            path.append(f"M{x} 0h{length}v1h-{length}z")
        x += length
    return "".join(path)


def _line(shares: Sequence[float]) -> str:
    """A line through values from 0 to 1, with no point inside a level stretch.

    >>> _line([0, 0, 0, 0.5])
    'M0.5 100h2L3.5 50h0'
    """
    path: list[str] = []
    x = 0.5
    for y, run in groupby(round(100 - 100 * share, 1) for share in shares):
        length = len(list(run))
        path.append(f"{'L' if path else 'M'}{x:g} {y:g}h{length - 1}")
        x += length
    return "".join(path)


def _envelope(low: Sequence[float | None], high: Sequence[float | None]) -> View:
    """A line that visits both extremes of each bucket and breaks at an empty one, and its range.

    >>> _envelope([0, 1, None, 2], [0, 4, None, 2])
    {'path': 'M0.5 100h0l1-25v-75M3.5 50h0', 'low': '0', 'high': '4'}
    """
    extremes = np.array([low, high], np.float64)
    # An infinite score touches the top, and does not flatten the rest.
    usual = extremes[extremes < sys.float_info.max]
    bottom, top = (usual.min(), usual.max()) if usual.size else (0.0, 0.0)
    if top / 2 > bottom / 2:  # In halves, the span cannot overflow.
        shares = (np.minimum(extremes, top) / 2 - bottom / 2) / (top / 2 - bottom / 2)
    else:
        shares = np.where(np.isnan(extremes), np.nan, extremes > top)
    path: list[str] = []
    pen: int | None = None
    for x, (near, far) in enumerate(
        np.nan_to_num(100 - 100 * shares, nan=-1).round().astype(int).T.tolist()
    ):
        if near < 0:
            pen = None
            continue
        if pen is not None and abs(far - pen) < abs(near - pen):
            near, far = far, near
        path.append(f"M{x}.5 {near}h0" if pen is None else f"l1{near - pen:+}")
        if far != near:
            path.append(f"v{far - near}")
        pen = far
    # Enough digits to tell the two ends apart.
    digits = next((n for n in (3, 6, 12) if f"{bottom:.{n}g}" != f"{top:.{n}g}"), 3)
    ends = (
        f"{end:,.0f}" if 1e3 <= abs(end) < 1e9 and digits == 3 else f"{end:.{digits}g}"
        for end in (bottom, top)
    )
    return {"path": "".join(path), **dict(zip(("low", "high"), ends, strict=True))}
