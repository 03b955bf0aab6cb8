"""An Arrow column as people fill it -> numbers, labels or times.

A clean column takes one cast. Where a spelling can be read in two ways, the rest of the column
decides, and if it cannot, the cell is refused.
"""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamgauge._arrays import UNLABELLED, Floats
from streamgauge._errors import DataError
from streamgauge._stamps import StampParser, from_numbers

_EMPTY = ("", "nan", "na", "n/a", "#n/a", "null", "none")
_WORDS = {"false": 0, "normal": 0, "no": 0, "true": 1, "anomaly": 1, "anomalous": 1, "yes": 1}
_SPACE = r" \x{a0}\x{202f}'"
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class BadCell(DataError):
    """One cell cannot be read. Whoever knows the file adds the line and the column."""

    def __init__(self, position: int, value: Any, rule: str) -> None:
        shown = str(value)
        shown = shown if len(shown) <= 60 else shown[:57] + "..."
        super().__init__(f'holds "{shown}"; {rule}')
        self.position = position


def is_text(column: pa.Array) -> bool:
    return column.type in (pa.string(), pa.large_string(), pa.string_view())


def texts(column: pa.Array) -> list[str]:
    """The cells as trimmed text. A null is an empty one."""
    return list(pc.utf8_trim_whitespace(column.cast(pa.string()).fill_null("")).to_pylist())


def _tidy(column: pa.Array) -> pa.Array:
    """Trimmed and in lower case, with null for every way to write "no value"."""
    text = pc.utf8_lower(pc.utf8_trim(column.cast(pa.string()), ' \t\r\n\xa0"'))
    return pc.if_else(pc.is_in(text, pa.array(_EMPTY)), None, text)


def _floats(column: pa.Array) -> NDArray[np.float64]:
    # Writable, or every kernel would be compiled a second time for read-only input.
    floats = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False, writable=True)
    return np.asarray(floats)


def _spelt_with(mark: str, text: pa.Array) -> NDArray[np.bool_]:
    """Which cells are empty, or numbers if `mark` is the decimal mark."""
    group = f"[{',' if mark == '.' else '.'}{_SPACE}]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)"
    pattern = rf"^[+-]?(({whole}([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf|infinity)$"
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(True))


def filled(column: pa.Array) -> pa.Array:
    """The cells that are not empty."""
    if is_text(column):
        return _tidy(column).drop_null()
    return column.filter(pc.invert(column.is_null(nan_is_null=True)))


def holds_numbers(column: pa.Array) -> bool:
    """Whether a sample of a column is mostly numbers, so that one typo does not hide it."""
    if not is_text(column):
        kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
        return any(is_kind(column.type) for is_kind in kinds)
    text = filled(column)
    return 2 * int((_spelt_with(".", text) | _spelt_with(",", text)).sum()) >= len(text)


class Numbers:
    """Reads the batches of one column as floats, with NaN for an empty cell.

    `usual_mark` is the decimal mark to assume if every cell is like "1,234".

    >>> Numbers()(pa.array(["1.234,5", " 7 ", "n/a"]))
    array([1234.5,    7. ,    nan])
    """

    def __init__(self, usual_mark: str | None = None, mark: str | None = None) -> None:
        self._usual_mark = usual_mark
        self.mark = mark  # Once the column has shown it. A checkpoint keeps it.

    def __call__(self, column: pa.Array) -> NDArray[np.float64]:
        if self.mark is None and self._usual_mark == "," and is_text(column):
            _refuse_unclear_points(column)
        if self.mark != "," or not is_text(column):
            try:
                values = _floats(column)
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
                pass
            else:
                if self.mark is None and (values != np.floor(values))[np.isfinite(values)].any():
                    self.mark = "."
                return values
        return self._read_spelt(column)

    def _read_spelt(self, column: pa.Array) -> NDArray[np.float64]:
        text = pc.replace_substring(_tidy(column), "\N{MINUS SIGN}", "-")
        fits = {mark: _spelt_with(mark, text) for mark in ".,"}
        commas = np.asarray(pc.match_substring(text, ",").fill_null(False))
        if self.mark is None and (telling := fits["."] != fits[","]).any():
            self.mark = "." if fits["."][telling.argmax()] else ","
        elif self.mark is None and (unclear := commas & fits["."]).any():
            self.mark = self._usual_mark
            if self.mark is None:
                rule = "its comma may mark decimals or thousands: write it without one"
                raise BadCell(i := int(unclear.argmax()), column[i].as_py(), rule)
        mark = self.mark or "."
        if not fits[mark].all():
            i = int(fits[mark].argmin())
            mixed = fits["."][i] or fits[","][i]
            rule = f'other rows mark decimals with "{mark}"' if mixed else "a number is needed"
            raise BadCell(i, column[i].as_py(), rule)
        text = pc.replace_substring_regex(text, f"[{',' if mark == '.' else '.'}{_SPACE}]", "")
        return _floats(pc.replace_substring(text, ",", "."))


def _refuse_unclear_points(column: pa.Array) -> None:
    """Where decimal commas are usual, "987" beside "1.234" may well be 987 and 1234."""
    points = pc.match_substring(column, ".")
    if points.true_count:
        text = _tidy(column)
        either = (_spelt_with(".", text) & _spelt_with(",", text)).all()
        if either and points.true_count < len(text) - text.null_count:
            rule = "its point may mark decimals or thousands: write it without one"
            raise BadCell(i := pc.index(points, True).as_py(), column[i].as_py(), rule)


def labels(column: pa.Array) -> NDArray[np.int8]:
    """0 for normal, 1 for an anomaly and `UNLABELLED` for an empty cell.

    >>> labels(pa.array(["Anomaly", "0", "", "TRUE", "1.0"]))
    array([ 1,  0, -1,  1,  1], dtype=int8)
    """
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    if encoded.null_count:  # It came encoded, with its nulls outside the dictionary.
        return labels(encoded.dictionary_decode())
    indices = encoded.indices.to_numpy()
    spellings = _tidy(encoded.dictionary).to_pylist()
    meanings = np.array([_meaning(spelling) for spelling in spellings], np.int8)[indices]
    if len(meanings) and meanings.max() > 1:
        i = int(meanings.argmax())
        raise BadCell(
            i, column[i].as_py(), "a label must be 0 or 1, true or false, normal or anomaly"
        )
    return np.asarray(meanings)


def _meaning(spelling: str | None) -> int:
    if spelling is None:
        return UNLABELLED
    try:
        return {0.0: 0, 1.0: 1}.get(float(spelling.replace(",", ".")), 2)
    except ValueError:
        return _WORDS.get(spelling, 2)


class Times:
    """Reads the batches of one column as epoch seconds, with NaN for an empty cell.

    >>> Times()(pa.array(["1970-01-01 00:01:00", "2 Jan 1970"])).tolist()
    [60.0, 86400.0]
    """

    def __init__(self, day_first: bool | None = None) -> None:
        self.plain_numbers = False
        self.parser = StampParser(day_first=day_first)

    def __call__(self, column: pa.Array) -> Floats:
        dated = len(column) and _ISO_DATE.match(str(column[0]))  # Spares two pattern searches.
        if not dated and holds_numbers(filled(column)[:100]):
            self.plain_numbers = True
            return from_numbers(Numbers()(column))
        for zone in (None, "UTC"):
            try:
                stamps = column.cast(pa.timestamp("us", zone), safe=False)
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
                continue
            return _floats(stamps.cast(pa.int64())) / 1e6
        cells = _tidy(column).to_pylist()
        self.parser.settle(filter(None, cells))
        return np.array([self._read(i, cell) if cell else np.nan for i, cell in enumerate(cells)])

    def _read(self, position: int, cell: str) -> float:
        try:
            seconds, has_year = self.parser.parse(cell)
        except ValueError as error:
            raise BadCell(position, cell.upper(), str(error)) from None
        if not has_year:
            raise BadCell(position, cell.upper(), "a time needs its year")
        return seconds
