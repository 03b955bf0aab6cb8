"""Time stamps as milliseconds. They are read only when sessions need them."""

import re
from dataclasses import dataclass

import numpy as np

from streamgauge._arrays import Ints
from streamgauge._errors import DataError
from streamgauge._stamps import StampParser
from streamgauge.logs.parsing.spans import Spans, decode

_DAY = 86_400_000
_YEAR = 366 * _DAY  # Stamps with no year are read in 2000, so that 29 February exists.
_LEAP_DAY, _MARCH = 11_016 * _DAY, 11_017 * _DAY


class TimeError(DataError):
    """A stamp that cannot be read. It names the line, and leaves the file to the caller."""


@dataclass
class LogClock:
    """Reads stamps in `format`, or else in any spelling that can mean only one thing."""

    format: str | None = None
    latest: tuple[int, int] | None = None  # The last stamp with no year: as read, and as placed.

    def read(self, stamps: Spans, numbers: Ints) -> Ints:
        """The time of each stamp. An error names the line by its entry in `numbers`."""
        codes, texts = stamps.distinct()
        times, dated = np.empty(len(texts), np.int64), np.empty(len(texts), np.bool_)
        parser = StampParser(self.format)
        for i, text in enumerate(map(decode, texts)):
            try:
                seconds, dated[i] = parser.parse(text)
                times[i] = round(seconds * 1000)
            except (ValueError, OverflowError, re.error):
                expected = f" as {self.format!r}" if self.format else ""
                raise TimeError(
                    f"line {numbers[np.argmax(codes == i)]}: cannot read the time {text[:80]!r}"
                    f"{expected}; give its spelling with --time-format, such as '%d/%m/%Y %H:%M:%S'"
                ) from None
        return times[codes] if dated.all() else self._with_years(times[codes])

    def _with_years(self, times: Ints) -> Ints:
        """Put each time in the year that brings it closest to the one before.

        29 February is taken to exist only where a stamp falls on it.
        """
        stamp, time = self.latest or (times[0], times[0])
        before = np.append(stamp, times[:-1])
        steps = times - before
        years = (steps + _YEAR // 2) // _YEAR
        skipped = (np.minimum(before, times) < _LEAP_DAY) & (np.maximum(before, times) >= _MARCH)
        steps -= years * _YEAR + (skipped & (years == 0)) * np.sign(steps) * _DAY
        placed: Ints = time + np.cumsum(steps)
        self.latest = int(times[-1]), int(placed[-1])
        return placed
