"""CSV and its relatives: finding the header under whatever stands above it, and reading on."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamgauge._errors import DataError
from streamgauge.sources.files import MAX_LINE, open_bytes

_SEPARATORS = ",;\t|"
_BLANK = _SEPARATORS + ' "\r\n'
_NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?")
# A line, and those after it while a quoted cell is open: a spreadsheet's header may be wrapped.
_ROW = re.compile(rb'(?:(?<![^,;\t|\r\n\xbf])"[^"]{0,200}"(?![^,;\t|\r\n])|[^\r\n])*+\r?\n?')
_HEADER_WITHIN = 100  # lines
_SAMPLED = 100_000  # Characters of a line; Python's reader refuses a longer cell.


def find_header(lines: Sequence[str], expected: Collection[str]) -> tuple[int, str, list[str]]:
    """The header's position, the separator and the column names.

    The header is the first line with the most `expected` names (lower case) and, after that, words.
    A line with numbers, under a line of its width that has such a name, is a row whatever it says.

    >>> find_header(["Export of 1 May", "", "Time;Value", "1;2,5"], {"value"})
    (2, ';', ['Time', 'Value'])
    """
    likeness: list[tuple[int, int]] = []
    header_widths: set[tuple[str, int]] = set()
    for line in lines[:_HEADER_WITHIN]:
        cells = {cell.strip(_BLANK).casefold() for cell in re.split(f"[{_SEPARATORS}]", line)}
        named, words = len(cells.intersection(expected)), sum(c[:1].isalpha() for c in cells)
        widths = {(mark, line.count(mark)) for mark in _SEPARATORS if mark in line}
        is_row = widths & header_widths and any(map(_NUMBER.fullmatch, cells))
        likeness.append((0, 0) if is_row else (named, words))
        if named and not line.endswith(tuple(_SEPARATORS)):  # A title is padded to the width.
            header_widths |= widths
    position = likeness.index(max(likeness))
    table = islice((line for line in lines[position:] if line.strip(_BLANK)), 5)
    sample = [line.rstrip("\r\n") for line in table]
    separator, sniffer = ",", csv.Sniffer()
    sniffer.preferred = [*"\t;,"]  # In a tie, the commas are within names and numbers.
    # The rows tell a separator from a comma within a name, unless one of them is malformed.
    for rows in (sample[:1], sample):
        with suppress(csv.Error):
            found = sniffer.sniff("\n".join(rows)[:20_000], _SEPARATORS).delimiter
            separator = found if found in sample[0] else separator
    header = lines[position].removeprefix("# ")  # As NumPy's savetxt writes it.
    names = next(csv.reader([header], delimiter=separator, skipinitialspace=True), [])
    return position, separator, [name.strip() for name in names]


class Delimited:
    """A text table. Its cells stay text, so that a type guessed early never fails later."""

    def __init__(self, path: Path, expected: Collection[str]) -> None:
        self._path = path
        with open_bytes(path) as stream:
            head = stream.read(MAX_LINE)
        if b"\0" in head:
            raise DataError(f"{path} is not UTF-8 text; unpack it, or save it as UTF-8 CSV")
        raw = [row[0] for row in islice(_ROW.finditer(head), 2 * _HEADER_WITHIN)]
        lines = [b" ".join(row.splitlines()).decode("utf-8-sig", "replace") for row in raw]
        if not any(line.strip(_BLANK) for line in lines):
            raise DataError(f"{path} is empty")
        header, self._separator, self.names = find_header(lines, expected)
        top = b"".join(raw[: header + 1])
        self._header_lines, self._header_bytes = len(top.splitlines()), len(top)
        self._bodiless = not head[self._header_bytes :].strip() and len(head) < MAX_LINE
        self.decimal_mark = "," if self._separator == ";" else None

        body = (line for line in lines[header + 1 :] if line.strip(_BLANK))
        self._sample = list(
            csv.reader((line[:_SAMPLED] for line in body), delimiter=self._separator)
        )
        if self._sample:  # The header and the rows need not agree on separators at the end.
            width, first = len(self.names), self._sample[0]
            if not "".join(first[width:] + self.names[len(first) :]).strip():
                self.names = [*self.names, *[""] * len(first)][: len(first)]

    def sample(self, column: int) -> pa.Array:
        return pa.array([row[column] for row in self._sample if column < len(row)], pa.string())

    def batches(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        if self._bodiless:
            return
        wanted, every = list(map(str, columns)), list(map(str, range(len(self.names))))
        types = dict.fromkeys(every, pa.binary()) | dict.fromkeys(wanted, pa.string())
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
                pyarrow.csv.ParseOptions(
                    delimiter=self._separator,
                    newlines_in_values=True,
                    invalid_row_handler=_skip_if_blank,
                ),
                pyarrow.csv.ConvertOptions(column_types=types),
            )
            for batch in reader:
                # A quote left open in the last column swallows rows, and Arrow lets it pass.
                if not checked and pc.match_substring(batch[every[-1]], "\n").true_count:
                    self.explain()
                    checked = True
                yield _without_blank_rows(batch).select(wanted).columns

    def where(self, row: int) -> str:
        lines = (line for line, _ in self._rows())
        return f"line {next(islice(lines, row, None), '?')}"

    def explain(self) -> None:
        for line, cells in self._rows(strict=True):
            if len(cells) != len(self.names):
                raise DataError(
                    f"{self._path}, line {line}: {len(cells)} cells where the header has "
                    f'{len(self.names)}: "{self._separator.join(cells)[:60]}"'
                )

    def _rows(self, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Arrow keeps no line numbers, so an error is traced by reading again, slowly."""
        with io.TextIOWrapper(open_bytes(self._path), "utf-8", "replace", "") as text:
            body = islice(iter(lambda: text.readline(MAX_LINE), ""), self._header_lines, None)
            reader = csv.reader(body, delimiter=self._separator, strict=strict)
            line = self._header_lines + 1
            try:
                for cells in reader:
                    if "".join(cells).strip(_BLANK):
                        yield line, cells
                    line = self._header_lines + reader.line_num + 1
            except csv.Error:
                problem = "a cell is too long, or its quote is never closed"
                raise DataError(f"{self._path}, line {line}: {problem}") from None


def _skip_if_blank(row: Any) -> str:
    return "error" if row.text.strip(_BLANK) else "skip"


def _without_blank_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    blank = pa.scalar(True)
    for column in reversed(batch.columns):
        trimmed = pc.ascii_trim(column.view(pa.string()), _BLANK)
        blank = pc.and_(blank, pc.equal(pc.binary_length(trimmed), 0))
        if not blank.true_count:
            return batch
    return batch.filter(pc.invert(blank))
