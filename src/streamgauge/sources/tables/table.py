"""Any table file -> columns found by name, read in batches, with errors that say where."""

import csv
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamgauge._errors import DataError
from streamgauge.sources.cells import BadCell, Numbers, filled, holds_numbers
from streamgauge.sources.files import kind
from streamgauge.sources.tables.columnar import Columnar
from streamgauge.sources.tables.delimited import Delimited
from streamgauge.sources.tables.jsonlines import JsonLines

TRUTH = ("label", "labels", "is_anomaly", "anomaly", "y_true", "truth", "is_outlier", "outlier")
ALARM = ("alarm", "alert", "y_pred", "prediction", "predicted", "pred")
SCORE = ("anomaly_score", "score", "y_score")
VALUE = ("value", "values")
TIME = ("timestamp", "timestamps", "datetime", "time", "date", "ts", "t")

MAX_COLUMNS = 20_000

Convert = Callable[[pa.Array], Any]


class Table:
    """A CSV, JSON Lines, Parquet or Arrow file, compressed or not.

    In a text file, the `expected` column names tell the header from any title above it.

    >>> _ = Path("a.csv").write_text("Sensor 7\\n\\nValue;Label\\n1,5;0\\n2;1\\n")
    >>> table = Table(Path("a.csv"), VALUE)
    >>> list(table.read({table.column(VALUE): table.numbers()}))
    [{0: array([1.5, 2. ])}]
    """

    def __init__(self, path: Path, expected: Collection[str] = ()) -> None:
        self.path = path
        if not path.is_file():
            raise DataError(
                f"{path} is not a regular file" if path.exists() else f"{path} not found"
            )
        self._format: Delimited | JsonLines | Columnar
        with self._naming_the_file():
            if kind(path) in (".parquet", ".arrow", ".feather"):
                self._format = Columnar(path)
            elif kind(path) in (".jsonl", ".ndjson", ".json"):
                self._format = JsonLines(path)
            else:
                self._format = Delimited(path, {name.casefold() for name in expected})
        self.names = self._format.names
        if len(self.names) > MAX_COLUMNS:
            raise DataError(f"{path} has {len(self.names):,} columns; the most is {MAX_COLUMNS:,}")
        self._places: dict[str, list[int]] = {}
        for i, name in enumerate(self.names):
            self._places.setdefault(name.strip().casefold(), []).append(i)

    def matching(self, names: Collection[str]) -> list[int]:
        """The columns that have one of `names`, whatever their case."""
        return sorted({i for name in names for i in self._places.get(name.strip().casefold(), ())})

    def find(self, names: Collection[str], option: str = "") -> int | None:
        """The column that has one of `names`, if there is one. `option` lets the user choose."""
        found = self.matching(names)
        if len(found) > 1 and len(names) == 1:
            found = [i for i in found if self.names[i] in names] or found
        if len(found) > 1:
            rivals = " and ".join(f'"{self.names[i]}"' for i in found)
            advice = f"choose one with {option}" if option and len(names) > 1 else "rename one"
            raise DataError(f"{self.path}: columns {rivals} could each be meant; {advice}")
        return found[0] if found else None

    def column(self, names: Collection[str], option: str = "") -> int:
        """As `find`, for a column that must be there."""
        found = self.find(names, option)
        if found is None:
            advice = f"; name it with {option}" if option and len(names) > 1 else ""
            raise self.lacks(f'column "{next(iter(names))}"', advice)
        return found

    def lacks(self, what: str, advice: str = "") -> DataError:
        there = ", ".join(f'"{name[:40]}"' for name in self.names[:20])
        return DataError(f"{self.path} has no {what}, only {there}{advice}")

    def holds_numbers(self, column: int) -> bool:
        """Judged by its first cells that are not empty, however far down they are."""
        with self._naming_the_file(self._format.explain):
            later = (cells for (cells,) in self._format.batches([column]))
            samples = map(filled, chain([self._format.sample(column)], later))
            return next((holds_numbers(cells[:200]) for cells in samples if len(cells)), False)

    def numbers(self) -> Numbers:
        """A reader for one column of numbers, spelt as they would be in this file."""
        return Numbers(self._format.decimal_mark)

    def read(self, columns: Mapping[int, Convert]) -> Iterator[dict[int, Any]]:
        """Batches of the given columns, each passed through its function, in file order."""
        row = 0
        with self._naming_the_file(self._format.explain):
            for batch in self._format.batches(list(columns)):
                if not len(batch[0]):
                    continue
                converted = {}
                for (column, convert), cells in zip(columns.items(), batch, strict=True):
                    try:
                        converted[column] = convert(cells)
                    except BadCell as error:
                        where = self._format.where(row + error.position)
                        message = f'{self.path}, {where}: column "{self.names[column]}" {error}'
                        raise DataError(message) from None
                    except pa.ArrowNotImplementedError:
                        raise DataError(
                            f'{self.path}: column "{self.names[column]}" holds {cells.type}, '
                            "where one plain value a row is needed"
                        ) from None
                yield converted
                row += len(batch[0])

    @contextmanager
    def _naming_the_file(self, explain: Callable[[], None] = lambda: None) -> Iterator[None]:
        try:
            try:
                yield
            except pa.ArrowInvalid:
                explain()
                raise
        except (pa.ArrowException, OSError, csv.Error, UnicodeError) as error:
            raise DataError(f"{self.path} cannot be read: {error}") from None
