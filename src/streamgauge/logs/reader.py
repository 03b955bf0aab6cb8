"""Raw lines in, closed sessions out: the one path for a file and for a live log."""

import re
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, Self, Unpack

import numpy as np

from streamgauge._arrays import Ints, Labels
from streamgauge._errors import UsageError
from streamgauge._jit import THREADS
from streamgauge.logs.grouping.by_window import ByWindow
from streamgauge.logs.grouping.keys import KeyFinder, Mentions
from streamgauge.logs.lists import label_of
from streamgauge.logs.options import ReadingKeywords, ReadingOptions
from streamgauge.logs.parsing.formats import Format, Layout, format_of
from streamgauge.logs.parsing.spans import Spans, decode
from streamgauge.logs.parsing.templates import Scanned
from streamgauge.logs.parsing.times import LogClock
from streamgauge.logs.sessions import UNLABELLED, LineEvents, Sessions

_MAX_THREADS = 4  # More would wait on the work that must be done in order.


class _Block(NamedTuple):
    lines: Spans
    rows: Ints  # The lines that fit. What follows is about these.
    shapes: Scanned
    stamps: Spans | None
    labels: Labels
    mentions: Mentions | None


class LogReader:
    """Turns a log into sessions as its lines arrive.

    `format` is a name or a pattern such as "<Date> <Time> <Level> <Content>". Sessions are the
    format's own unless `key` (a regular expression, or a field such as "<Pid>") or `window` is
    given. A keyed session closes once no line has named it for `idle`, by the log's own time.

    >>> reader = LogReader("<Timestamp> <Job> <Content>", key="<Job>", idle="60s")
    >>> reader.feed(["0 a started", "5 b started", "9 a wrote 512 bytes"])
    <0 sessions, 0 anomalous>
    >>> closed = reader.feed(["67 c started"])
    >>> closed.name(0), closed.tolist(), reader.close().tolist()
    ('b', [[0]], [[0, 1], [0]])
    """

    def __init__(self, format: str | ReadingOptions, **keywords: Unpack[ReadingKeywords]) -> None:
        options = self._options = ReadingOptions.of(format, **keywords)
        self.format = format_of(options.format or "")
        self.templates = options.miner()
        self.grouper = options.grouper(self.format, self.templates.vocabulary)
        self.key = options.session_key(self.format)
        field = re.fullmatch(r"<(\w+)>", self.key or "")
        self.layout = Layout(self.format, field[1] if field else None)
        self.labelled = self.layout.labelled
        self._finder = KeyFinder(self.key) if self.key and not field else None
        if self.grouper.timed and not self.layout.timed:
            raise UsageError(
                "sessions by time need a <Timestamp>, or a <Date> or <Time>, in the format"
            )
        self._clock = LogClock(options.time_format or self.format.time_format)
        self._counts = {"lines": 0, "blank_lines": 0, "unfit_lines": 0, "first_unfit_line": 0}
        self._heard = time.monotonic()

    @property
    def counts(self) -> dict[str, int]:
        """The lines read so far, and those of them that are in no session, by cause."""
        return self._counts | self.grouper.counts

    def feed(self, lines: Iterable[str] | str | bytes) -> Sessions:
        """Take in whole lines, as a list or as one text, and return the sessions that closed.

        With no lines, the time since the last line counts as time in the log. Call it so now and
        then, and the sessions of a log that has gone quiet will close.
        """
        if not isinstance(lines, str | bytes):
            lines = "".join(line.removesuffix("\n") + "\n" for line in lines)
        if not lines:
            return self.grouper.wait(int((time.monotonic() - self._heard) * 1000))
        text = lines.encode(errors="replace") if isinstance(lines, str) else lines
        return self._absorb(self._scan(text))

    def read(self, blocks: Iterable[bytes]) -> Iterator[Sessions]:
        """`feed` each block, on several cores. It reads ahead, so it is not for a live log."""
        threads = min(THREADS, _MAX_THREADS)
        with ThreadPoolExecutor(threads) as pool:
            ahead: deque[Future[_Block]] = deque()
            for block in blocks:
                ahead.append(pool.submit(self._scan, block))
                if len(ahead) > 2 * threads:
                    yield self._absorb(ahead.popleft().result())
            while ahead:
                yield self._absorb(ahead.popleft().result())

    def close(self) -> Sessions:
        """The sessions that are still open, now that the log has ended."""
        return self.grouper.close()

    def _scan(self, text: bytes) -> _Block:
        """All the work that depends on no earlier line."""
        lines = Spans.of_lines(text)
        rows, content, stamps, label, key = self.layout.cut(lines)
        labels = (
            line_labels(label, self.format) if label else np.full(len(rows), UNLABELLED, np.int8)
        )
        mentions = Mentions.of_field(key) if key else None
        mentions = self._finder.find(lines.take(rows)) if self._finder else mentions
        return _Block(lines, rows, self.templates.scan(content), stamps, labels, mentions)

    def _absorb(self, block: _Block) -> Sessions:
        numbers = block.rows + (self._counts["lines"] + 1)
        times = np.zeros_like(numbers)
        if block.stamps and self.grouper.timed:
            times = self._clock.read(block.stamps, numbers)
        self._count(block.lines, block.rows)
        self._heard = time.monotonic()
        events = LineEvents(self.templates.assign(block.shapes), numbers, block.labels, times)
        if isinstance(self.grouper, ByWindow):
            return self.grouper.add(events)
        assert block.mentions
        return self.grouper.add(events, block.mentions)

    def _count(self, lines: Spans, fitting: Ints) -> None:
        counts = self._counts
        if len(fitting) < len(lines.starts):
            for row in np.delete(np.arange(len(lines.starts)), fitting).tolist():
                if lines.text(row).strip():
                    counts["unfit_lines"] += 1
                    counts["first_unfit_line"] = (
                        counts["first_unfit_line"] or counts["lines"] + row + 1
                    )
                else:
                    counts["blank_lines"] += 1
        counts["lines"] += len(lines.starts)

    def to_saved(self) -> dict[str, Any]:
        return {
            "format": self._options.format,
            **self._options.grouping,
            "templates": self.templates,
            "counts": self.counts,
            "undated": self._clock.latest,
            "open": self.grouper.dump(),
        }

    @classmethod
    def from_saved(cls, state: dict[str, Any]) -> Self:
        counts, undated, held = (state.pop(name) for name in ("counts", "undated", "open"))
        self = cls(**state)
        for own in (self._counts, self.grouper.counts):
            own.update({name: counts[name] for name in own})
        self._clock.latest = undated
        self.grouper.restore(held)
        return self


def line_labels(cells: Spans, format: Format) -> Labels:
    """A line's own label: "-" is normal, and any other word names an alert."""
    codes, found = cells.distinct()
    words = [decode(word).strip().casefold() for word in found]
    if format.alert_level:
        return np.array([word == format.alert_level.casefold() for word in words], np.int8)[codes]
    return np.array(list(map(label_of, words)), np.int8)[codes]
