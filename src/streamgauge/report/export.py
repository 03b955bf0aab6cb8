"""Tables as CSV and Markdown. Users' text stays text in both."""

import csv
import io
import re
from collections.abc import Sequence

from streamgauge.report.table import TextTable, printable

_FIGURE = re.compile(r"-|[-+][\d.,]+(e[-+]\d+)?( to [-+]?[\d.]+)?")


def as_csv(tables: Sequence[TextTable], notes: Sequence[str]) -> str:
    """The first table starts on the first line; the others and the notes follow an empty one."""
    text = io.StringIO()
    rows: list[Sequence[str]] = []
    for table in tables:
        rows += [*([[], [table.title]] if rows else []), table.header, *table.rows]
    rows += [[], *([note] for note in notes)] if notes else []
    csv.writer(text).writerows([_inert(cell) for cell in row] for row in rows)
    return text.getvalue()


def _inert(cell: str) -> str:
    """A spreadsheet takes a cell that starts with one of these signs for a formula."""
    cell = printable(cell)
    return (
        f"'{cell}"
        if cell.lstrip().startswith(tuple("=+-@")) and not _FIGURE.fullmatch(cell)
        else cell
    )


def as_markdown(tables: Sequence[TextTable], notes: Sequence[str]) -> str:
    lines = []
    for table in tables:
        alignment = ["---" if i < table.labels else "--:" for i in range(len(table.header))]
        header, *rows = ([_escaped(cell) for cell in row] for row in (table.header, *table.rows))
        lines += [f"**{_escaped(table.title)}**", ""]
        lines += [f"| {' | '.join(row)} |" for row in (header, alignment, *rows)]
        lines.append("")
    return "\n".join([*lines, *(f"- {_escaped(note)}" for note in notes), ""])


def _escaped(text: str) -> str:
    # An underscore within a word is no emphasis.
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))
