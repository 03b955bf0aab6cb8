"""Going on from a saved state under settings that may have changed."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from streamgauge._saved import State
from streamgauge.alerts.rule import Alerting
from streamgauge.detectors import BY_NAME, specs
from streamgauge.monitor.labellers import NEW
from streamgauge.monitor.lanes import EXTERNAL, Lane
from streamgauge.monitor.settings import Settings

_FOUND = ("value", "time", "key")  # What the first events may show, where no option says.
# Under another of these, the stored counts would be of other things than the new ones.
_FIXED = ("key", "id", "assume_normal", "score_order")
# The same, but where none was given, one may be: it names a column that had its usual name or none.
_CELL_MEANINGS = ("truth_value", "alarm_value", "time_unit")
_FIXED_ONCE_GIVEN = ("value", "truth", "time", "alarm", "score", *_CELL_MEANINGS)


def with_what_was_found(settings: Settings, saved: State) -> Settings:
    """With what the first events showed, and the detectors, where `settings` leave them open."""
    then, lanes = saved["settings"], [lane["identity"] for lane in saved["lanes"]]
    found = {name: then[name] for name in _FOUND if not getattr(settings.columns, name)}
    if settings.columns.no_key:
        del found["key"]
    detectors = settings.detectors
    if not (detectors or settings.names_verdicts):
        ours = {kind.__name__: kind for kind in BY_NAME.values()}
        named = (dict(lane) for lane in lanes if lane["name"] in ours)
        detectors = tuple(specs.like(ours[one.pop("name")](**one)) for one in named)
    beside = bool(saved["counts"]["events"] and detectors) and lanes[-1] == EXTERNAL
    return replace(
        settings, columns=replace(settings.columns, **found), detectors=detectors, beside=beside
    )


def with_what_was_followed(settings: Settings, saved: State) -> Settings:
    """With the alerts and the file of tickets, if `settings` leave them out and would lose them."""
    if not settings.alerting and any(lane["alerter"] for lane in saved["lanes"]):
        settings = replace(
            settings, alerting=Alerting.from_list(saved["settings"]["alerting"] or ())
        )
    labels, columns = saved["settings"]["labels"], settings.columns
    if labels and Path(labels).exists() and not (settings.labels or columns.truth or columns.id):
        settings = replace(settings, labels=Path(labels), tickets=True)
    return settings


def earlier_lanes(lanes: Sequence[Lane], saved: Sequence[State]) -> list[int]:
    """For each lane, the saved one that it goes on from, or `NEW`. Namesakes are paired first."""
    earlier = [NEW] * len(lanes)
    for by_name in (True, False):
        for (i, lane), (j, old) in product(enumerate(lanes), enumerate(saved)):
            if earlier[i] != NEW or j in earlier or (by_name and old["name"] != lane.spec.name):
                continue
            if lane.identity(old["identity"]) == lane.identity():
                earlier[i] = j
    return earlier


def left_out(lanes: Sequence[Lane], saved: State) -> list[str]:
    """The names of the saved detectors that no lane goes on from."""
    kept = earlier_lanes(lanes, saved["lanes"])
    gone = [old for i, old in enumerate(saved["lanes"]) if i not in kept]
    return [old["name"] or old["identity"]["name"] for old in gone if old["identity"] != EXTERNAL]


def obstacle(settings: Settings, lanes: Sequence[Lane], saved: State) -> str | None:
    """The first change that would make the stored counts wrong, or lose all that was learnt."""
    now, then = settings.to_saved(), saved["settings"]
    before = [lane["identity"] for lane in saved["lanes"]]
    learnt = {i for i, identity in enumerate(before) if identity != EXTERNAL} or {0}
    if saved["counts"]["events"] and learnt.isdisjoint(earlier_lanes(lanes, saved["lanes"])):
        return _changed("detector", before, [lane.identity() for lane in lanes])
    for name in (*_FIXED, *(name for name in _FIXED_ONCE_GIVEN if then[name])):
        if _spelt(then[name]).casefold() != _spelt(now[name]).casefold():
            return _changed(name, then[name], now[name])
    return None


def _changed(option: str, then: Any, now: Any) -> str:
    return f"--{option.replace('_', '-')} was {_spelt(then)} and is now {_spelt(now)}"


def _spelt(setting: Any) -> str:
    if isinstance(setting, (list, tuple)):
        return " and ".join(map(str, setting)) or "not given"
    return "not given" if setting is None else str(setting)
