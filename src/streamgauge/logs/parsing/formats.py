"""The layouts of raw lines, and the sessions and labels that go with each."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamgauge._arrays import Ints
from streamgauge._errors import UsageError
from streamgauge.logs.parsing import patterns
from streamgauge.logs.parsing.spans import Spans

TIME_FIELDS = ("month", "day", "date", "time")

_FIELD = re.compile(r"<(\w+)(?::(\w+))?>")
_CONTENT, _TIME, _LABEL, _KEY = range(4)


@dataclass(frozen=True)
class Format:
    layouts: tuple[str, ...]  # Tried in order.
    key: str | None = None  # Sessions are by key, or else by window.
    window: int = 1
    step: int | None = None
    time_format: str | None = None
    alert_level: str | None = None  # Where the level is the label: the anomalous one.


def _with_or_without_program(head: str) -> tuple[str, ...]:
    return f"{head} <Program:word>: <Content>", f"{head} <Content>"


_SYSLOG_TIME = "<Month:letters> <Day:number> <Time:number>"

FORMATS = {
    "hdfs": Format(
        ("<Date:number> <Time:number> <Pid:number> <Level:letters> <Component:word>: <Content>",),
        key=r"blk_-?\d+",
        time_format="%y%m%d %H%M%S",
    ),
    "bgl": Format(
        (
            "<Label> <Timestamp:number> <Date:number> <Node> <Time:number> <NodeRepeat> "
            "<Type:letters> <Component> <Level> <Content>",
        )
    ),
    "thunderbird": Format(
        _with_or_without_program(
            f"<Label> <Timestamp:number> <Date:number> <User> {_SYSLOG_TIME} <Location>"
        )
    ),
    "zookeeper": Format(
        ("<Date:number> <Time:number> - <Level:letters> [<Thread>] - <Content>",),
        window=10,
        step=2,
        alert_level="ERROR",
    ),
    "syslog": Format(
        (
            f"{_SYSLOG_TIME} <Program:word>: <Content>",
            *_with_or_without_program(f"{_SYSLOG_TIME} <Host>"),
            "<Date:number>T<Time:number> <Program:word>: <Content>",
            *_with_or_without_program("<Date:number>T<Time:number> <Host>"),
        )
    ),
}


def format_of(name: str) -> Format:
    """A format by name, or the one that a pattern describes."""
    if name.casefold() in FORMATS:
        return FORMATS[name.casefold()]
    if "content" not in _names(name):
        raise UsageError(
            f"unknown format {name!r}; choose from {', '.join(FORMATS)}, or give a pattern with a "
            "<Content> field, such as '<Date> <Time> <Level> <Content>'"
        )
    if "(?P<" in name or ")?" in name:
        raise UsageError("a format is fields and fixed text, not a regular expression")
    return Format((re.sub(r"\\([][()|.])", r"\1", name),))  # Loghub's patterns escape brackets.


class Fields(NamedTuple):
    """The parts that matter of the lines that fit. A part that the layout lacks is None."""

    rows: Ints  # Which lines fit.
    content: Spans
    time: Spans | None
    label: Spans | None
    key: Spans | None


class Layout:
    """Cuts lines into fields. `key` names a field to hand back as the session key."""

    def __init__(self, format: Format, key: str | None = None) -> None:
        names = set().union(*map(_names, format.layouts))
        times = ("timestamp",) if "timestamp" in names else TIME_FIELDS
        roles = {"content": _CONTENT, "level" if format.alert_level else "label": _LABEL}
        roles |= dict.fromkeys(times, _TIME)
        if key and (key.casefold() not in names or key.casefold() in roles):
            free = ", ".join(f"<{name}>" for name in sorted(names - roles.keys())) or "none"
            raise UsageError(f"<{key}> cannot be the key; the fields that can: {free}")
        roles |= {key.casefold(): _KEY} if key else {}
        self._roles = {roles[name] for name in names & roles.keys()}
        self._program = patterns.program([_steps(layout, roles) for layout in format.layouts])
        self.timed, self.labelled = _TIME in self._roles, _LABEL in self._roles

    def cut(self, lines: Spans) -> Fields:
        found, parts = patterns.match(self._program, lines, max(self._roles) + 1)
        rows = np.flatnonzero(found >= 0)
        if len(rows) < len(found):
            parts = [part.take(rows) for part in parts]
        rest = (parts[role] if role in self._roles else None for role in (_TIME, _LABEL, _KEY))
        return Fields(rows, parts[_CONTENT], *rest)


def guess_format(lines: Spans) -> str | None:
    """The named format that fits the most of these lines, if one fits half of them."""
    fits = {name: len(Layout(format).cut(lines).rows) for name, format in FORMATS.items()}
    best = max(fits, key=fits.__getitem__)
    return best if 2 * fits[best] >= max(int((lines.ends - lines.starts > 1).sum()), 1) else None


def _names(layout: str) -> set[str]:
    return {name.casefold() for name, _ in _FIELD.findall(layout)}


def _steps(layout: str, roles: dict[str, int]) -> list[patterns.Step]:
    first, *rest = _FIELD.split(" ".join(layout.split()))
    names = [name.casefold() for name in rest[::3]]
    steps = [patterns.Step(0, first)]
    for i, (name, kind, text) in enumerate(zip(names, rest[1::3], rest[2::3], strict=True)):
        if kind and kind not in patterns.KINDS:
            raise UsageError(
                f"unknown kind of field {kind!r}; choose from {', '.join(patterns.KINDS)}"
            )
        if not text and i < len(names) - 1:
            raise UsageError(
                f"in {layout!r}, <{rest[3 * i]}> needs some text between it and the next field"
            )
        if name in roles and names.count(name) > 1:
            raise UsageError(f"in {layout!r}, <{rest[3 * i]}> occurs twice")
        # A field that a space ends is one word, so that a line with too few fields does not fit.
        kind = kind or ("word" if text == " " and name != "content" else "text")
        steps.append(patterns.Step(patterns.KINDS[kind], text, roles.get(name, -1)))
    return steps
