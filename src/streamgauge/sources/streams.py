"""Labelled series, as small descriptions that a worker can be sent and can read by itself."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from numbers import Number
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamgauge._arrays import UNLABELLED
from streamgauge._errors import DataError
from streamgauge.sources import cells
from streamgauge.sources.cells import BadCell
from streamgauge.sources.label_windows import Windows
from streamgauge.sources.tables.table import ALARM, SCORE, TIME, TRUTH, VALUE, Convert, Table

_ROWS = 1 << 16
_UNNAMED = ("", "unnamed: 0", "__index_level_0__")  # What pandas makes of its index.
_NO_INPUT = (*TIME, *TRUTH, *ALARM, *_UNNAMED, "index", "id", "row", "y_score", "class", "target")
_NO_INPUT_PART = re.compile(
    r"label|anomal|outlier|truth|change.?point|^(is.?)?attack|^unnamed: 0", re.IGNORECASE
)


class Chunk(NamedTuple):
    """Consecutive events of one stream."""

    columns: Sequence[str]
    values: NDArray[np.float64]  # (n, columns), NaN where missing
    truth: NDArray[np.int8]  # (n,): 0, 1 or UNLABELLED
    times: pa.Array | None = None  # As the file has them.
    windows: NDArray[np.int64] | None = None  # (n,): the anomaly window of each event, or -1
    records: Sequence[Mapping[Any, Any]] | None = None  # River's own events, if it gave them.


class Stream(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def windows(self) -> Windows | None: ...
    def chunks(self) -> Iterator[Chunk]: ...


@dataclass(frozen=True)
class Columns:
    """The user's choice of columns. One that is left out is looked for under its usual names.

    With `outputs`, the file holds a detector's alarms or scores, and those are read as its values.
    """

    values: Sequence[str] = ()
    truth: str | None = None
    time: str | None = None
    alarm: str | None = None
    score: str | None = None
    outputs: bool = False

    def named(self) -> list[str]:
        return list(filter(None, [*self.values, self.truth, self.time, self.alarm, self.score]))


@dataclass(frozen=True)
class FileStream:
    """A table file. Its labels are a column or, if given, time windows."""

    name: str
    path: Path
    columns: Columns = field(default_factory=Columns)
    windows: Windows | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"path": self.path.absolute()}  # A worker may be in another folder.

    def chunks(self) -> Iterator[Chunk]:
        chosen = self.columns
        table = Table(self.path, [*chosen.named(), *TRUTH, *TIME, *VALUE, *ALARM, *SCORE])
        time, truth = self._time(table), self._truth(table)
        inputs = self._outputs(table) if chosen.outputs else self._values(table, {time, truth})
        readers = dict(inputs.values())
        if truth in readers or time in readers or (time is not None and time == truth):
            raise DataError(
                f"{self.path}: the label, the time and each value need their own column"
            )
        clock = cells.Times()
        if time is not None:
            readers[time] = lambda c: (_no_total(c), clock(c) if self.windows is not None else None)
        if truth is not None:
            readers[truth] = cells.labels

        events = hits = 0
        for batch in table.read(readers):
            values = np.column_stack([batch[column] for column, _ in inputs.values()])
            times, seconds = (None, None) if time is None else batch[time]
            if truth is not None:
                yield Chunk(list(inputs), values, batch[truth], times)
            elif self.windows is not None and seconds is not None:
                windows = self.windows.containing(seconds)
                labels = np.where(np.isnan(seconds), UNLABELLED, windows >= 0).astype(np.int8)
                hits += int((windows >= 0).sum())
                yield Chunk(list(inputs), values, labels, times, windows)
            events += len(values)
        if not events:
            raise DataError(f"{self.path} has a header but no rows")
        if self.windows and not hits and clock.plain_numbers != self.windows.plain_numbers:
            raise DataError(
                f"{self.path}: no time falls in any anomaly window; one file has dates and the "
                "other plain numbers, which must then be seconds since 1970"
            )

    def _time(self, table: Table) -> int | None:
        if self.columns.time:
            return table.column([self.columns.time])
        names = _without(TIME, self.columns.named())
        if self.windows is None:
            return next(iter(table.matching(names)), None)
        index = [] if table.matching(names) else table.matching(_UNNAMED)
        dates = [column for column in index[:1] if not table.holds_numbers(column)]
        return dates[0] if dates else table.column(names, "--time")

    def _truth(self, table: Table) -> int | None:
        if self.windows is not None:
            return None
        if self.columns.truth:
            return table.column([self.columns.truth])
        found = table.find(_without(TRUTH, [self.columns.alarm, self.columns.score]), "--truth")
        if found is None:
            raise table.lacks(
                "label column", "; name it with --truth, or give windows with --labels"
            )
        return found

    def _values(self, table: Table, taken: set[int | None]) -> dict[str, tuple[int, Convert]]:
        if self.columns.values:
            found = [table.column([name]) for name in self.columns.values]
        elif (usual := table.find(VALUE, "--value")) is not None:
            found = [usual]
        else:
            others = set(range(len(table.names))) - taken - set(table.matching(_NO_INPUT))
            found = [
                table.column([name])
                for i, name in enumerate(table.names)
                if i in others and not _NO_INPUT_PART.search(name) and table.holds_numbers(i)
            ]
        if not found and not any(table.read({0: len})):
            raise DataError(f"{self.path} has a header but no rows")
        if not found:
            raise table.lacks("column of values", "; name it with --value")
        return {table.names[column]: (column, table.numbers()) for column in found}

    def _outputs(self, table: Table) -> dict[str, tuple[int, Convert]]:
        alarm = table.column([self.columns.alarm]) if self.columns.alarm else None
        score = table.column([self.columns.score]) if self.columns.score else None
        if alarm is None and score is None:
            alarm, score = table.find(ALARM, "--alarm"), table.find(SCORE, "--score")
        found: dict[str, tuple[int, Convert]] = {}
        if score is not None:
            numbers, largest = table.numbers(), np.finfo(np.float64).max
            found["score"] = score, lambda column: numbers(column).clip(-largest, largest)
        if alarm is not None:
            # Beside a score, an empty alarm is no alarm: a missing value would void the score.
            meanings = np.array([0.0, 1.0, np.nan if score is None else 0.0])
            found["alarm"] = alarm, lambda column: meanings[cells.labels(column)]
        if not found:
            raise table.lacks("alarm or score column", "; name it with --alarm or --score")
        return found


def _without(usual: Sequence[str], taken: Sequence[str | None]) -> list[str]:
    """The usual names, less those that the user gave to another role."""
    return [name for name in usual if name not in {str(other).casefold() for other in taken}]


def _no_total(times: pa.Array) -> pa.Array:
    last = times[-1].as_py() if cells.is_text(times) else None
    if last and last.strip(" :").casefold() in ("total", "totals", "sum", "average", "mean"):
        raise BadCell(len(times) - 1, last, "a row of totals is no event: remove it")
    return times


@dataclass(frozen=True)
class ArrayStream:
    """Values of shape (n, d) and their labels, in memory."""

    name: str
    values: NDArray[np.float64]
    truth: NDArray[np.int8]
    columns: Sequence[str] = ("value",)
    windows: None = None

    def chunks(self) -> Iterator[Chunk]:
        for start in range(0, len(self.truth), _ROWS):
            rows = slice(start, start + _ROWS)
            yield Chunk(self.columns, self.values[rows], self.truth[rows])


@dataclass(frozen=True)
class PairStream:
    """Pairs of features and a valid label or None, as River's data sets give them.

    The columns are the features that hold numbers in the first events. A River model gets each
    event whole, so with `for_river` the one column only marks those that hold a missing value.
    """

    name: str
    pairs: Iterable[tuple[Mapping[Any, Any], bool | None]]
    for_river: bool = False
    windows: None = None

    def chunks(self) -> Iterator[Chunk]:
        pairs, keys = iter(self.pairs), None
        while batch := list(islice(pairs, 4096)):
            records = [x for x, _ in batch]
            truth = np.array([UNLABELLED if y is None else y for _, y in batch], np.int8)
            if self.for_river:
                marks = [[math.nan if any(map(_missing, x.values())) else 0.0] for x in records]
                yield Chunk(["value"], np.array(marks), truth, records=records)
                continue
            keys = keys or _numeric_features(records)
            try:
                values = np.array([[x.get(key) for key in keys] for x in records], np.float64)
            except (TypeError, ValueError) as error:
                raise DataError(f"features must be numbers: {error}") from None
            yield Chunk(list(map(str, keys)), values, truth)


def _numeric_features(records: Sequence[Mapping[Any, Any]]) -> list[Any]:
    numeric = {key: None for x in records for key, v in x.items() if isinstance(v, Number)}
    if not numeric:
        raise DataError(f"no feature is a number; the first event is {records[0]!r:.100}")
    return list(numeric)


def _missing(value: Any) -> bool:
    return value is None or (isinstance(value, (float, np.floating)) and not math.isfinite(value))
