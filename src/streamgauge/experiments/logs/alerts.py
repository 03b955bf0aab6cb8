"""Judged sessions as a batch for the engine, which makes alerts of their alarms."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamgauge.detectors.base import Detection
from streamgauge.engine.core import Engine
from streamgauge.engine.findings import NO_KEY
from streamgauge.engine.labellers import Labeller
from streamgauge.engine.lanes import Alerting, Lane
from streamgauge.engine.predictors import Carried
from streamgauge.engine.sinks.alerts import Alert, AlertSink
from streamgauge.experiments.record import AlarmReason
from streamgauge.logs import Novel, Sessions
from streamgauge.sources.batch import Batch

Reasons = dict[int, list[AlarmReason]]  # By the session's place.

REASONS = 5  # The most that are given for one alarm.
COOLDOWN = "1h"  # Between alerts on one key, unless the user says otherwise.


def explained(model: Any, sessions: Sessions, places: Sequence[int]) -> Reasons:
    """What is unusual about those sessions, by what the model knows now."""
    texts, by_events, found = sessions.vocabulary.texts, {}, {}
    for i in places:
        events = sessions.sequence(i)
        alike = (np.sort(events) if isinstance(model, Novel) else events).tobytes()
        if alike not in by_events:
            by_events[alike] = [
                AlarmReason(event=event, template=None if event is None else texts[event], why=why)
                for event, why in model.explain(sessions, i)[:REASONS]
            ]
        found[i] = by_events[alike]
    return found


def as_batch(sessions: Sessions, found: Detection, reasons: Reasons) -> Batch:
    """An event for each session, at the time of its last line, with its length for a value.

    A session with no key of its own takes its most unusual event for one. So a cooldown holds back
    more of the same, and never something new.
    """
    keys = [key or NO_KEY for key in sessions.keys.tolist()]
    details: list[Mapping[str, Any]] = [{}] * len(sessions)
    for i in np.flatnonzero(found.alarms).tolist():
        lines = sessions.lines[i].tolist()
        details[i] = {"session": sessions.name(i), "lines": lines, "reasons": reasons[i]}
        events = (reason["event"] for reason in reasons[i] if reason["event"] is not None)
        if not keys[i] and (event := next(events, None)) is not None:
            keys[i] = sessions.vocabulary.originals[event]
    times = np.zeros(len(sessions)) if sessions.times is None else sessions.times / 1000
    return Batch.of(
        sessions.lengths[:, None].astype(np.float64),
        sessions.labels,
        ["lines"],
        alarms=np.asarray(found.alarms, np.int8),
        scores=np.asarray(found.scores, np.float64),
        times=np.where(times == 0, np.nan, times),
        keys=pa.array(keys, pa.string()),
        details=details,
    )


def raise_alerts(
    name: str, batch: Batch, alerting: Alerting, emit: Callable[[list[Alert]], None]
) -> None:
    """Take all of a model's sessions through the engine."""
    sink = AlertSink([name], (), lambda raised: emit([alert for _, alert in raised]))
    Engine([Lane.of(name, Carried(), alerting)], Labeller(), [sink]).feed(batch)
