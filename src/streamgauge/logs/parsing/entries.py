"""Entries that span lines: what follows an entry's first line, and where a block may be cut."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamgauge._arrays import Bools, Ints
from streamgauge.logs.parsing.fields import Fields
from streamgauge.logs.parsing.spans import Spans, decode, without_colours
from streamgauge.logs.parsing.templates import Details
from streamgauge.logs.parsing.traces import exceptions_in, is_indented

LINE_COUNTS = (
    "lines",
    "blank_lines",
    "continuation_lines",
    "loose_lines",
    "unfit_lines",
    "first_unfit_line",
)

MAX_ENTRY = 1 << 20  # Bytes. An entry that runs on past this is ended.

_STATUS_SIZE = 40  # The characters of a status that are kept.
_TAIL = 1 << 10  # Bytes at the end of a block, in which its last entry is looked for first.


class EntryBlock(NamedTuple):
    """The entries of some lines, and what became of the lines that start none."""

    rows: Ints  # Of each entry's first line.
    content: Spans
    time: Spans | None
    label: Spans | None
    key: Spans | None
    details: Details | None
    repeats: bool  # Whether row 0 was in an earlier block too. It is then not counted.
    lines: int
    blank: int
    continuing: int
    loose: int
    unfit: list[int]  # Their rows.

    def numbers(self, before: int) -> Ints:
        """The line number of each entry, after that many lines."""
        return np.asarray(np.maximum(self.rows - self.repeats, 0) + before + 1)

    def unfit_numbers(self, before: int) -> list[int]:
        return [before + row + 1 - self.repeats for row in self.unfit if row >= self.repeats]

    def without_others(self, kept: Bools) -> "EntryBlock":
        """With the other entries as lines that do not fit."""
        return self.only(kept)._replace(unfit=[*self.unfit, *self.rows[~kept].tolist()])

    def only(self, index: Any) -> "EntryBlock":
        time, label, key = (part and part.take(index) for part in (self.time, self.label, self.key))
        details = self.details and Details(self.details.codes[index], self.details.texts)
        rows, content = self.rows[index], self.content.take(index)
        return self._replace(
            rows=rows, content=content, time=time, label=label, key=key, details=details
        )

    def add_to(self, counts: dict[str, int]) -> None:
        """Add these lines to the `LINE_COUNTS` so far."""
        unfit = self.unfit_numbers(counts["lines"])
        if unfit and not counts["first_unfit_line"]:
            counts["first_unfit_line"] = min(unfit)
        counts["lines"] += self.lines - self.repeats
        counts["blank_lines"] += self.blank
        counts["continuation_lines"] += self.continuing
        counts["loose_lines"] += self.loose
        counts["unfit_lines"] += len(unfit)


def read_entries(fields: Fields, repeats: bool) -> EntryBlock:
    """Lines between two entries continue the first if one is indented, or names an exception."""
    rows, lines = fields.rows, fields.lines
    exceptions, blank, continuing, unfit = dict(fields.exceptions), 0, 0, []
    for entry, first, stop in _gaps(rows, len(lines.starts)):
        text = decode(lines.data[lines.starts[first] : lines.ends[stop - 1]].tobytes())
        filled = [row for row, line in enumerate(text.split("\n"), first) if line.strip()]
        blank += stop - first - len(filled)
        if entry >= 0 and filled and ((names := exceptions_in(text)) or is_indented(text)):
            continuing += len(filled)
            if names:
                exceptions.setdefault(entry, names)
        else:
            unfit += filled
    loose = 0 if fields.loose is None else int((fields.loose >= repeats).sum())
    parts = fields.content, fields.time, fields.label, fields.key, _details(fields, exceptions)
    block = EntryBlock(rows, *parts, repeats, len(lines.starts), blank, continuing, loose, unfit)
    # An entry that was handed on before its trace came is an event again only for an exception.
    is_news = 0 in exceptions and 0 not in fields.exceptions
    return block.only(slice(1, None)) if repeats and not is_news else block


def _gaps(rows: Ints, lines: int) -> list[list[int]]:
    """For each run of other lines: the entry above it or -1, its first row, and the row after."""
    if len(rows) == lines:
        return []
    edges = np.concatenate([[-1], rows, [lines]])
    gaps = np.flatnonzero(np.diff(edges) > 1)
    found: list[list[int]] = np.column_stack([gaps - 1, edges[gaps] + 1, edges[gaps + 1]]).tolist()
    return found


def _details(fields: Fields, exceptions: dict[int, str]) -> Details | None:
    """Each entry's status and exceptions, if any has either."""
    codes, texts = np.zeros(len(fields.rows), np.int32), [""]
    if fields.status:
        codes, statuses = fields.status.distinct()
        texts = [decode(status).strip()[:_STATUS_SIZE] for status in statuses]
    places = {text: i for i, text in enumerate(texts)}
    for entry, names in exceptions.items():
        text = f"{texts[codes[entry]]} {names}".strip()
        codes[entry] = places.setdefault(text, len(texts))
        if codes[entry] == len(texts):
            texts.append(text)
    return Details(codes, texts) if any(texts) else None


class Stretch(NamedTuple):
    """Whole entries, unless the log was not known to have long ones."""

    text: bytes
    repeats: bool  # Whether its first line was handed on before, and is here for what follows it.


@dataclass
class EntryJoiner:
    """Cuts a log's text only where an entry starts. `starts` gives those rows of some lines."""

    starts: Callable[[Spans], Ints]
    held: bytes = b""  # From the first line of the last entry on.
    repeats: bool = False

    @property
    def waiting(self) -> int:
        """The lines that are held, and have never been handed on."""
        return self.held.count(b"\n") - self.repeats

    def add(self, text: bytes) -> Stretch:
        """All that is complete. The last entry is held back, as more of it may come."""
        text = without_colours(text if text.endswith(b"\n") else text + b"\n")
        last = self._last_entry(text)
        if last is None and self.held and len(self.held) + len(text) <= MAX_ENTRY:
            self.held += text
            return Stretch(b"", False)
        cut = len(text) if last is None else last
        whole = Stretch(b"".join([self.held, memoryview(text)[:cut]]), self.repeats)
        self.held, self.repeats = text[cut:], False
        return whole

    def flush(self, text: bytes = b"") -> Stretch:
        """All that is held, and `text`. The last entry's first line is kept, in case more comes."""
        whole = self.add(text) if text else Stretch(b"", False)
        if self.waiting:
            whole = Stretch(whole.text + self.held, whole.repeats or self.repeats)
            self.held, self.repeats = self.held[: self.held.index(b"\n") + 1], True
        return whole

    def stretches(self, blocks: Iterable[bytes]) -> Iterator[Stretch]:
        """All of a log that has an end."""
        before = b""
        for block in filter(None, map(without_colours, blocks)):
            first_line = Spans.of_lines(block[: block.find(b"\n") + 1])
            if before and len(self.starts(first_line)):  # The usual case needs no copy.
                yield Stretch(self.held + before, self.repeats)
                self.held, self.repeats = b"", False
            elif before:
                yield self.add(before)
            before = block
        yield self.flush(before)

    def _last_entry(self, text: bytes) -> int | None:
        for size in (_TAIL, len(text)):
            start = text.rfind(b"\n", 0, max(len(text) - size, 0)) + 1
            lines = Spans.of_lines(text[start:])
            if len(rows := self.starts(lines)):
                return start + int(lines.starts[rows[-1]])
            if not start:
                break
        return None
