"""Logs that another tool has parsed: Loghub's structured tables, and one session a line."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from streamgauge._errors import DataError, UsageError
from streamgauge.logs.lists import EVENT, KEY, TEMPLATE, labels_of
from streamgauge.logs.options import ReadingOptions
from streamgauge.logs.parsing.formats import TIME_FIELDS, Format
from streamgauge.logs.parsing.spans import Ids, Spans, decode
from streamgauge.logs.parsing.templates import MAX_TEMPLATES
from streamgauge.logs.parsing.times import UNREAD
from streamgauge.logs.sessions import UNLABELLED, LineEvents, Sessions, Vocabulary
from streamgauge.logs.sessions.keys import Mentions
from streamgauge.sources import cells
from streamgauge.sources.cells import texts
from streamgauge.sources.columns import TRUTH
from streamgauge.sources.formats.table import Table

SEQUENCE = ("Sequence", "EventSequence")
CONTENT = ("Content", "message", "msg")
COLUMNS = (*CONTENT, "LineId", *EVENT, *TEMPLATE, *SEQUENCE, *KEY, *TRUTH)

_ID = r"(?:[0-9a-f]{8}\b|[Ee]?\d++\b)"
# Perhaps a key, then ids. A tab follows a key only if that could not be an id itself.
_SESSION_LINE = re.compile(
    rf'\s*+(?:"?(?:([^\s",;]*+)"?\s*+[,;]|(?!{_ID}\t{_ID}(?:\t|\s*$))([^\s",;]++)"?\t)\s*+)?'
    rf'"?\s*+({_ID}(?:\s++{_ID})*+)[\s",;]*+'
)
_FIRST_LINES = 1 << 16  # Bytes in which a JSON log shows its first object.
_BLANK = ' \t\r",;'


class EventNames:
    """Ids for events that come with a name. `listed` gives the texts of names such as E5."""

    def __init__(self, listed: Mapping[str, str]) -> None:
        self.vocabulary = Vocabulary(list(listed.values()), list(listed.values()))
        self._ids = {name.removeprefix("E"): i for i, name in enumerate(listed)}
        self._ids |= {name: i for i, name in enumerate(listed)}

    def ids(self, names: list[str]) -> Ids:
        self._ids |= {n: self.vocabulary.add(n) for n in dict.fromkeys(names) if n not in self._ids}
        if len(self.vocabulary) > 10 * MAX_TEMPLATES:
            raise DataError(f"over {10 * MAX_TEMPLATES:,} different events; these are no event ids")
        return np.fromiter(map(self._ids.__getitem__, names), np.int32, len(names))

    def sessions(
        self, sequences: list[list[str]], labels: Any, keys: list[Any], numbers: Any
    ) -> Sessions:
        return Sessions(
            self.ids([name for sequence in sequences for name in sequence]),
            np.cumsum([0, *map(len, sequences)]),
            np.full(len(sequences), labels, np.int8),
            np.array(keys, object),
            np.array(numbers, np.int64).repeat(2).reshape(-1, 2),
            self.vocabulary,
        )


def looks_like_sessions(head: bytes) -> bool:
    lines = [line for line in decode(head).split("\n")[:100] if line.strip(_BLANK)]
    return 2 * sum(bool(_SESSION_LINE.fullmatch(line)) for line in lines) > len(lines)


def is_json_log(head: bytes) -> bool:
    """Whether its first JSON object has none of the columns that a parser or a labeller adds."""
    first = re.search(r'(?m)^[ \t]*\{\s*".*', decode(head[:_FIRST_LINES]))
    added = "|".join(("Content", *EVENT[:1], *TEMPLATE[:2], *SEQUENCE, *KEY[:2], *TRUTH))
    return bool(first and not re.search(rf'(?i)"(?:{added})"\s*:', first[0]))


def role(path: Path) -> str | None:
    """For a file named as DeepLog's are: "train", "normal" or "abnormal", else None."""
    found = re.search(r"(?:^|_)(train|(?<=test_)(?:ab)?normal)(?:\.\w+)*$", path.name.casefold())
    return found[1] if found else None


def session_lines(path: Path, blocks: Iterable[bytes], named: EventNames) -> Iterator[Sessions]:
    """Lines of `5 22 11`, or of `key,5 22 11`. The file's name gives their label."""
    label, before = {None: UNLABELLED, "abnormal": 1}.get(role(path), 0), 0
    for block in blocks:
        lines = decode(block).removesuffix("\n").split("\n")
        numbers = [before + i for i, line in enumerate(lines, 1) if line.strip(_BLANK)]
        keys, sequences = [], []
        for number in numbers:
            line = lines[number - before - 1]
            if not (found := _SESSION_LINE.fullmatch(line)):
                raise DataError(
                    f"{path}, line {number}: a session is event ids such as 5 or E5, with spaces "
                    f'between them and perhaps "key," in front, not "{line.strip()[:40]}"'
                )
            keys.append(found[1] or found[2])
            sequences.append(found[3].split())
        yield named.sessions(sequences, label, keys, numbers)
        before += len(lines)


def session_rows(table: Table, named: EventNames) -> Iterator[Sessions]:
    """A table with a session a row, such as `BlockId,Label,Sequence`."""
    events, key, label = table.column(SEQUENCE), table.find(KEY), table.find(TRUTH)
    columns = {events: _sequences, key: texts, label: cells.labels}
    before = 0
    for batch in table.read({i: convert for i, convert in columns.items() if i is not None}):
        sequences = batch[events]
        keys = [None] * len(sequences) if key is None else batch[key]
        labels = UNLABELLED if label is None else batch[label]
        yield named.sessions(sequences, labels, keys, before + 1 + np.arange(len(sequences)))
        before += len(sequences)


def _sequences(column: Any) -> list[list[str]]:
    sequences = [re.findall(r"[^\s,\[\]'\"]+", cell) for cell in texts(column)]
    if not all(sequences):
        raise cells.BadCell(sequences.index([]), "", "a session needs at least one event")
    return sequences


def _preferred(table: Table, names: tuple[str, ...]) -> tuple[str, ...]:
    """The first name, which is Loghub's, if the table has it."""
    return names[:1] if table.matching(names[:1]) else names


class StructuredReader:
    """A table with a line a row. Its own templates are used, unless a list of them is given."""

    def __init__(self, table: Table, format: Format, options: ReadingOptions) -> None:
        templates = self.templates = options.miner()
        self._table, self._named = table, EventNames({})
        message = _preferred(table, CONTENT)
        content, own = table.find(message), table.find(TEMPLATE)
        own = table.find(EVENT) if own is None and content is None else own
        self.mined = own is None or (bool(templates.given) and content is not None)
        self._event = table.column(message) if self.mined or own is None else own
        self.vocabulary = templates.vocabulary if self.mined else self._named.vocabulary

        if (column := table.find(KEY)) is not None:
            format = replace(format, key=f"<{table.names[column]}>")
        self.grouper = options.grouper(format, self.vocabulary)
        self.key = options.session_key(format)
        field, self._finder = options.key_reader(format)
        self._key = table.column([field] if field else message) if self.key else None

        self._label = table.find(_preferred(table, TRUTH))
        self.format = format if self._label is None else replace(format, alert_level=None)
        if self.format.alert_level:
            self._label = table.column(["Level"])
        self.labelled = self._label is not None
        self._times = table.matching(["Timestamp"]) or table.matching(TIME_FIELDS)
        if self.grouper.timed and not self._times:
            raise UsageError(f"sessions by time need a Timestamp, Date or Time in {table.path}")
        self._timed = bool(self._times) and (self.grouper.timed or options.timed)
        self.clock, self._rows = options.clock(format), 0

    @property
    def counts(self) -> dict[str, int]:
        return {"lines": self._rows} | self.grouper.counts

    def read(self) -> Iterator[Sessions]:
        wanted = [self._event, self._key, self._label]
        if self._timed:
            wanted += self._times
        for batch in self._table.read({i: lambda column: column for i in wanted if i is not None}):
            mentions = None
            if self._key is not None:
                keys = Spans.of_arrow(batch[self._key])
                mentions = self._finder.find(keys) if self._finder else Mentions.of_field(keys)
            yield self.grouper.add(self._events(batch), mentions)
        yield self.grouper.close()

    def _events(self, batch: dict[int, Any]) -> LineEvents:
        messages = Spans.of_arrow(batch[self._event])
        if self.mined:
            ids = self.templates.assign(self.templates.scan(messages))
        else:
            codes, names = messages.distinct()
            ids = self._named.ids(list(map(decode, names)))[codes]
        numbers = self._rows + 1 + np.arange(len(ids))
        self._rows += len(ids)
        labels, times = np.full(len(ids), UNLABELLED, np.int8), np.zeros_like(numbers)
        if self._label is not None:
            labels = labels_of(Spans.of_arrow(batch[self._label]), self.format.alert_level)
        if self._timed:
            stamps = map(" ".join, zip(*(texts(batch[i]) for i in self._times), strict=True))
            spans = Spans.of(stamps)
            times = self.clock.read(spans, numbers)
            if (times == UNREAD).any():
                raise self.clock.error(spans, numbers, int(times.argmin()))
        return LineEvents(ids, numbers, labels, times)
