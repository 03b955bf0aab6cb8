"""Raw lines in, closed sessions out: the one path for a file and for a live log."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from streamgauge._arrays import Bools, Ints, Labels
from streamgauge._compiled.jit import THREADS
from streamgauge._errors import UsageError, interruption_or
from streamgauge._guarded import Guarded, exclusive
from streamgauge._saved import Saved, State
from streamgauge.logs import upgrades
from streamgauge.logs.lists import label_of, labels_of
from streamgauge.logs.options import ReadingOptions
from streamgauge.logs.parsing.entries import (
    LINE_COUNTS,
    EntryBlock,
    EntryJoiner,
    Stretch,
    read_entries,
)
from streamgauge.logs.parsing.formats import TextLayout, format_of, layout_of
from streamgauge.logs.parsing.one_line import NO_ENTRY, PLAIN, FieldCutter, JsonCutter
from streamgauge.logs.parsing.spans import LINE_FEED, Spans, quoted
from streamgauge.logs.parsing.templates import Scanned
from streamgauge.logs.parsing.times import UNREAD, TimeError
from streamgauge.logs.parsing.traces import HEADING, HEADING_OR_EXCEPTION
from streamgauge.logs.sessions import UNLABELLED, LineEvents, Sessions
from streamgauge.logs.sessions.keys import Mentions

_MAX_THREADS = 4  # More would wait on the work that must be done in order.
_LISTED = 100_000  # The most lines in `unfit`.
_PATIENCE = 1.0  # Seconds of silence after which an entry is taken to be complete.


class _ScannedBlock(NamedTuple):
    entries: EntryBlock
    shapes: Scanned
    labels: Labels
    mentions: Mentions | None
    lines: Spans

    def take(self, kept: Bools) -> "_ScannedBlock":
        mentions = self.mentions and self.mentions.within(kept)
        entries, shapes = self.entries.without_others(kept), self.shapes.take(kept)
        return _ScannedBlock(entries, shapes, self.labels[kept], mentions, self.lines)


class LogReader(Guarded, Saved):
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

    SETTINGS, SAVED = (), ("_counts", "clock", "_joiner", "grouper")
    UPGRADES = upgrades.READER

    @exclusive
    def __init__(self, format: str | ReadingOptions, **keywords: Any) -> None:
        options = self._options = ReadingOptions.of(format, **keywords)
        self.format = format_of(options.format or "")
        self.templates = options.miner()
        self.grouper = options.grouper(self.format, self.templates.vocabulary)
        self.key = options.session_key(self.format)
        field, self._finder = options.key_reader(self.format)
        self.layout = layout_of(self.format, field)
        self.labelled = self.layout.labelled
        if self.grouper.timed and not self.layout.timed:
            raise UsageError("sessions by time need a <Timestamp>, <Date> or <Time> in the format")
        self.clock = options.clock(self.format)
        self._joiner = EntryJoiner(self._entry_rows)
        self._counts = dict.fromkeys(LINE_COUNTS, 0)
        self._heard = time.monotonic()
        self.unfit: list[int] = []  # The numbers of the latest lines that did not fit.
        # The last two blocks, each with its first line's number.
        self._latest: deque[tuple[int, Spans | bytes]] = deque(maxlen=2)
        self._minute: tuple[bytes | None, int] = None, 0  # A lone line's stamp, and its time.

    @property
    def counts(self) -> dict[str, int]:
        """The lines read so far, and those of them that are no event, by cause."""
        lines = self._counts["lines"] + self._joiner.waiting
        return self._counts | {"lines": lines} | self.grouper.counts

    def feed(self, lines: Iterable[str] | str | bytes) -> Sessions:
        """Take in whole lines, as a list or as one text, and return the sessions that closed.

        With no lines, the time since the last line counts as time in the log. Call it so now and
        then, and the sessions of a log that has gone quiet will close.

        Once the log has shown an entry of several lines, the last entry of each call waits for
        the next call, or for a second's silence, as its trace may be still to come.
        """
        if type(lines) is list and len(lines) == 1 and type(lines[0]) is str:
            lines = lines[0] or "\n"
        elif not isinstance(lines, (str, bytes)):
            lines = "".join(line.removesuffix("\n") + "\n" for line in lines)
        text = lines.encode("utf-8", "replace") if isinstance(lines, str) else lines
        try:
            with self._lock:  # As `exclusive`, which would add a tenth to a lone line's time.
                if not text:
                    return self._wait(time.monotonic() - self._heard)
                closed = self._feed_one(text) if text.find(b"\n", 0, -1) < 0 else None
                closed = self._feed_all(text) if closed is None else closed
                self._heard = time.monotonic()
                return closed
        except SystemError as error:
            raise interruption_or(error) from None

    def _feed_all(self, text: bytes) -> Sessions:
        runs_on = self.layout.multiline or self._counts["continuation_lines"]
        waits = runs_on or self._joiner.ends_in_a_heading(text)
        join = self._joiner.add if waits else self._joiner.flush
        before = self._joiner.held, self._joiner.repeats
        try:
            return self._absorb(self._scan(join(text)))
        except TimeError:  # The reader is as it was.
            self._joiner.held, self._joiner.repeats = before
            raise

    def _feed_one(self, text: bytes) -> Sessions | None:
        """The short way for a line that is plainly an entry. With None, nothing has changed."""
        joiner, cutter = self._joiner, self._cutter
        # Once the log has had a trace, each line waits, and the next entry hands it on.
        waits, one_waits = self._counts["continuation_lines"] > 0, not joiner.repeats
        if not cutter or joiner.held.count(b"\n") != 1 or waits != one_waits:
            return None
        text = text if text[-1] == LINE_FEED else text + b"\n"
        line, heading = (joiner.held, HEADING_OR_EXCEPTION) if waits else (text, HEADING)
        for one in (text, line) if waits else (line,):  # The fields are those of the last cut.
            if (kind := cutter.cut(one)) != PLAIN and (kind == NO_ENTRY or heading.search(one)):
                return None
        content, stamp, word, key, status, within = cutter.fields
        if (minute := self._minute_of(stamp) if cutter.timed else 0) == UNREAD:
            return None
        label = label_of(word, self.format.alert_level) if self.labelled else UNLABELLED
        keys = self._finder.find_one(line) if self._finder else [key] if key else []
        event, number = self.templates.event_of(content, status), self._counts["lines"] + 1
        joiner.held, self._counts["lines"] = text, number
        self._latest.append((number, line))
        return self.grouper.add_one((event, number, label, minute + within), keys)

    def _minute_of(self, stamp: bytes) -> int:
        if stamp != self._minute[0]:
            try:
                times = self.clock.read(Spans.of_lines(stamp + b"\n"), np.zeros(1, np.int64))
            except TimeError:  # The long way says so.
                return UNREAD
            self._minute = stamp, times.item()
        return self._minute[1]

    @cached_property
    def _cutter(self) -> FieldCutter | JsonCutter | None:
        timed = self.layout.timed and (self.grouper.timed or self._options.timed)
        if not isinstance(self.layout, TextLayout):
            return JsonCutter(self.layout, timed, self.clock.by_minute)
        return (
            None if self.layout.multiline else FieldCutter(self.layout, timed, self.clock.by_minute)
        )

    def read(self, blocks: Iterable[bytes]) -> Iterator[Sessions]:
        """`feed` each block, on several cores. It reads ahead, so it is not for a live log."""
        stretches, threads = self._joiner.stretches(blocks), min(THREADS, _MAX_THREADS)
        if threads == 1:
            yield from map(self._absorb, map(self._scan, stretches))
            return
        with ThreadPoolExecutor(threads) as pool:
            ahead: deque[Future[_ScannedBlock]] = deque()
            for stretch in stretches:
                ahead.append(pool.submit(self._scan, stretch))
                if len(ahead) > 2 * threads:
                    yield self._absorb(ahead.popleft().result())
            while ahead:
                yield self._absorb(ahead.popleft().result())

    @exclusive
    def close(self) -> Sessions:
        """The sessions that are still open, now that the log has ended."""
        flushed, rest = self._flush(), self.grouper.close()
        return Sessions.concat([*flushed, rest]) if flushed else rest

    def quote(self, number: int) -> str | None:
        """The text of that line, if the last `feed` or `close` made an event of it."""
        for first, block in self._latest:
            lines = block if isinstance(block, Spans) else Spans.of_lines(block)
            if first <= number < first + len(lines.starts):
                return quoted(lines.text(number - first))
        return None

    def _entry_rows(self, lines: Spans) -> Ints:
        return self.layout.cut(lines).rows

    def _wait(self, seconds: float) -> Sessions:
        flushed = self._flush() if seconds >= _PATIENCE else []
        if self._joiner.waiting:  # Its session must not close before it.
            seconds = 0.0
        return Sessions.concat([*flushed, self.grouper.wait(int(seconds * 1000))])

    def _flush(self) -> list[Sessions]:
        return [self._absorb(self._scan(self._joiner.flush()))] if self._joiner.waiting else []

    def _scan(self, stretch: Stretch) -> _ScannedBlock:
        """All the work that depends on no earlier line."""
        lines = Spans.of_lines(stretch.text)
        entries = read_entries(self.layout.cut(lines), stretch.repeats)
        rows, parts, *_ = entries.fields
        labels = np.full(len(rows), UNLABELLED, np.int8)
        if "label" in parts:
            labels = labels_of(parts["label"], self.format.alert_level)
        mentions = Mentions.of_field(parts["key"]) if "key" in parts else None
        if self._finder:
            mentions = self._finder.find(lines.take(rows))
        return _ScannedBlock(
            entries, self.templates.scan(parts["content"]), labels, mentions, lines
        )

    @exclusive
    def _absorb(self, block: _ScannedBlock) -> Sessions:
        numbers = block.entries.numbers(self._counts["lines"])
        times, stamps = np.zeros_like(numbers), block.entries.fields.parts.get("time")
        if stamps and (self.grouper.timed or self._options.timed):
            times, self._minute = self.clock.read(stamps, numbers), (None, 0)
            read = times != UNREAD
            if not self.grouper.timed:
                times[~read] = 0
            elif not read.all():
                block, numbers, times = block.take(read), numbers[read], times[read]
        first = self._counts["lines"] + 1 - block.entries.repeats
        self._latest.append((first, block.lines))
        self.unfit += block.entries.add_to(self._counts)
        del self.unfit[:-_LISTED]
        ids = self.templates.assign(block.shapes, block.entries.details())
        return self.grouper.add(LineEvents(ids, numbers, block.labels, times), block.mentions)

    def to_saved(self) -> State:
        options = vars(self._options) | {"templates": self.templates}
        return super().to_saved() | {"options": options}

    @classmethod
    def from_saved(cls, saved: State) -> Self:
        self = cls(**saved["options"])
        self.restore(saved)
        return self
