"""Lines of JSON or CSV -> batches. A malformed line is set aside, and the rest go on."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from streamgauge._errors import DataError
from streamgauge.sources import roles
from streamgauge.sources.batch import Batch
from streamgauge.sources.cells import filled
from streamgauge.sources.convert import Converter, Faults, Spellings
from streamgauge.sources.header import BLANK, HEADER_WITHIN, Dialect, read_top
from streamgauge.sources.lines import unpacker
from streamgauge.sources.live import json_fields
from streamgauge.sources.live.csv_rows import NumberedLine, RowCutter
from streamgauge.sources.live.follow import Block
from streamgauge.sources.roles import Columns, Role
from streamgauge.sources.tables.jsonlines import as_text, leaves
from streamgauge.sources.times import Times

_PREVIEWED = 20_000  # lines


@dataclass
class Preview:
    """The first events of a stream, by column."""

    names: Sequence[str]
    cells: Sequence[pa.Array]

    def sample(self, column: int) -> pa.Array:
        return filled(self.cells[column])[:200]


class Wanted(NamedTuple):
    """What to read. With `needs_times`, a prediction with no time is malformed."""

    columns: Columns
    roles: Collection[Role]
    needs_times: bool = False
    day_first: bool | None = None
    expects_labels: bool = True


class LineReader(Protocol):
    """Turns blocks of lines into batches."""

    def read(self, block: Block, last: bool = False) -> tuple[Batch | None, Faults]:
        """The events of a block, and what is wrong with each line that gave none."""

    def to_saved(self) -> dict[str, Any]: ...
    def resume(self, saved: dict[str, Any]) -> None: ...


class Reader:
    """The first JSON object, or CSV header with a row under it, decides the format.

    Until an event has been read, `settle` is shown each block, and says what is wanted.
    """

    def __init__(
        self,
        name: str,
        wanted: Wanted,
        settle: Callable[[Preview], Wanted],
        warn: Callable[[str], None],
    ) -> None:
        self._name, self._settle, self._warn = name, settle, warn
        self._json, self._settled = False, False
        self._cutter: RowCutter | None = None
        self._above: list[NumberedLine] = []  # Lines before the format is known.
        self._want(wanted, None)

    def read(self, block: Block, last: bool = False) -> tuple[Batch | None, Faults]:
        if block.first == 1 and not (self._json or self._cutter) and unpacker(block.data):
            raise DataError(
                f"{self._name} is compressed; give --no-follow, or unpack it into a pipe"
            )
        faults: Faults = {}
        lines = [] if self._json else self._after_top(block, last, faults)
        if self._json:
            numbers, cells = self._read_json(block, faults)
        else:
            numbers, cells = self._read_csv(lines, last, faults)
        if not len(numbers):
            return None, faults
        try:
            batch, wrong = self._converter.convert(cells, len(numbers))
        except DataError as error:
            raise DataError(f"{self._name}: {error}") from None
        wrong = self._lacking(batch, cells) | wrong
        good = np.ones(len(batch), np.bool_)
        good[list(wrong)] = False
        if not self._settled and (good if batch.predicts is None else good & batch.predicts).any():
            self._settled = True
            self._point_out_absent(cells)
        return batch.where(good), faults | {int(numbers[row]): why for row, why in wrong.items()}

    def _want(self, wanted: Wanted, known: Spellings | None) -> None:
        self._wanted, self._fields = wanted, wanted.columns.fields(wanted.roles)
        times = Times(wanted.day_first, wanted.columns.time_unit, spans=wanted.needs_times)
        mark = self._cutter.dialect.decimal_mark if self._cutter else None
        self._converter = Converter(
            self._fields, wanted.columns, times, mark, tolerant=True, needs_times=wanted.needs_times
        )
        if known:
            self._converter.resume(known)
        if self._json:
            self._converter.mark_decimals_with(".")

    def _after_top(self, block: Block, last: bool, faults: Faults) -> list[NumberedLine]:
        """The lines that are rows, once any title and header above them have been taken."""
        texts = block.data.decode(errors="backslashreplace").split("\n")[:-1]
        lines = [
            NumberedLine(number, text.rstrip("\r"))
            for number, text in enumerate(texts, block.first)
        ]
        if self._cutter:
            return lines
        lines = self._above = [*self._above, *lines]
        top = [text.lstrip("\ufeff") for _, text in lines[: 2 * HEADER_WITHIN]]
        if any(text.lstrip().startswith("{") for text in top[:HEADER_WITHIN]):
            earlier = (line for line in lines if line.number < block.first and line.text.strip())
            faults |= {line.number: "not a JSON object" for line in earlier}
            self._json, self._above = True, []
            self._want(self._wanted, None)
            return []
        if not any(text.strip(BLANK) for text in top):
            self._above = []
            return []
        above, dialect = read_top(_unwrapped(top), self._wanted.columns.expected())
        has_row = any(text.strip(BLANK) for text in top[above:])
        known = not self._wanted.columns.expected().isdisjoint(map(roles.folded, dialect.names))
        if (has_row or last) and (known or len(lines) > above + 1) and "\0" not in "".join(top):
            self._cutter, self._above = RowCutter(dialect), []
            self._want(self._wanted, None)
            return lines[above:]
        if last or len(lines) > HEADER_WITHIN:
            raise DataError(f"{self._name}: found no JSON object and no UTF-8 CSV header")
        return []

    def _read_json(self, block: Block, faults: Faults) -> tuple[Any, list[Any]]:
        if not self._settled and (events := list(islice(_objects(block), _PREVIEWED))):
            names = list(dict.fromkeys(name for event in events for name in event))
            cells = [as_text(event.get(name) for event in events) for name in names[:1000]]
            self._show(Preview(names[:1000], cells))
        numbers, columns, more = json_fields.read_fields(block, self._fields)
        faults |= more
        return numbers, columns

    def _read_csv(
        self, lines: list[NumberedLine], last: bool, faults: Faults
    ) -> tuple[Any, list[Any]]:
        if self._cutter is None:
            return [], []
        tables = list(self._tables(self._cutter, lines, last, faults))
        if not self._settled:
            names, first = tables[0][0], tables[0][1][:_PREVIEWED]
            padded = (cells + [""] * len(names) for _, cells in first)
            columns = list(zip(*padded, strict=False))[: len(names)] or [()] * len(names)
            self._show(Preview(names, [pa.array(column, pa.string()) for column in columns]))
        cells: list[list[str | None]] = [[] for _ in self._fields]
        for names, rows in tables:
            try:
                places = roles.places(self._fields, names)
            except DataError as error:
                raise DataError(f"{self._name} {error}") from None
            for column, at in zip(cells, places, strict=True):
                column += [None] * len(rows) if at is None else [row[at] for _, row in rows]
        numbers = [number for _, rows in tables for number, _ in rows]
        return numbers, [pa.array(column, pa.string()) for column in cells]

    def _tables(
        self, cutter: RowCutter, lines: list[NumberedLine], last: bool, faults: Faults
    ) -> Iterator[tuple[list[str], list[tuple[int, list[str]]]]]:
        """The rows under each header. A new one starts a rotated or appended file."""
        wanted = {roles.folded(name) for field in self._fields for name in field.names}
        sign = next((n for n in map(roles.folded, cutter.dialect.names) if n in wanted), "\n")
        start = 0
        for i, (_, text) in enumerate(lines):
            if sign in text.lower() and not cutter.held and (new := self._header_in(text, cutter)):
                yield cutter.dialect.names, list(cutter.rows(lines[start:i], faults))
                cutter, start = RowCutter(new), i + 1
        rows = list(cutter.rows(lines[start:], faults))
        yield cutter.dialect.names, [*rows, *cutter.flush(faults)] if last else rows
        self._cutter = cutter

    def _header_in(self, text: str, cutter: RowCutter) -> Dialect | None:
        """If the line names every column that the present header gave us."""
        _, dialect = read_top([text.lstrip("\ufeff")], self._wanted.columns.expected())
        with suppress(DataError):
            old, new = (roles.places(self._fields, d.names) for d in (cutter.dialect, dialect))
            if dialect.headed and all(
                b is not None for a, b in zip(old, new, strict=True) if a is not None
            ):
                return dialect
        return None

    def _show(self, preview: Preview) -> None:
        if (wanted := self._settle(preview)) != self._wanted:
            self._want(wanted, None)

    def _lacking(self, batch: Batch, cells: Sequence[pa.Array]) -> Faults:
        """Predictions that lack a field which no event can do without."""
        predicts = np.ones(len(batch), np.bool_) if batch.predicts is None else batch.predicts
        outputs = ("value",) if batch.columns else ("alarm", "score")
        own = [(f, c) for f, c in zip(self._fields, cells, strict=True) if f.role in outputs]
        absent = [(own[0][0], np.logical_and.reduce([np.asarray(c.is_null()) for _, c in own]))]
        if self._wanted.needs_times and batch.times is not None:
            time = next(field for field in self._fields if field.role == "time")
            absent.append((time, ~np.isfinite(batch.times)))
        return {
            row: f"no {field.called}; name the field with --{field.role}"
            for field, rows in absent
            for row in np.flatnonzero(rows & predicts).tolist()
        }

    def _point_out_absent(self, cells: Sequence[pa.Array]) -> None:
        """Events can do without these, so a wrong name would go unnoticed."""
        for field, column in zip(self._fields, cells, strict=True):
            doubted = field.named or (field.role == "truth" and self._wanted.expects_labels)
            if doubted and not self._wanted.columns.id and column.null_count == len(column):
                self._warn(f"{self._name}: no {field.called} so far; see --{field.role}")

    def to_saved(self) -> dict[str, Any]:
        cutter = self._cutter
        return {
            "json": self._json,
            "settled": self._settled,
            "dialect": cutter and list(cutter.dialect),
            "held": cutter and cutter.held and list(cutter.held),
            "above": list(map(list, self._above)),
            "spellings": self._converter.spellings(),
        }

    def resume(self, saved: dict[str, Any]) -> None:
        self._json, self._settled = saved["json"], saved["settled"]
        if saved["dialect"]:
            self._cutter = RowCutter(
                Dialect(*saved["dialect"]), saved["held"] and NumberedLine(*saved["held"])
            )
        self._above = [NumberedLine(*line) for line in saved["above"]]
        self._want(self._wanted, saved["spellings"])


def _unwrapped(lines: list[str]) -> list[str]:
    """With a header that a spreadsheet has wrapped joined into one line, under a blank one."""
    for i in range(len(lines) - 1):
        if (
            lines[i].count('"') % 2
            and lines[i + 1].count('"') % 2
            and not any(map(str.isdigit, lines[i]))
        ):
            lines[i : i + 2] = "", f"{lines[i]} {lines[i + 1]}"
    return lines


def _objects(block: Block) -> Iterator[dict[str, Any]]:
    for line in block.data.decode("utf-8-sig", "replace").split("\n"):
        with suppress(ValueError, RecursionError, AttributeError):
            yield {".".join(path): value for path, value in leaves(json.loads(line))}
