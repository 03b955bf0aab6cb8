"""The text of a few columns, from each line of a block of CSV. A row is one line."""

import csv
import re
from typing import Any

import pyarrow as pa

from streamgauge.sources.live.follow import MAX_LINE
from streamgauge.sources.live.json_fields import TOO_LONG, Fields, encoded, named
from streamgauge.sources.tables.delimited import find_header

BLANK = ',;\t| "\r\ufeff'


def roles_in(line: str, fields: Fields) -> set[str]:
    """The fields that `line` would name if it were a header."""
    cells = {cell.strip(BLANK).lower() for cell in re.split("[,;\t|]", line)}
    return {role for role, names in fields.items() if cells & {name.lower() for name in names}}


class Header:
    """Where each field stands in the rows under a header."""

    def __init__(self, line: str, fields: Fields) -> None:
        self.line = line
        expected = {name.casefold() for names in fields.values() for name in names}
        _, self.separator, names = find_header([line.lstrip("\ufeff")], expected)
        found = [named(role, fields[role], names) for role in fields]
        self._places = [-1 if name is None else names.index(name) for name in found]
        self._width = max(i + 1 for i, name in enumerate(names) if name)
        # A cheap test for a line that may be a header again, as where files are joined.
        self.sign = next(filter(None, found), line).lower()

    def cells(self, line: str) -> list[str | None]:
        """A row's text for each field, or None for one that the header lacks."""
        if len(line) > MAX_LINE:
            raise ValueError(TOO_LONG)
        if '"' in line:
            rows = csv.reader([line], delimiter=self.separator, skipinitialspace=True, strict=True)
            try:
                row = next(rows)
            except csv.Error as error:
                raise ValueError(f"not CSV: {error}") from None
        else:
            row = line.split(self.separator)
        if len(row) < self._width or "".join(row[self._width :]).strip():
            raise ValueError(f"{len(row)} cells where the header has {self._width}")
        return [None if place < 0 else row[place].strip() for place in self._places]


def columns(rows: list[list[str | None]], fields: int) -> list[Any]:
    def column(cells: Any) -> Any:
        try:
            return pa.array(cells, pa.string())
        except UnicodeEncodeError:
            return pa.array([cell and encoded(cell) for cell in cells], pa.string())

    return [column([row[i] for row in rows]) for i in range(fields)]
