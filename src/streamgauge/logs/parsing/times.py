"""Time stamps as milliseconds. They are read only when sessions need them."""

import calendar
import re
import string
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import numpy as np

from streamgauge._arrays import Bools, Bytes, Ints
from streamgauge._compiled.jit import inline, kernel
from streamgauge._errors import DataError
from streamgauge._saved import Saved
from streamgauge._time.stamps import SHORT_DATE, AmbiguousDate, StampParser
from streamgauge._time.zones import OFFSETS
from streamgauge.logs.parsing.spans import Spans, as_bytes, at, decode, pack
from streamgauge.logs.parsing.zones import split_zone, with_zones

UNREAD = np.iinfo(np.int64).min  # The time of a stamp that cannot be read.

_DAY = 86_400_000
_YEAR = 366 * _DAY  # Stamps with no year are read in 2000, so that 29 February exists.
_LEAP_DAY = 11_016 * _DAY  # 29 February 2000.
_MARCH = _LEAP_DAY + _DAY
_ZONES = timedelta(hours=14)  # The furthest that a local time is ahead of UTC.

_ZERO, _COLON, _POINT, _COMMA, _SLASH = b"0:.,/"

# What a byte may be in a time.
_FOREIGN, _SIGN, _DIGIT, _LETTER = range(4)
_PART_OF = np.full(256, _SIGN, np.uint8)
_PART_OF[list(b"\"'`=(){}<>;*$^~#\\")] = _FOREIGN
_PART_OF[list(string.digits.encode())] = _DIGIT
_PART_OF[list(string.ascii_letters.encode())] = _LETTER
_SHORT_NAME = 4  # Letters. A longer word in a time must start as a month or a weekday does.
_FULL_TIME = 10  # Digits, at least, in a date and a time of day.
_NAMES = as_bytes(b"janfebmaraprjunjulaugsepoctnovdecmontuewedthufrisatsun")


class TimeError(DataError):
    """A stamp that cannot be read. It names the line, and leaves the file to the caller."""


@dataclass
class LogClock(Saved):
    """Reads stamps in `format`, or else in any spelling that the log itself makes plain."""

    format: str | None = None
    zone_offset: int | None = None  # In seconds, of a zone whose name is ambiguous.
    latest: tuple[int, int] | None = None  # The last stamp with no year: as read, and as placed.
    day_first: bool | None = None  # In a date such as 01/02/2024, once one has shown it.
    year_first: bool | None = None  # In a date such as 17/06/09, once one has shown it.
    short_dates: set[tuple[int, int, int]] = field(default_factory=set)  # Until then.
    started: bool = False  # Whether any stamp has been read.
    ambiguous_zones: list[str] = field(default_factory=list)  # Those that were taken as UTC.

    SAVED = ("latest", "day_first", "year_first", "started", "ambiguous_zones")

    @property
    def by_minute(self) -> bool:
        return not self.format or ":%M:%S" in self.format

    def read(self, stamps: Spans, numbers: Ints) -> Ints:
        """The time of each stamp, or `UNREAD`.

        It is an error if a date is ambiguous, or if no stamp so far could be read. The error names
        the line by its entry in `numbers`.
        """
        # Stamps that differ only in their seconds are parsed once.
        minutes, edges = pack(*with_zones(stamps))
        within = take_seconds(minutes, edges) if self.by_minute else 0
        codes, found = Spans(as_bytes(minutes), edges[:-1], edges[1:]).distinct()
        zoned = [split_zone(decode(text).strip("[] ")) for text in found]
        texts = self._with_centuries([text for text, _ in zoned])
        format = self.format and split_zone(self.format)[0]
        if format and any(zone for _, zone in zoned):  # Python's %Z knows only the local names.
            format = re.sub(" *%Z", "", format)
        parser = StampParser(format, self.day_first, partial=True)
        parser.settle(texts)
        times, periods = np.full(len(texts), UNREAD), np.zeros(len(texts), np.int64)
        for i, text in enumerate(texts):
            try:
                stamp = parser.parse(text)
                times[i] = round((stamp.seconds - self._offset(zoned[i][1])) * 1000)
                periods[i] = 0 if stamp.has_year else _YEAR if stamp.has_day else _DAY
            except AmbiguousDate:
                raise self.error(stamps, numbers, int(np.argmax(codes == i))) from None
            except (ValueError, OverflowError, re.error):
                continue
        read = (times != UNREAD)[codes]
        if len(read) and not (self.started or read.any()):
            raise self.error(stamps, numbers, 0)
        self.day_first, self.started = parser.day_first, self.started or bool(len(read))
        placed = np.where(read, times[codes] + within, UNREAD)
        if periods.any():
            partial = periods[codes] > 0
            placed[partial] = self._in_order(placed[partial], int(periods.max()))
        return placed

    def _offset(self, zone: str | None) -> int:
        offset = OFFSETS.get(zone, self.zone_offset) if zone else 0
        if zone and offset is None and zone not in self.ambiguous_zones:
            self.ambiguous_zones.append(zone)
        return offset or 0

    def error(self, stamps: Spans, numbers: Ints, i: int) -> TimeError:
        """That stamp i cannot be read."""
        expected = f" as {self.format!r}" if self.format else ""
        return TimeError(
            f"line {numbers[i]}: cannot read the time {stamps.text(i)[:80]!r}{expected}; "
            "give its spelling with --time-format, such as '%d/%m/%Y %H:%M:%S'"
        )

    def _with_centuries(self, texts: list[str]) -> list[str]:
        """In a short date, the year is the end that changes less, or else the later of the two."""
        if self.format:
            return texts
        dates = list(map(SHORT_DATE.match, texts))
        if self.year_first is None:
            self.short_dates |= {(int(d[1]), int(d[3]), int(d[4])) for d in dates if d}
        # One such as 24/03/24 is the same from either end, so it takes another to show the year.
        if self.year_first is None and any(first != last for first, _, last in self.short_dates):
            firsts, middles, lasts = map(set, zip(*self.short_dates, strict=True))
            today = datetime.now(UTC) + _ZONES
            is_past = max(self.short_dates) <= (today.year % 100, today.month, today.day)
            is_later = is_past and max(lasts) <= max(firsts)
            steadier = is_later if len(firsts) == len(lasts) else len(firsts) < len(lasts)
            self.year_first = steadier and max(middles) <= 12
        if self.year_first is False:
            return texts
        return [f"20{text}" if short else text for text, short in zip(texts, dates, strict=True)]

    def _in_order(self, times: Ints, period: int) -> Ints:
        """Put each time in the year, or on the day, that brings it closest to the one before.

        29 February is taken to exist only where a stamp falls on it.
        """
        stamp, time = self.latest or (times[0], _latest_past(int(times[0]), period))
        before = np.append(stamp, times[:-1])
        steps = times - before
        periods = (steps + period // 2) // period
        skipped = (np.minimum(before, times) < _LEAP_DAY) & (np.maximum(before, times) >= _MARCH)
        steps -= periods * period + (skipped & (periods == 0)) * np.sign(steps) * _DAY
        placed: Ints = time + np.cumsum(steps)
        self.latest = int(times[-1]), int(placed[-1])
        return placed


def _latest_past(time: int, period: int) -> int:
    """A time that lacks its year or its day, in the latest that does not put it ahead of now."""
    now = datetime.now(UTC) + _ZONES
    if period == _DAY:
        return time + (int(now.timestamp() * 1000) - time) // _DAY * _DAY
    stamp = datetime.fromtimestamp(time // 1000, UTC)
    has_the_day = calendar.isleap if (stamp.month, stamp.day) == (2, 29) else lambda year: True
    dates = (stamp.replace(year=year) for year in range(now.year, 0, -1) if has_the_day(year))
    return int(next(moved for moved in dates if moved <= now).timestamp()) * 1000 + time % 1000


def look_like_times(stamps: Spans) -> Bools:
    """Which texts have a digit, and no word or sign that is foreign to a time. It parses none."""
    return are_times(*stamps)


@kernel
def are_times(data: Bytes, starts: Ints, ends: Ints) -> Bools:
    alike = np.zeros(len(starts), np.bool_)
    for row in range(len(starts)):
        digits = letters = 0
        for i in range(starts[row], ends[row]):
            part = at(_PART_OF, at(data, i))
            digits, letters = digits + (part == _DIGIT), (letters + 1) * (part == _LETTER)
            is_long = letters == _SHORT_NAME + 1
            if is_long and digits >= _FULL_TIME and _SLASH in data[i - letters : i + letters + 1]:
                alike[row] = True  # The rest is a zone such as Europe/Berlin.
                break
            if part == _FOREIGN or (is_long and not _is_name(data, i - _SHORT_NAME)):
                break
        else:
            alike[row] = digits and at(data, starts[row]) != _POINT
    return alike


@inline
def _is_name(data: Bytes, start: int) -> bool:
    # Setting that bit makes a letter lower case.
    first, second, third = data[start] | 32, data[start + 1] | 32, data[start + 2] | 32
    for k in range(0, len(_NAMES), 3):
        if first == _NAMES[k] and second == _NAMES[k + 1] and third == _NAMES[k + 2]:
            return True
    return False


@inline
def _is_digit(byte: np.uint8) -> bool:
    return bool(at(_PART_OF, byte) == _DIGIT)


@kernel
def take_seconds(text: Bytes, edges: Ints) -> Ints:
    """Write zeros over the seconds of each stamp that has hh:mm:ss, and return them as ms."""
    taken = np.zeros(len(edges) - 1, np.int64)
    for row in range(len(taken)):
        start, end = edges[row], edges[row + 1]
        for i in range(start + 5, end - 2):  # The colon before the seconds.
            if text[i] != _COLON or text[i - 3] != _COLON:
                continue
            if i - 6 >= start and _is_digit(text[i - 6]):  # Apache's year has a colon after it.
                continue
            seconds = 10 * (int(text[i + 1]) - _ZERO) + int(text[i + 2]) - _ZERO
            if _is_digit(text[i + 1]) and _is_digit(text[i + 2]) and seconds <= 60:
                taken[row], text[i + 1 : i + 3], j, unit = 1000 * seconds, _ZERO, i + 4, 100
                while j < end and text[i + 3] in (_POINT, _COMMA) and _is_digit(text[j]):
                    taken[row] += unit * (int(text[j]) - _ZERO)
                    text[j], j, unit = _ZERO, j + 1, unit // 10
            break
    return taken
