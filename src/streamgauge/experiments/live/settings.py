"""What decides the figures of `watch`, and the engine that it stands for."""

import dataclasses
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from streamgauge._errors import UsageError
from streamgauge.detectors import BY_NAME
from streamgauge.engine import specs
from streamgauge.engine.core import END, Engine
from streamgauge.engine.labellers import Labeller
from streamgauge.engine.labellers.by_id import ById
from streamgauge.engine.labellers.by_incident import ByIncident
from streamgauge.engine.labellers.by_runs import ByRuns
from streamgauge.engine.lanes import Alerting, Lane
from streamgauge.engine.predictors import carried, check_width, predictor_for
from streamgauge.engine.scoreboard import Memory
from streamgauge.engine.specs import Spec
from streamgauge.scoring.incidents import WAIT
from streamgauge.scoring.join import MAX_PENDING
from streamgauge.sources.live.reader import Wanted
from streamgauge.sources.roles import Columns, Role

# How many keys are kept by default. A detector's state is far larger than a key's counts.
_KEYS, _KEYS_WITH_DETECTORS = 100_000, 10_000
# What the first events may show, where no option says.
_FOUND = ("value", "time", "key")


@dataclass(frozen=True)
class WatchSettings:
    """Each under the name of its option."""

    columns: Columns = field(default_factory=Columns)
    detectors: tuple[Spec, ...] = ()
    threshold: float | None = None
    score_order: str = "high"
    window: int | timedelta | None = None
    half_life: float | None = None
    auc_window: int = 10_000
    max_keys: int | None = None
    max_pending: int = MAX_PENDING
    wait: timedelta | None = None
    assume_normal: bool = False
    labels: Path | None = None
    train: int = 0
    alerting: Alerting | None = None
    seed: int = 0
    beside: bool = False  # Whether events were found to carry alarms beside the detectors' values.
    tool: str = "alarms"  # What the lane of those alarms is called.

    def __post_init__(self) -> None:
        columns = self.columns
        for clash, message in [
            (columns.alarm and self.threshold is not None, "give --alarm or --threshold, not both"),
            (
                self.assume_normal and not columns.id,
                "--assume-normal is for labels by id; give --id",
            ),
            (self.wait and not (columns.id or self.labels), "--wait needs --id or --labels"),
            (self.labels and (columns.id or columns.truth), "--labels takes no --id or --truth"),
            (self.train and columns.id, "--train takes no --id"),
        ]:
            if clash:
                raise UsageError(message)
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
        lanes = [spec.but(train=self.train) if self.train else spec for spec in self.detectors]
        if self.names_verdicts or self.beside or not lanes:
            lanes.append(carried(self.columns.alarm or self.tool, self.threshold, self.score_order))
        return lanes

    @property
    def wanted(self) -> Wanted:
        roles: list[Role] = [] if self.labels else ["truth"]
        if self.detectors:
            roles.append("value")
        if len(self.lanes) > len(self.detectors):
            roles += ["alarm", "score"] if self.threshold is None else ["score"]
        spans = self.wait or self.labels or isinstance(self.window, timedelta)
        needs_times = bool(spans or (self.alerting and self.alerting.needs_times))
        if needs_times or self.alerting:
            roles.append("time")
        return Wanted(self.columns, tuple(roles), needs_times, expects_labels=not self.alerting)

    @property
    def key_limit(self) -> int:
        return self.max_keys or (_KEYS_WITH_DETECTORS if self.detectors else _KEYS)

    def engine(self, labeller: Labeller | None = None) -> Engine:
        memory = Memory(self.window, self.half_life, self.auc_window)
        lanes = [
            Lane.of(spec.name, predictor_for(spec, bool(self.alerting)), self.alerting, memory)
            for spec in self.lanes
        ]
        span = (lambda key: (self.train, END)) if self.train else None
        return Engine(lanes, labeller or self._labeller(), max_keys=self.key_limit, span=span)

    def _labeller(self) -> Labeller:
        if self.columns.id:
            return ById(self.max_pending, self.wait, self.assume_normal)
        if self.labels:
            return ByIncident(len(self.lanes), {}, (self.wait or WAIT).total_seconds())
        return ByRuns(len(self.lanes)) if self.alerting and self.alerting.budget else Labeller()

    def plain(self) -> dict[str, Any]:
        """What a checkpoint must agree with, by option. Alarm rules are not among it."""
        own = "window", "half_life", "auc_window", "max_pending", "wait", "assume_normal", "train"
        return {
            **{name: v for name, v in dataclasses.asdict(self.columns).items() if name != "no_key"},
            **{name: getattr(self, name) for name in (*own, "score_order", "beside")},
            "max_keys": self.key_limit,
            "labels": self.labels and str(self.labels.resolve()),
            "detector": [
                _learning(spec.settings(), spec) for spec in self.lanes[: len(self.detectors)]
            ],
        }

    def resuming(self, saved: dict[str, Any]) -> "WatchSettings":
        """With what a checkpoint's first events showed, where these settings leave it open."""
        found = {name: saved[name] for name in _FOUND if not getattr(self.columns, name)}
        if self.columns.no_key:
            del found["key"]
        detectors = self.detectors
        if not (detectors or self.names_verdicts):
            ours = {kind.__name__: kind for kind in BY_NAME.values()}
            named = (dict(one) for one in saved["detector"] if one["name"] in ours)
            detectors = tuple(specs.like(ours[one.pop("name")](**one)) for one in named)
        columns = replace(self.columns, **found)
        return replace(
            self, columns=columns, detectors=detectors, beside=saved.get("beside", False)
        )

    def difference(self, saved: dict[str, Any]) -> str | None:
        """The first setting that has changed. One that `saved` lacks had its default."""
        now, then = self.plain(), WatchSettings().plain() | saved
        if len(then["detector"]) == len(self.detectors):
            then["detector"] = list(map(_learning, then["detector"], self.detectors))
        for name in (name for name in ("detector", *now) if then[name] != now[name]):
            return (
                f"--{name.replace('_', '-')} was {_spelt(then[name])} and is now "
                f"{_spelt(now[name])}"
            )
        return None


def _learning(settings: dict[str, Any], spec: Spec) -> dict[str, Any]:
    """A detector's settings with defaults filled in, less those of its alarm rule."""
    built = spec.build()
    if not (spec.compiled and type(built).__name__ == settings["name"]):
        return settings
    defaults = {field.name: field.default for field in dataclasses.fields(built)}
    return {
        name: v for name, v in (defaults | settings).items() if name not in built.alarm_settings
    }


def _spelt(setting: Any) -> str:
    if isinstance(setting, (list, tuple)):
        return " and ".join(map(str, setting)) or "not given"
    return "not given" if setting is None else str(setting)
