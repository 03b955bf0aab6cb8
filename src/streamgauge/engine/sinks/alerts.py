"""Each alert as plain data, and a file of them that loses none and repeats none."""

import json
import math
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np

from streamgauge._times import as_moment
from streamgauge.engine.findings import Findings, KeyedBatch
from streamgauge.sources.batch import KEY_SEPARATOR, key_name


class Alert(TypedDict):
    time: str | float | None
    key: str | None
    detector: str
    score: float | None
    value: Any  # A number, or one for each column by name.
    event: int  # Its place among its key's events, from 1.
    fields: NotRequired[dict[str, str]]  # The key's, by column.
    columns: NotRequired[list[str]]  # Those that were most unusual.


@dataclass
class AlertSink:
    """Hands each batch's alerts to `emit`, with their lanes, in the order of their events."""

    lanes: Sequence[str]
    key_columns: Sequence[str]
    emit: Callable[[list[tuple[int, Alert]]], None]
    name: Callable[[str], str | None] = lambda key: key_name(key) or None

    def take(self, events: KeyedBatch, findings: Sequence[Findings]) -> None:
        raised = sorted(
            (i, lane)
            for lane, found in enumerate(findings)
            if found.alerts is not None
            for i in np.flatnonzero(found.alerts).tolist()
        )
        if raised:
            self.emit([(lane, self._alert(events, i, lane, findings[lane])) for i, lane in raised])

    def _alert(self, events: KeyedBatch, i: int, lane: int, found: Findings) -> Alert:
        batch, key = events.batch, events.keys[events.rows[i]]
        values = dict(zip(batch.columns, map(_finite, batch.values[i].tolist()), strict=True))
        unread = batch.times is None and batch.stamps is not None
        alert: Alert = {
            "time": str(batch.stamps[i]) if unread and batch.stamps else as_moment(events.times[i]),
            "key": self.name(key),
            "detector": self.lanes[lane],
            "score": _finite(float(found.scores[i])),
            "value": values if len(values) > 1 else next(iter(values.values()), None),
            "event": int(events.ordinals[i]) + 1,
        }
        if self.key_columns:
            alert["fields"] = dict(zip(self.key_columns, key.split(KEY_SEPARATOR), strict=False))
        if found.causes is not None and found.causes[i, 0] >= 0:
            alert["columns"] = [batch.columns[j] for j in found.causes[i].tolist() if j >= 0]
        if batch.details is not None:
            alert.update(batch.details[i])  # type: ignore[typeddict-item]
        return alert


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None


def as_line(alert: Alert) -> str:
    return json.dumps(alert) + "\n"


class AlertPosition(TypedDict):
    size: int  # Of the file, when the checkpoint was saved.
    ahead: dict[str, int]  # Lines before there whose events are still to be read again.


class AlertFile:
    """Appends to `path`. After a crash, alerts past the checkpoint are raised again, and skipped.

    `position` is that checkpoint's, if the input can be read again from there.
    """

    def __init__(self, path: Path, position: AlertPosition | None) -> None:
        self._path = path
        self._ahead = Counter(position["ahead"] if position else {})
        with path.open("ab"):  # A file that cannot be written is found out at once.
            if position and path.is_file():
                self._ahead.update(self._lines_after(position["size"]))

    def write(self, alerts: Sequence[Alert]) -> None:
        new = []
        for line in map(as_line, alerts):
            if self._ahead[line]:
                self._ahead[line] -= 1
            else:
                new.append(line)
        if new:
            # Opened each time, so that it may be rotated. A checkpoint must never be ahead of it.
            with self._path.open("ab") as file:
                file.write("".join(new).encode())

    def position(self) -> AlertPosition:
        self._ahead = +self._ahead
        if not self._path.is_file():
            return {"size": 0, "ahead": dict(self._ahead)}
        with self._path.open("ab") as file:
            os.fsync(file.fileno())
            return {"size": file.tell(), "ahead": dict(self._ahead)}

    def _lines_after(self, size: int) -> Iterator[str]:
        with self._path.open("r+b") as file:
            file.seek(size if size <= self._path.stat().st_size else 0)
            for line in file:
                if line.endswith(b"\n"):
                    yield line.decode(errors="replace")
                else:  # The crash cut it short, and it will be written again.
                    file.truncate(self._path.stat().st_size - len(line))
