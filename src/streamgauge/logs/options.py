"""How a log is to be read: one object, from the command line down to the reader."""

import os
import re
from dataclasses import dataclass, replace
from datetime import timedelta
from numbers import Integral
from pathlib import Path
from typing import Any

from streamgauge._errors import UsageError
from streamgauge._time.spans import milliseconds
from streamgauge.logs.lists import read_templates
from streamgauge.logs.parsing.formats import Format
from streamgauge.logs.parsing.templates import SIMILARITY, Templates
from streamgauge.logs.parsing.times import LogClock
from streamgauge.logs.parsing.zones import offset_of
from streamgauge.logs.sessions import Vocabulary
from streamgauge.logs.sessions.by_key import ByKey
from streamgauge.logs.sessions.by_window import ByWindow
from streamgauge.logs.sessions.grouper import Grouper
from streamgauge.logs.sessions.keys import KeyFinder

Name = str | os.PathLike[str]
Length = int | str | timedelta  # A whole number is lines; "5m" or a timedelta is time.


@dataclass(frozen=True)
class ReadingOptions:
    """What is left as None is decided by the format, and the format by the first lines.

    >>> ReadingOptions.of("syslog", window="5m").grouping
    {'window': '5m'}
    """

    format: str | None = None  # A name, or a pattern such as "<Date> <Time> <Level> <Content>".
    key: str | None = None  # Sessions by this regular expression, or by a field such as "<Pid>".
    window: Length | None = None  # Sessions of this many lines, or of this much time.
    step: Length | None = None  # From one window to the next.
    idle: float | str | timedelta | None = None  # A keyed session closes after this much silence.
    time_format: str | None = None  # As for strptime.
    templates: Templates | Name | None = None  # A miner to go on with, or a file that lists some.
    similarity: float | None = None  # As for `Templates`.
    timed: bool = False  # Read the times even if sessions need none, as alerts do.
    zone_offset: str | None = None  # What an ambiguous name such as CST means: "+08:00".

    @staticmethod
    def of(format: "ReadingOptions | str | None", **keywords: Any) -> "ReadingOptions":
        """From a format, or from other options, with these keywords in place of theirs."""
        options = format if isinstance(format, ReadingOptions) else ReadingOptions(format)
        return replace(options, **keywords)

    @property
    def grouping(self) -> dict[str, Length | float]:
        """Those that were given of the options that make lines into sessions."""
        names = ("key", "window", "step", "idle", "time_format", "zone_offset")
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def listed_templates(self) -> dict[str, str]:
        """The templates in the file, if one was given, by name."""
        if isinstance(self.templates, str | os.PathLike):
            return read_templates(Path(self.templates))
        return {}

    def miner(self) -> Templates:
        if isinstance(self.templates, Templates):
            return self.templates
        similarity = SIMILARITY if self.similarity is None else self.similarity
        return Templates(self.listed_templates().values(), similarity=similarity)

    def clock(self, format: Format) -> LogClock:
        offset = None if self.zone_offset is None else offset_of(self.zone_offset)
        return LogClock(self.time_format or format.time_format, offset)

    def session_key(self, format: Format) -> str | None:
        """What sessions go by, or None if they are windows."""
        return (self.key or format.key) if self.window is None else None

    def key_reader(self, format: Format) -> tuple[str | None, KeyFinder | None]:
        """The name of the field that sessions go by, or else what finds their keys in a line."""
        key = self.session_key(format)
        field = re.fullmatch(r"<([\w .@-]+)>", key or "")
        return (field[1], None) if field else (None, KeyFinder(key) if key else None)

    def grouper(self, format: Format, vocabulary: Vocabulary) -> Grouper:
        """The grouping that these options ask for, or else the format's own."""
        window, step, idle = self.window, self.step, self.idle
        if self.session_key(format):
            if step is not None:
                raise UsageError("a step needs a window")
            return Grouper(ByKey(vocabulary, None if idle is None else milliseconds(idle, "idle")))
        if self.key or idle is not None:
            raise UsageError("sessions are either by key, with an idle time-out, or by window")
        if window is None:
            window, step = format.window, format.step if step is None else step
        size, timed = _length(window, "window")
        stride, timed_too = (size, timed) if step is None else _length(step, "step")
        if timed != timed_too:
            raise UsageError("the window and its step must both be lines, or both be time")
        return Grouper(ByWindow(vocabulary, size, stride, timed))


def _length(length: Length, name: str) -> tuple[int, bool]:
    """A number of lines or of milliseconds, and whether it is the latter."""
    if isinstance(length, Integral) or (isinstance(length, str) and length.strip().isdecimal()):
        return int(length), False
    if isinstance(length, timedelta) or str(length)[-1:].isalpha():
        return milliseconds(length, name), True
    raise UsageError(f"{name} must be a number of lines, or a time such as 5m, not {length!r}")
