"""An Arrow column as people fill it -> numbers or labels.

A clean column takes one cast. Where a spelling can be read in two ways, the rest of the column
decides, and if it cannot, the cell is refused.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgauge._arrays import UNLABELLED, Bools, Floats, Labels
from streamgauge._errors import DataError
from streamgauge.sources.lines import NOT_UTF8, UNDECODED

PADDING = ' \t"'  # Around a key or an id, and no part of it.

_EMPTY = ("", "nan", "na", "n/a", "#n/a", "null", "none", "undefined")
_TOTALS = {"total", "totals", "sum", "average", "mean"}
_WORDS = {"false": 0, "normal": 0, "no": 0, "true": 1, "anomaly": 1, "anomalous": 1, "yes": 1}
_SPACE = r" \x{a0}\x{202f}'"
_NO_BREAK_SPACE = re.compile("[\xa0\u2007\u202f]")
# A unit stands apart from its number, unless it is a sign or one of the commonest.
_WITH_UNIT = (
    r"^(?P<before>[$€£]?)(?P<number>[-+]?[\d.,]*\d)"
    r"(?P<after>(?:[ \x{a0}][^\d\s.,:+-]{1,8}|[%°][a-z]?|[mµn]?s)?)$"
)


class BadCell(DataError):
    """One cell cannot be read. Whoever knows the file adds the line and the column."""

    def __init__(self, position: int, value: Any, rule: str) -> None:
        shown = str(value)
        rule = NOT_UTF8 if UNDECODED in shown else rule
        shown = shown if len(shown) <= 60 else shown[:57] + "..."
        super().__init__(f'holds "{shown}"; {rule}')
        self.position = position


def is_text(column: pa.Array) -> bool:
    return column.type in (pa.string(), pa.large_string(), pa.string_view())


def not_plain(column: pa.Array) -> str:
    return f"holds {column.type}, where one plain value a row is needed"


def texts(column: pa.Array) -> list[str]:
    """The cells as trimmed text. A null is an empty one."""
    return list(pc.utf8_trim_whitespace(column.cast(pa.string()).fill_null("")).to_pylist())


def as_name(text: str) -> str:
    """A key or an id, with one spelling for those that look the same.

    >>> as_name("web\\xa01\\xa0")
    'web 1'
    """
    if not text.isascii():
        text = unicodedata.normalize("NFC", _NO_BREAK_SPACE.sub(" ", text))
        text = text.encode(errors="backslashreplace").decode()  # Arrow takes no lone surrogate.
    return text.strip(PADDING)


def as_names(column: pa.Array) -> pa.Array:
    return map_distinct(as_name, column.cast(pa.string()).fill_null(""))


def map_distinct(function: Callable[[Any], Any], column: pa.Array, kind: Any = "string") -> Any:
    """A column of that `kind`, for which `function` is called once for each distinct cell."""
    encoded = column.dictionary_encode()
    return pa.array(map(function, encoded.dictionary.to_pylist()), kind).take(encoded.indices)


def tidy(column: pa.Array) -> pa.Array:
    """Trimmed and in lower case, with null for every way to write "no value"."""
    text = pc.utf8_lower(pc.utf8_trim(column.cast(pa.string()), ' \t\r\n\xa0"'))
    return pc.if_else(pc.is_in(text, pa.array(_EMPTY)), None, text)


def inert(text: pa.Array) -> pa.Array:
    """With a quote before each cell that a spreadsheet would take for a formula."""
    return pc.replace_substring_regex(text, r"^\s*[=+@-]", r"'\0")


def as_floats(column: pa.Array) -> Floats:
    # Writable, or every kernel would be compiled a second time for read-only input.
    floats = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False, writable=True)
    return np.asarray(floats)


def _spelt_with(mark: str, text: pa.Array) -> Bools:
    """Which cells are empty, or numbers if `mark` is the decimal mark."""
    group = f"[{',' if mark == '.' else '.'}{_SPACE}]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)"
    pattern = rf"^[+-]?(({whole}([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf|infinity)$"
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(True))


def filled(column: pa.Array) -> pa.Array:
    """The cells that are not empty."""
    if is_text(column):
        return tidy(column).drop_null()
    return column.filter(pc.invert(column.is_null(nan_is_null=True)))


def totals(stamps: pa.Array, others: Sequence[pa.Array]) -> dict[int, str]:
    """Of a few rows, those with a word like "Total" in place of the time or beside an empty one."""
    if not is_text(stamps):
        stamps = pc.if_else(stamps.is_null(nan_is_null=True), "", "a time")
    faults, others = {}, list(filter(is_text, others))
    for row, stamp in enumerate(map(str, stamps)):
        cells = [column[row] for column in others] if stamp.strip().lower() in _EMPTY else [stamp]
        for word in {str(cell).strip(PADDING + ":").lower() for cell in cells} & _TOTALS:
            faults[row] = f'it says "{word}"; a row of totals is no event: remove it'
    return faults


def holds_numbers(column: pa.Array) -> bool:
    """Whether a sample of a column is mostly numbers, so that one typo does not hide it."""
    if not is_text(column):
        kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
        return any(is_kind(column.type) for is_kind in kinds)
    text, _ = _without_units(filled(column))
    return 2 * int((_spelt_with(".", text) | _spelt_with(",", text)).sum()) >= len(text)


def _without_units(text: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The cells less any unit, and the unit of each: empty for none, and null for no number."""
    before, number, after = pc.extract_regex(text, _WITH_UNIT).flatten()
    units = pc.utf8_trim(pc.binary_join_element_wise(before, after, ""), " \xa0")
    return pc.coalesce(number, text), units


class Numbers:
    """Reads the batches of one column as floats, with NaN for an empty cell.

    `usual_mark` is the decimal mark to assume if every cell is like "1,234". Cells may carry a
    unit, as long as it never changes.

    >>> Numbers()(pa.array(["1.234,5", " 7 ", "n/a"]))
    array([1234.5,    7. ,    nan])
    """

    def __init__(self, usual_mark: str | None = None) -> None:
        self._usual_mark = usual_mark
        # Once the column has shown them. A checkpoint keeps them.
        self.mark: str | None = None
        self.unit: str | None = None

    def __call__(self, column: pa.Array) -> Floats:
        if self.mark is None and self._usual_mark == "," and is_text(column):
            _refuse_unclear_points(column)
        if (self.mark != "," and not self.unit) or not is_text(column):
            try:
                values = as_floats(column)
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
                pass
            else:
                if self.mark is None and (values != np.floor(values))[np.isfinite(values)].any():
                    self.mark = "."
                self.unit = "" if column.null_count < len(column) else self.unit
                return values
        return self._read_spelt(column)

    def _read_spelt(self, column: pa.Array) -> Floats:
        text = pc.replace_substring(tidy(column), "\N{MINUS SIGN}", "-")
        text, units = _without_units(text)
        self._check_units(units, column)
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
        return as_floats(pc.replace_substring(text, ",", "."))

    def _check_units(self, units: pa.Array, column: pa.Array) -> None:
        if self.unit is None and units.null_count < len(units):
            self.unit = units.drop_null()[0].as_py()
        if (i := pc.index(pc.not_equal(units, self.unit or ""), True).as_py()) >= 0:
            rule = f'other rows are in "{self.unit}"' if self.unit else "other rows have no unit"
            raise BadCell(i, column[i].as_py(), rule)


def _refuse_unclear_points(column: pa.Array) -> None:
    """Where decimal commas are usual, "987" beside "1.234" may well be 987 and 1234."""
    points = pc.match_substring(column, ".")
    if points.true_count:
        text = tidy(column)
        either = (_spelt_with(".", text) & _spelt_with(",", text)).all()
        if either and points.true_count < len(text) - text.null_count:
            rule = "its point may mark decimals or thousands: write it without one"
            raise BadCell(i := pc.index(points, True).as_py(), column[i].as_py(), rule)


class Flags:
    """Reads the batches of a column of labels or alarms: 0, 1, or `UNLABELLED` for an empty cell.

    If the cell that means `anomaly` is given, any other is normal. `option` is how to give it.

    >>> Flags("-1")(pa.array([1.0, -1.0, None]))
    array([ 0,  1, -1], dtype=int8)
    """

    def __init__(self, anomaly: str | None = None, option: str = "") -> None:
        self._anomaly = None if anomaly is None else _plain(anomaly.strip().lower())
        self._option = option
        self.seen: set[int] = set()  # Which of the numbers 0 and -1 the column has held.

    def __call__(self, column: pa.Array) -> Labels:
        encoded = pc.dictionary_encode(column, null_encoding="encode")
        if encoded.null_count:  # It came encoded, with its nulls outside the dictionary.
            return self(encoded.dictionary_decode())
        cells = [cell and _plain(cell) for cell in tidy(encoded.dictionary).to_pylist()]
        self.seen.update(number for number in (0, -1) if number in cells)
        # Not one bad cell: every 1 in such a column may mean the opposite of what we would take.
        if self._option and self._anomaly is None and self.seen == {-1}:
            raise DataError(
                "a column holds -1 and no 0; say which value means anomaly, as in "
                f"{self._option} -1"
            )
        meanings = np.array([self._meaning(cell) for cell in cells], np.int8)
        flags: Labels = meanings[encoded.indices.to_numpy()]
        if meanings.max(initial=0) > 1 and flags.max() > 1:
            rule = "a label must be 0 or 1, true or false, normal or anomaly"
            advice = f", or else see {self._option}" if self._option else ""
            raise BadCell(i := int(flags.argmax()), column[i].as_py(), rule + advice)
        return flags

    def _meaning(self, cell: float | str | None) -> int:
        if cell is None:
            return UNLABELLED
        if self._anomaly is not None and UNDECODED not in str(cell):
            return int(cell == self._anomaly)
        return int(cell) if cell in (0, 1) else 2


def labels(column: pa.Array) -> Labels:
    """One column in the usual spellings.

    >>> labels(pa.array(["Anomaly", "0", "", "TRUE", "1.0"]))
    array([ 1,  0, -1,  1,  1], dtype=int8)
    """
    return Flags()(column)


def _plain(spelling: str) -> float | str:
    """The number that a flag stands for, or else its text."""
    try:
        return float(spelling.replace(",", "."))
    except ValueError:
        return _WORDS.get(spelling, spelling)
