"""The options that decide figures. They mean the same in every command, and in a `Monitor`."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, fields
from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import Any

from streamgauge._errors import UsageError
from streamgauge._saved import State
from streamgauge._time.spans import events_or_span, milliseconds
from streamgauge.alerts.incidents import WAIT
from streamgauge.alerts.rule import OPTIONS as RULE_OPTIONS
from streamgauge.alerts.rule import Alerting
from streamgauge.detectors import specs
from streamgauge.detectors.specs import Spec
from streamgauge.monitor.labellers import Labeller
from streamgauge.monitor.labellers.by_id import ById
from streamgauge.monitor.labellers.by_runs import ByRuns
from streamgauge.monitor.labellers.by_tickets import ByTickets
from streamgauge.monitor.measures import Measures, named_metrics
from streamgauge.monitor.predictors import check_width, external_alarms
from streamgauge.monitor.scoreboard import Memory
from streamgauge.scoring.join import MAX_PENDING
from streamgauge.sources.columns import Columns, Role
from streamgauge.sources.inputs.reader import Wanted

_KEYS = 100_000  # That are kept by default.
_SOME_ROWS = 1000  # In place of a share of each key's rows, which only its predictor is told.
_COLUMNS = [field.name for field in fields(Columns)]


def training_rows(given: int | float | str | None) -> int | float | str:
    """`--train`: a number of rows, a share of each stream, or "auto".

    >>> training_rows("400"), training_rows("20%"), training_rows(0.2)
    (400, 0.2, 0.2)
    """
    text = str(given or 0).strip().lower()
    if text == "auto":
        return text
    if text.isdecimal():
        return int(text)
    if parts := re.fullmatch(r"(\d*\.?\d+) ?(%?)", text):
        share = float(parts[1]) / (100 if parts[2] else 1)
        if share < 1:
            return share
    raise UsageError(f"--train takes a number of rows, a share such as 20%, or auto, not {given!r}")


@dataclass(frozen=True)
class Settings:
    """Each under the name of its option, down to the last three."""

    columns: Columns = field(default_factory=Columns)
    detectors: tuple[Spec, ...] = ()
    threshold: float | None = None
    score_order: str = "high"
    window: int | timedelta | None = None
    half_life: float | None = None
    auc_window: int = 10_000  # 0 keeps no scores.
    max_keys: int | None = None  # 0 is no limit.
    max_pending: int = MAX_PENDING
    wait: timedelta | None = None
    assume_normal: bool = False
    labels: Path | None = None
    train: int | float | str = 0  # Rows, a share of each stream, or "auto".
    seed: int = 0
    worst: int = 10
    metrics: Sequence[str] | None = None
    buffer: int | str = 100
    pa_k: float = 20
    alerting: Alerting | None = None
    tickets: bool | None = False  # Whether they are the labels. None until any labels come.
    beside: bool = False  # Whether events were found to carry alarms beside the detectors' values.

    @classmethod
    def of(
        cls, detectors: Iterable[Any] = (), alerts: bool = False, /, **options: Any
    ) -> "Settings":
        """From detectors and options as people give them, where None leaves an option out.

        There are alerts if `alerts` or any option asks for them.

        >>> settings = Settings.of(["gaussian"], key="host", window="5m", budget="2/day")
        >>> settings.columns.key, settings.window.seconds, settings.alerting.budget
        (('host',), 300, 2.0)
        """
        options = {"for_" if name == "for" else name: value for name, value in options.items()}
        if unknown := options.keys() - OPTIONS:
            raise UsageError(
                f"there is no option {min(unknown)!r}; choose from {', '.join(OPTIONS)}"
            )
        given = {name: value for name, value in options.items() if value is not None}
        columns = Columns.of(**{name: given.pop(name) for name in _COLUMNS if name in given})
        rule = {name: given.pop(name) for name in RULE_OPTIONS if name in given}
        given |= {name: read(given[name]) for name, read in _READERS.items() if name in given}
        named = specs.named_apart([specs.like(one, given.get("seed", 0)) for one in detectors])
        alerting = Alerting.of(**rule) if alerts or rule.keys() - {"send_resolved"} else None
        has_threshold = "threshold" in given or any("threshold=" in spec.name for spec in named)
        if "budget" in rule and has_threshold:
            raise UsageError(
                "a budget sets the threshold, so give a threshold or --budget, not both"
            )
        return cls(columns, tuple(named), alerting=alerting, tickets="labels" in given, **given)

    def __post_init__(self) -> None:
        Measures(self.metrics or (), self.buffer)

    @property
    def measures(self) -> Measures:
        return Measures(self.metrics or (), self.buffer, self.pa_k)

    def check_live(self) -> None:
        """Refuse what has no meaning for events that are taken as they come."""
        columns = self.columns
        if columns.alarm and self.threshold is not None:
            raise UsageError("give --alarm or --threshold, not both")
        if self.assume_normal and not columns.id:
            raise UsageError("--assume-normal is for labels by id; give --id")
        if self.labels and (columns.id or columns.truth):
            raise UsageError("--labels takes no --id or --truth")
        if self.train and columns.id:
            raise UsageError("--train takes no --id")
        for spec in self.lanes:
            check_width(spec, columns.value, "the input")
            if not spec.causal:
                raise UsageError(
                    f"{spec.name} looks at later events, so it cannot run live; see --train"
                )

    @property
    def names_verdicts(self) -> bool:
        return bool(self.columns.alarm or self.columns.score or self.threshold is not None)

    @property
    def lanes(self) -> list[Spec]:
        """The detectors, and after them any alarms that the events carry."""
        rows = self.train if isinstance(self.train, int) else _SOME_ROWS
        lanes = [spec.trained_on(rows) for spec in self.detectors]
        if self.names_verdicts or self.beside or not lanes:
            name = self.columns.alarm or "alarms"
            lanes.append(external_alarms(name, self.threshold, self.score_order))
        return lanes

    @property
    def needs_times(self) -> bool:
        spans = self.wait or self.labels or isinstance(self.window, timedelta)
        return bool(spans or (self.alerting and self.alerting.needs_times))

    @property
    def wanted(self) -> Wanted:
        roles: list[Role] = [] if self.tickets else ["truth"]
        if self.detectors:
            roles.append("value")
        if len(self.lanes) > len(self.detectors):
            roles += ["alarm", "score"] if self.threshold is None else ["score"]
        retires = self.columns.key and (self.window or self.half_life)
        reads_time = any(spec.reads_time for spec in self.detectors)
        counts_steps = "delay_f1" in (self.metrics or ())
        if self.needs_times or self.alerting or retires or reads_time or counts_steps:
            roles.append("time")
        return Wanted(
            self.columns, tuple(roles), self.needs_times, expects_labels=not self.alerting
        )

    @property
    def key_limit(self) -> int | None:
        return _KEYS if self.max_keys is None else self.max_keys or None

    @property
    def memory(self) -> Memory:
        return Memory(self.window, self.half_life, self.auc_window)

    def labeller(self) -> Labeller:
        if self.columns.id:
            return ById(self.max_pending, self.wait, self.assume_normal)
        if self.tickets is not False:
            return ByTickets((WAIT if self.wait is None else self.wait).total_seconds())
        return ByRuns() if self.alerting else Labeller()

    def to_saved(self) -> State:
        """As plain data, less the detectors. The columns stand beside the other options."""
        saved = asdict(self.columns) | vars(self)
        del saved["columns"], saved["detectors"]
        rule = self.alerting and [*self.alerting.cooldown, *self.alerting[1:]]
        return saved | {"labels": self.labels and str(self.labels.resolve()), "alerting": rule}

    @classmethod
    def from_saved(cls, saved: State) -> "Settings":
        own, rule = {name: saved[name] for name in saved.keys() - _COLUMNS}, saved["alerting"]
        own["labels"] = saved["labels"] and Path(saved["labels"])
        own["alerting"] = rule and Alerting.from_list(rule)
        return cls(Columns(**{name: saved[name] for name in _COLUMNS if name in saved}), **own)


def _as_file(labels: Any) -> Path:
    if not isinstance(labels, str | PathLike):
        raise UsageError(f"labels takes the path of a file, not a {type(labels).__name__}")
    return Path(labels)


_READERS: dict[str, Any] = {
    "window": lambda given: events_or_span(given, "--window") if isinstance(given, str) else given,
    "wait": lambda given: timedelta(milliseconds=milliseconds(given, "--wait")),
    "labels": _as_file,
    "train": training_rows,
    "metrics": lambda given: named_metrics(given) or None,
    "buffer": lambda given: int(given) if str(given).isdecimal() else str(given).lower(),
}
OPTIONS = (*_COLUMNS, *(field.name for field in fields(Settings)[2:-3]), *RULE_OPTIONS)

_LATE_LABELS = ("id", "max_pending", "wait", "assume_normal")
# Those that a job that ends has no use for.
LIVE_OPTIONS = ("window", "half_life", "auc_window", "max_keys", "worst", *_LATE_LABELS)
