"""The options that turn a detector's scores into alerts."""

import math
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any, NamedTuple, Self

from streamgauge._time.spans import events_or_span, milliseconds
from streamgauge.alerts.budget import alerts_a_day
from streamgauge.alerts.episodes import Alerter, Cooldown

OPTIONS = ("cooldown", "budget", "for_", "silent_after", "send_resolved")


class Alerting(NamedTuple):
    """How a lane's scores become alarms, if not by its own rule, and its alarms alerts."""

    cooldown: Cooldown = Cooldown()
    budget: float | None = None  # Pages a day for each key.
    for_: float = 0.0  # In seconds, as is the next.
    silent_after: float = 0.0
    send_resolved: bool = False

    @classmethod
    def of(
        cls,
        cooldown: str | int | timedelta | None = None,
        budget: str | float | None = None,
        for_: Any = None,
        silent_after: Any = None,
        send_resolved: bool = False,
    ) -> Self:
        """From the options' text, or from lengths and a number of pages a day."""
        length = events_or_span(cooldown, "--cooldown") if isinstance(cooldown, str) else cooldown
        rate = budget if isinstance(budget, str) else f"{budget}/day"
        spans = _seconds(for_, "--for"), _seconds(silent_after, "--silent-after")
        per_day = None if budget is None else alerts_a_day(rate)
        return cls(Cooldown.of(length), per_day, *spans, bool(send_resolved))

    @classmethod
    def from_list(cls, saved: Sequence[Any]) -> Self:
        """The cooldown's two numbers and then the other fields, as settings are saved."""
        return cls(Cooldown(*saved[:2]), *saved[2:])

    @property
    def needs_times(self) -> bool:
        return bool(self.budget or self.cooldown.seconds > 0 or self.for_ or self.silent_after)

    def alerter(self) -> Alerter:
        return Alerter(self.cooldown, self.for_)

    def describe(self) -> Iterator[str]:
        seconds, events = self.cooldown
        if math.isnan(seconds):
            length = "an hour or 12 events, whichever is longer (with no dates, 60 events)"
        else:
            length = str(timedelta(seconds=seconds)) if seconds else f"{events:,.0f} events"
        yield f"After a page, a key pages only for something worse for {length}; see --cooldown."
        if self.for_:
            yield f"An alert fires once it has lasted {timedelta(seconds=self.for_)}."
        if self.budget:
            yield f"Each key's threshold follows its scores. Pages a day: {self.budget:.3g}."


def _seconds(span: Any, option: str) -> float:
    return milliseconds(span, option) / 1000 if span and span not in ("0", "0s") else 0.0
