"""A lane: one detector over all keys, or an outside tool's alarms, with its scorers."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, NamedTuple, Self

import numpy as np

from streamgauge._arrays import Ints
from streamgauge._times import events_or_span
from streamgauge.engine.budget import Budget, alerts_a_day
from streamgauge.engine.findings import Findings, KeyedBatch
from streamgauge.engine.predictors import Banked, Predictor
from streamgauge.engine.scoreboard import Memory, Scoreboard
from streamgauge.scoring.alerts import Alerter, Cooldown


class Alerting(NamedTuple):
    """How a lane's scores become alarms, if not by its own rule, and its alarms alerts."""

    cooldown: Cooldown = Cooldown()
    budget: float | None = None  # Alerts a day for each key.

    @classmethod
    def of(cls, cooldown: str | int | timedelta | None, budget: str | float | None) -> Self:
        """From the options' text, or from a length and a number of alerts a day."""
        length = events_or_span(cooldown, "--cooldown") if isinstance(cooldown, str) else cooldown
        rate = budget if isinstance(budget, str) else f"{budget}/day"
        return cls(Cooldown.of(length), None if budget is None else alerts_a_day(rate))

    @property
    def needs_times(self) -> bool:
        return bool(self.budget or self.cooldown.seconds > 0)

    def describe(self) -> Iterator[str]:
        seconds, events = self.cooldown
        if math.isnan(seconds):
            length = "hour or 12 events, whichever is longer (with no dates, 60 events)"
        else:
            length = str(timedelta(seconds=seconds)) if seconds else f"{events:,.0f} events"
        yield f"An alert is an alarm with no alert on its key in the last {length}; see --cooldown."
        if self.budget:
            yield f"Each key's threshold follows its scores, for {self.budget:.3g} alerts a day."


@dataclass
class Lane:
    """Without an `alerter` it raises alarms, but no alerts."""

    name: str
    predictor: Predictor
    board: Scoreboard = field(default_factory=Scoreboard)
    budget: Budget | None = None
    alerter: Alerter | None = None
    seconds: float = 0.0  # Processor time in the predictor.

    @classmethod
    def of(
        cls,
        name: str,
        predictor: Predictor,
        alerting: Alerting | None,
        memory: Memory | None = None,
    ) -> Self:
        budget = (
            Budget(alerting.budget, alerting.cooldown.usual_seconds)
            if alerting and alerting.budget
            else None
        )
        return cls(
            name, predictor, Scoreboard(memory), budget, alerting and Alerter(alerting.cooldown)
        )

    def detect(self, events: KeyedBatch) -> Findings:
        began = time.thread_time()
        found = self.predictor.predict(events)
        self.seconds += time.thread_time() - began
        if self.budget:
            scores = found.ranks(events.batch)
            alarms = self.budget.alarms(events.rows, events.times, scores, found.alarms != 0)
            found = found._replace(alarms=alarms.view(np.int8))
        if self.alerter:
            alarms = found.raised & events.judged
            alerts = self.alerter.sift(events.rows, events.times, events.ordinals, alarms)
            found = found._replace(alerts=alerts)
        return found

    def clear(self, rows: Ints) -> None:
        for part in (self.predictor, self.board, self.budget, self.alerter):
            if part is not None:
                part.clear(rows)

    def to_saved(self) -> dict[str, Any]:
        return {
            "bank": self.predictor.bank if isinstance(self.predictor, Banked) else None,
            "board": self.board.to_saved(),
            "budget": self.budget and self.budget.to_saved(),
            "alerter": self.alerter and self.alerter.to_saved(),
        }

    def resume(self, saved: dict[str, Any]) -> None:
        """Go on from `to_saved`, with this lane's own threshold, budget and cooldown."""
        if isinstance(self.predictor, Banked) and saved["bank"] is not None:
            self.predictor.bank = saved["bank"].retuned(self.predictor.bank.detector)
        self.board.resume(saved["board"])
        if self.budget and saved["budget"]:
            self.budget.resume(saved["budget"])
        if self.alerter and saved["alerter"]:
            self.alerter.resume(saved["alerter"])
