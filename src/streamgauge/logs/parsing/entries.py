"""Entries that span lines: what follows an entry's first line, and where a block may be cut."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamgauge._arrays import Bools, Ints
from streamgauge._saved import Saved
from streamgauge.logs.parsing.spans import Spans, decode, without_escapes
from streamgauge.logs.parsing.templates import Details, as_detail
from streamgauge.logs.parsing.traces import (
    HEADING,
    HEADING_OR_EXCEPTION,
    exceptions_in,
    is_indented,
    trouble_in,
)

_KINDS_OF_LINE = ("blank_lines", "continuation_lines", "loose_lines", "unfit_lines")
LINE_COUNTS = ("lines", *_KINDS_OF_LINE, "first_unfit_line")

MAX_ENTRY = 1 << 20  # Bytes. An entry that runs on past this is ended.

_TAIL = 1 << 11  # Bytes at the end of a block, in which its last entry is looked for first.
_CONTEXT = 4  # Lines. One that has a prefix may prove to be part of a trace by so many around it.

# In a message of several lines: comments at its start, and a line that only gives a time.
_NO_MESSAGE = re.compile(r"\A(?:#.*\n)+|^[\w -]+[:=] *\d[\d :.,T/+-]{9,}Z?;?\s*$", re.M)


class Fields(NamedTuple):
    """What a layout finds in a block of lines."""

    rows: Ints  # The lines that start an entry.
    parts: dict[str, Spans]  # Of each: its "content", and any "time", "label", "key" and "status".
    lines: Spans  # All of them, as a person would read them: of a JSON object, its message.
    exceptions: dict[int, str]  # Those named within the line, by its row.
    loose: Bools  # By line: whether it fits the layout only as far as its time.
    multiline: bool = False  # Whether a message runs on to the next entry.

    def take(self, index: Any) -> "Fields":
        parts = {role: part.take(index) for role, part in self.parts.items()}
        return self._replace(rows=self.rows[index], parts=parts)


class EntryBlock(NamedTuple):
    """The entries of some lines, and what became of the lines that start none."""

    fields: Fields
    repeats: bool  # Whether row 0 was in an earlier block too. It is then not counted.
    counts: dict[str, int]
    unfit: list[int]  # Their rows.

    def numbers(self, before: int) -> Ints:
        """The line number of each entry, after that many lines."""
        return np.asarray(np.maximum(self.fields.rows - self.repeats, 0) + before + 1)

    def without_others(self, kept: Bools) -> "EntryBlock":
        """With the other entries as lines that do not fit."""
        unfit = [*self.unfit, *self.fields.rows[~kept].tolist()]
        return self._replace(fields=self.fields.take(kept), unfit=unfit)

    def add_to(self, counts: dict[str, int]) -> list[int]:
        """Add these lines to the `LINE_COUNTS` so far, and return the numbers of the unfit."""
        first = counts["lines"] + 1 - self.repeats
        unfit = [first + row for row in self.unfit if row >= self.repeats]
        counts["first_unfit_line"] = counts["first_unfit_line"] or min(unfit, default=0)
        for name, count in (*self.counts.items(), ("unfit_lines", len(unfit))):
            counts[name] += count
        return unfit

    def details(self) -> Details | None:
        """Each entry's status and exceptions, if any has either."""
        rows, parts, _, exceptions, *_ = self.fields
        codes, texts = np.zeros(len(rows), np.int32), [""]
        if "status" in parts:
            codes, statuses = parts["status"].distinct()
            texts = list(map(as_detail, statuses))
        places = {text: i for i, text in enumerate(texts)}
        for entry in np.flatnonzero(np.isin(rows, list(exceptions))) if exceptions else ():
            text = f"{texts[codes[entry]]} {exceptions[rows[entry]]}".strip()
            codes[entry] = places.setdefault(text, len(texts))
            if codes[entry] == len(texts):
                texts.append(text)
        return Details(codes, texts) if any(texts) else None


def read_entries(fields: Fields, repeats: bool) -> EntryBlock:
    """Lines between two entries continue the first if one is indented, or tells of trouble."""
    lines, exceptions = fields.lines, dict(fields.exceptions)
    blank, continuing, unfit, bodies = 0, 0, [], {}
    for first, stop in _gaps(fields.rows, len(lines.starts)):
        text = decode(lines.data[lines.starts[first] : lines.ends[stop - 1]].tobytes())
        filled = [row for row, line in enumerate(text.split("\n"), first) if line.strip()]
        blank += stop - first - len(filled)
        if not filled:
            continue
        names = exceptions_in(text)
        if not (runs_on := names or fields.multiline or is_indented(text)):
            names = trouble_in(text)
        if first and (runs_on or names):
            continuing += len(filled)
            if names:
                exceptions.setdefault(first - 1, names)
            if fields.multiline:
                bodies[first - 1] = " ".join(_NO_MESSAGE.sub("", text.strip()).split())
        else:
            unfit += filled
    if bodies:
        rows, heads = enumerate(fields.rows.tolist()), fields.parts["content"]
        content = Spans.of(f"{heads.text(i)} {bodies.get(row, '')}".strip() for i, row in rows)
        fields = fields._replace(parts=fields.parts | {"content": content})
    counts = {
        "lines": len(lines.starts) - repeats,
        "blank_lines": blank,
        "continuation_lines": continuing,
        "loose_lines": int(np.count_nonzero(fields.loose[int(repeats) :])),
    }
    # An entry that was handed on before its end came is an event again only if that adds to it.
    if repeats and not bodies.get(0) and (0 not in exceptions or 0 in fields.exceptions):
        fields = fields.take(fields.rows > 0)
    return EntryBlock(fields._replace(exceptions=exceptions), repeats, counts, unfit)


def _gaps(rows: Ints, lines: int) -> list[list[int]]:
    """For each run of other lines: its first row, and the row after it."""
    if len(rows) == lines:
        return []
    edges = np.concatenate([[-1], rows, [lines]])
    gaps = np.flatnonzero(np.diff(edges) > 1)
    return list(np.column_stack([edges[gaps] + 1, edges[gaps + 1]]).tolist())


class Stretch(NamedTuple):
    """Whole entries, unless the log was not known to have long ones."""

    text: bytes
    repeats: bool  # Whether its first line was handed on before, and is here for what follows it.


@dataclass
class EntryJoiner(Saved):
    """Cuts a log's text only where an entry starts. `starts` gives those rows of some lines."""

    starts: Callable[[Spans], Ints]
    held: bytes = b""  # From the first line of an entry on: the last, as a rule.
    repeats: bool = False

    SAVED = ("held", "repeats")

    @property
    def waiting(self) -> int:
        """The lines that are held, and have never been handed on."""
        return self.held.count(b"\n") - self.repeats

    def ends_in_a_heading(self, text: bytes) -> bool:
        """Whether a trace is about to follow what is held and `text`."""
        tail = self.held[-_TAIL:] + text[-_TAIL:]
        return any(map(HEADING.search, tail.splitlines()[-_CONTEXT:]))

    def add(self, text: bytes) -> Stretch:
        """All that is complete. The last entry is held back, as more of it may come."""
        text = self.held + _whole_lines(text)
        cut = self._last_entry(text)
        if not cut and len(text) <= MAX_ENTRY:
            self.held = text
            return Stretch(b"", False)
        whole = Stretch(text[: cut or None], self.repeats)
        self.held, self.repeats = text[len(whole.text) :], False
        return whole

    def flush(self, text: bytes = b"") -> Stretch:
        """All that is held, and `text`. The last entry's first line is kept, in case more comes."""
        whole = Stretch(self.held + _whole_lines(text), self.repeats)
        last = self._last_entry(whole.text, ended=True)
        self.held = b"" if last is None else whole.text[last : whole.text.index(b"\n", last) + 1]
        self.repeats = last is not None
        return whole

    def stretches(self, blocks: Iterable[bytes]) -> Iterator[Stretch]:
        """All of a log that has an end."""
        before = b""
        for block in filter(None, map(_whole_lines, blocks)):
            tail = (self.held[-_TAIL:] + before[-_TAIL:])[-_TAIL:]
            if before and self._last_entry(tail + block[: block.index(b"\n") + 1]) == len(tail):
                yield Stretch(self.held + before, self.repeats)  # The usual case needs no copy.
                self.held, self.repeats = b"", False
            elif before:
                yield self.add(before)
            before = block
        yield self.flush(before)

    def _last_entry(self, text: bytes, ended: bool = False) -> int | None:
        """Where it starts. Unless the text has `ended`, none counts that may be in a trace."""
        for size in (_TAIL, 16 * _TAIL, len(text)):
            start = text.rfind(b"\n", 0, max(len(text) - size, 0)) + 1
            lines = Spans.of_lines(tail := text[start:])
            rows, near_the_end = self.starts(lines), lines.starts[-_CONTEXT:]
            if not ended and (heading := HEADING_OR_EXCEPTION.search(tail, near_the_end[0])):
                rows = rows[lines.ends[rows] < heading.start()]
            if len(rows) and (rows[-1] >= _CONTEXT or not start):
                return start + int(lines.starts[rows[-1]])
            if not start:
                break
        return None


def _whole_lines(text: bytes) -> bytes:
    return without_escapes(text if text.endswith(b"\n") or not text else text + b"\n")
