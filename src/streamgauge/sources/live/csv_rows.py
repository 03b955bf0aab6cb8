"""Lines of CSV -> rows. A bad line costs only itself, and a quoted cell may hold line breaks."""

import csv
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from streamgauge.sources.convert import Faults
from streamgauge.sources.header import BLANK, Dialect
from streamgauge.sources.live.follow import MAX_LINE

TOO_LONG = f"the line is longer than {MAX_LINE:,} bytes"
_OPEN_QUOTE = "not CSV: a quote is not closed in its row"


class NumberedLine(NamedTuple):
    number: int
    text: str


class RowCutter:
    """`held` is the start of a row whose quote is still open."""

    def __init__(self, dialect: Dialect, held: NumberedLine | None = None) -> None:
        self.dialect, self.held = dialect, held
        self._width = max((i + 1 for i, name in enumerate(dialect.names) if name), default=0)

    def rows(
        self, lines: Iterable[NumberedLine], faults: Faults
    ) -> Iterator[tuple[int, list[str]]]:
        """Each row's line number and cells."""
        for number, text in lines:
            if self.held and (
                self.dialect.is_whole_row(text) and self.dialect.is_whole_row(self.held.text)
            ):
                yield from self.flush(faults)
            if held := self.held:
                number, text, self.held = held.number, f"{held.text}\n{text}", None
            if len(text) > MAX_LINE:
                faults[number] = TOO_LONG
            elif '"' not in text:
                yield from self._checked(number, text.split(self.dialect.separator), faults)
            else:
                yield from self._quoted(number, text, faults)

    def flush(self, faults: Faults) -> Iterator[tuple[int, list[str]]]:
        """The held row's quote was a stray one. Among tabs, that is text like any other."""
        if held := self.held:
            self.held = None
            if self.dialect.separator == "\t" and "\n" not in held.text:
                yield from self._checked(held.number, held.text.split("\t"), faults)
            else:
                faults[held.number] = _OPEN_QUOTE

    def _quoted(self, number: int, text: str, faults: Faults) -> Iterator[tuple[int, list[str]]]:
        # A cell that is still open swallows the line after it, and so gives it away.
        reader = csv.reader([text, ""], delimiter=self.dialect.separator, skipinitialspace=True)
        try:
            cells = next(reader)
        except csv.Error as error:
            faults[number] = f"not CSV: {error}"
            return
        if reader.line_num == 1:
            yield from self._checked(number, cells, faults)
        elif text.count("\n") < _MOST_LINES:
            self.held = NumberedLine(number, text)
        else:
            faults[number] = f"{_OPEN_QUOTE}, nor in the {_MOST_LINES} lines after it"

    def _checked(
        self, number: int, cells: list[str], faults: Faults
    ) -> Iterator[tuple[int, list[str]]]:
        if self.dialect.is_filler(cells):
            return
        if len(cells) < self._width or "".join(cells[self._width :]).strip(BLANK):
            faults[number] = f"{len(cells)} cells where the header has {self._width}"
        else:
            yield number, cells


_MOST_LINES = 100  # In one row.
