"""CSV and its relatives, read through Arrow."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamgauge._errors import DataError
from streamgauge.sources.files import MAX_LINE, open_bytes
from streamgauge.sources.header import BLANK, HEADER_WITHIN, read_top

# A line, and those after it while a quoted cell is open: a spreadsheet's header may be wrapped.
_ROW = re.compile(rb'(?:(?<![^,;\t|\r\n\xbf])"[^"]{0,200}"(?![^,;\t|\r\n])|[^\r\n])*+\r?\n?')
_QUOTED_AMONG_TABS = re.compile(rb'(?<![^\t\n])"[^"\t\n]*"(?![^\t\r\n])')
_SAMPLED = 100_000  # Characters of a line; Python's reader refuses a longer cell.


class Delimited:
    """A text table. Its cells stay text, so that a type guessed early never fails later."""

    def __init__(self, path: Path, expected: Collection[str]) -> None:
        self._path = path
        with open_bytes(path) as stream:
            head = stream.read(MAX_LINE)
        if b"\0" in head:
            raise DataError(f"{path} is not UTF-8 text; unpack it, or save it as UTF-8 CSV")
        raw = [row[0] for row in islice(_ROW.finditer(head), 2 * HEADER_WITHIN)]
        lines = [b" ".join(row.splitlines()).decode("utf-8-sig", "replace") for row in raw]
        if not any(line.strip(BLANK) for line in lines):
            raise DataError(f"{path} is empty")
        above, dialect = read_top(lines, expected)
        top = b"".join(raw[:above])
        self._header_lines, self._header_bytes = len(top.splitlines()), len(top)
        self._bodiless = not head[len(top) :].strip() and len(head) < MAX_LINE
        self.decimal_mark = dialect.decimal_mark

        body = (line[:_SAMPLED] for line in lines[above:] if line.strip(BLANK))
        rows = (next(csv.reader([line], delimiter=dialect.separator)) for line in body)
        self._sample = [row for row in rows if not dialect.is_filler(row)]
        self.names = dialect.names
        if self._sample:  # The header and the rows need not agree on separators at the end.
            width, first = len(self.names), self._sample[0]
            if not "".join(first[width:] + self.names[len(first) :]).strip():
                self.names = [*self.names, *[""] * len(first)][: len(first)]
        self._dialect = dialect._replace(names=self.names)
        self._quoted = dialect.separator != "\t" or self._needs_quotes(head[len(top) :])

    def _needs_quotes(self, body: bytes) -> bool:
        """Most writers of tabs quote nothing, and then a quote is text like any other."""
        lines = list(filter(str.strip, body.decode("latin-1").split("\n")[:-1]))
        whole = lines and all(map(self._dialect.is_whole_row, lines))
        return not whole or bool(_QUOTED_AMONG_TABS.search(body))

    def sample(self, column: int) -> pa.Array:
        return pa.array([row[column] for row in self._sample if column < len(row)], pa.string())

    def batches(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        if self._bodiless:
            return
        wanted, every = list(map(str, columns)), list(map(str, range(len(self.names))))
        types = dict.fromkeys(every, pa.binary())
        checked = False
        with open_bytes(self._path) as stream:
            stream.read(self._header_bytes)
            reader = pyarrow.csv.open_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    column_names=every,
                    block_size=MAX_LINE,
                    use_threads=False,
                ),
                _parse_options(self._dialect.separator, self._quoted),
                pyarrow.csv.ConvertOptions(column_types=types),
            )
            for batch in reader:
                # A quote left open swallows rows, and Arrow lets it pass.
                if not checked and any(map(_has_line_break, batch.columns)):
                    self.explain()
                    checked = True
                yield [
                    _as_text(column)
                    for column in self._without_filler(batch).select(wanted).columns
                ]

    def where(self, row: int) -> str:
        lines = (line for line, _ in self._rows())
        return f"line {next(islice(lines, row, None), '?')}"

    def explain(self) -> None:
        for line, cells in self._rows(strict=True):
            text = self._dialect.separator.join(cells)
            if len(cells) != len(self.names):
                raise DataError(
                    f"{self._path}, line {line}: {len(cells)} cells where the header has "
                    f'{len(self.names)}: "{text[:60]}"'
                )
            if "\n" in text and all(map(self._dialect.is_whole_row, text.splitlines())):
                raise DataError(f"{self._path}, line {line}: a quote is not closed in its row")

    def _rows(self, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Arrow keeps no line numbers, so an error is traced by reading again, slowly."""
        with io.TextIOWrapper(open_bytes(self._path), "utf-8", "replace", "") as text:
            body = islice(iter(lambda: text.readline(MAX_LINE), ""), self._header_lines, None)
            quoting: Any = csv.QUOTE_MINIMAL if self._quoted else csv.QUOTE_NONE
            separator = self._dialect.separator
            reader = csv.reader(body, delimiter=separator, quoting=quoting, strict=strict)
            line = self._header_lines + 1
            try:
                for cells in reader:
                    if not self._dialect.is_filler(cells):
                        yield line, cells
                    line = self._header_lines + reader.line_num + 1
            except csv.Error:
                problem = "a cell is too long, or its quote is never closed"
                raise DataError(f"{self._path}, line {line}: {problem}") from None

    def _without_filler(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        texts = [column.view(pa.string()) for column in batch.columns]
        blank = pa.scalar(True)
        for text in reversed(texts):
            blank = pc.and_(blank, pc.equal(pc.binary_length(pc.ascii_trim(text, BLANK)), 0))
            if not blank.true_count:
                break
        filler = np.array(blank)
        # Only these few rows can be the header again, or InfluxDB's annotations above it.
        named = next((i for i, name in enumerate(self.names) if name), 0)
        suspects = pc.ends_with(texts[named], self.names[named])
        if named:
            suspects = pc.or_(suspects, pc.starts_with(texts[0], "#"))
        for row in pc.indices_nonzero(suspects).to_pylist():
            cells = [text[row].as_buffer().to_pybytes().decode(errors="replace") for text in texts]
            filler[row] = self._dialect.is_filler(cells)
        return batch.filter(~filler) if filler.any() else batch


@cache  # For good: if Arrow's thread is the last to hold the handler as Python ends, it aborts.
def _parse_options(separator: str, quoted: bool) -> pyarrow.csv.ParseOptions:
    return pyarrow.csv.ParseOptions(
        delimiter=separator,
        quote_char=quoted and '"',
        newlines_in_values=True,
        invalid_row_handler=_skip_if_blank,
    )


def _skip_if_blank(row: Any) -> str:
    return "error" if row.text.strip(BLANK) else "skip"


def _as_text(column: pa.Array) -> pa.Array:
    """Bytes that are not UTF-8 stay visible and distinct, as in a live stream."""
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid:
        return pa.array([cell.decode(errors="backslashreplace") for cell in column.to_pylist()])


def _has_line_break(column: pa.Array) -> bool:
    text = column.buffers()[2]
    return bool(text and (np.frombuffer(text, np.uint8) == ord("\n")).any())
