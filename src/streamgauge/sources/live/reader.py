"""Lines of JSON or CSV -> events. A malformed line is set aside, and the rest go on."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamgauge._arrays import UNLABELLED, Bools
from streamgauge._errors import DataError
from streamgauge.sources import cells
from streamgauge.sources.cells import Numbers, Times
from streamgauge.sources.lines import unpacker
from streamgauge.sources.live import csv_fields, json_fields
from streamgauge.sources.live.follow import Block
from streamgauge.sources.live.json_fields import Fields
from streamgauge.sources.live.spellings import each_cell
from streamgauge.sources.tables import table as tables

MAX_NAME = 256  # Bytes in a key or an id, which stay in memory.
NO_ALARM = -1  # In place of an alarm, for an event that has only a score.

_START_WITHIN = 100  # lines

Faults = dict[int, str]  # Line number -> what is wrong there.


class Events(NamedTuple):
    truth: NDArray[np.int8]
    alarms: NDArray[np.int8]
    scores: NDArray[np.float64]
    values: NDArray[np.float64]  # (events, value fields)
    times: NDArray[np.float64]  # Epoch seconds.
    predicts: Bools  # False for a line that only brings a label.
    missing: Bools  # True where the alarm, score or value is there but empty.
    keys: Any  # Arrow text, or None.
    ids: Any

    def where(self, keep: Bools) -> "Events":
        if keep.all():
            return self
        arrays = (array[keep] for array in self[:-2])
        return Events._make([*arrays, *(text and text.filter(keep) for text in self[-2:])])


def only_values(block: Block) -> bool:
    """Whether the first object or header to name an alarm, a score or a value has only a value."""
    usual = {"alarm": tables.ALARM, "score": tables.SCORE, "value": tables.VALUE}
    for line in block.data.decode("utf-8-sig", "replace").split("\n"):
        if line.lstrip().startswith("{"):
            names: list[str] = []
            with suppress(ValueError, RecursionError):
                names = list(json.loads(line))
            line = ",".join(names)
        if roles := csv_fields.roles_in(line, usual):
            return roles == {"value"}
    return False


class Reader:
    """Reads `fields`, whose roles are truth, alarm, score, value..., key, id and time.

    The first line that is a JSON object or a CSV header decides the format.
    """

    def __init__(self, fields: Fields, name: str, warn: Callable[[str], None]) -> None:
        self._fields, self._name, self._warn = fields, name, warn
        self._values = [role for role in fields if role.startswith("value")]
        self._outputs = self._values or [role for role in ("alarm", "score") if role in fields]
        self._json = False
        self._header: csv_fields.Header | None = None
        self._above: list[int] = []  # Lines before the format was known.
        self._numbers = {role: Numbers() for role in ("score", *self._values)}
        self._times = Times()
        # Events can do without these, so a wrong name would go unnoticed.
        self._doubted = [role for role in ("alarm", "score") if len(fields.get(role, ())) == 1]
        self._doubted = [] if "id" in fields else ["truth", *self._doubted]

    def read(self, block: Block) -> tuple[Events, Faults]:
        if block.first == 1 and not (self._json or self._header) and unpacker(block.data):
            raise DataError(f"{self._name} is compressed; unpack it into a pipe, as with zcat")
        faults: Faults = {}
        if not self._json:
            lines, columns, block = self._read_csv(block, faults)
        if self._json:
            lines, columns, more = json_fields.read_fields(block, self._fields)
            faults |= more
        wrong: dict[int, str] = {}
        text = dict(zip(self._fields, columns, strict=True))
        events = self._convert(text, wrong)
        good = np.ones(len(lines), np.bool_)
        good[list(wrong)] = False
        if good.any():
            self._check_names(text)
        return events.where(good), faults | {int(lines[row]): why for row, why in wrong.items()}

    def check_started(self) -> None:
        """Refuse input that had lines, but none to tell its format by."""
        if self._above:
            raise DataError(f"{self._name}: found {self._wanted()}")

    def _check_names(self, text: dict[str, Any]) -> None:
        for role in self._doubted:
            if text[role].null_count == len(text[role]):
                self._warn(f"{self._name}: no {self._called(role)} so far; see --{role}")
        self._doubted = []

    def _called(self, role: str) -> str:
        names = self._fields[role]
        return f'"{role if role in names and role != "truth" else names[0]}"'

    def _wanted(self) -> str:
        names = " and ".join(self._called(role) for role in ("truth", self._outputs[0]))
        options = f"--truth and --{self._outputs[0]}"
        return f"no JSON object and no UTF-8 CSV header with {names} (or those given by {options})"

    def _read_csv(self, block: Block, faults: Faults) -> tuple[Any, list[Any], Block]:
        """Line numbers and columns; or, if the stream proves to be JSON, what is left of it."""
        numbers, rows = [], []
        lines = block.data.decode(errors="surrogateescape").split("\n")
        for number, line in enumerate(lines, block.first):
            header = self._header
            if not line.strip(csv_fields.BLANK):
                continue
            if not header and "\r" in line.strip():
                raise DataError(f"{self._name}: lines end with CR alone; end them with LF or CRLF")
            if not header and line.lstrip(" \t\ufeff").startswith("{"):
                faults |= dict.fromkeys(self._above, "not a JSON object")
                self._start_json()
                done = number - block.first
                return [], [], Block(block.data.split(b"\n", done)[-1], number, block.lines - done)
            suspect = not header or number == 1 or header.sign in line.lower()
            if suspect and self._take_header(line, number):
                continue
            if not header:
                self._skip_title(number)
                continue
            try:
                rows.append(header.cells(line))
                numbers.append(number)
            except ValueError as error:
                faults[number] = str(error)
        return numbers, csv_fields.columns(rows, len(self._fields)), block

    def _start_json(self) -> None:
        self._json, self._above = True, []
        for numbers in self._numbers.values():
            numbers.mark = "."

    def _skip_title(self, number: int) -> None:
        if not self._above:
            self._warn(f"{self._name}, line {number}: skipped, with {self._wanted()} so far")
        self._above.append(number)
        if len(self._above) >= _START_WITHIN:
            self.check_started()

    def _take_header(self, line: str, number: int) -> bool:
        found = csv_fields.roles_in(line, self._fields)
        either = {"alarm", "score"} if found & {"alarm", "score"} else set()
        lacking = [role for role in self._fields if role not in found | either]
        if len(found) < 2 or (lacking and self._header and number > 1):
            return False
        try:
            if lacking:
                role = lacking[0].split()[0]
                raise ValueError(f"no column {self._called(lacking[0])}; name it with --{role}")
            self._set_header(line)
        except ValueError as error:
            raise DataError(f"{self._name}, line {number}: {error}") from None
        return True

    def _set_header(self, line: str) -> None:
        self._header, self._above = csv_fields.Header(line, self._fields), []
        usual = "," if self._header.separator == ";" else None
        self._numbers = {role: Numbers(usual, old.mark) for role, old in self._numbers.items()}

    def _convert(self, text: dict[str, Any], wrong: dict[int, str]) -> Events:
        size = len(text["truth"])

        def read(role: str, convert: Callable[[Any], Any], empty: Any) -> Any:
            out = np.full(size, empty)
            if role in text and text[role].null_count < size:
                for row, why in each_cell(convert, text[role], out).items():
                    wrong.setdefault(row, f"{self._called(role)} {why}")
            return out

        def refuse(rows: Any, why: str) -> None:
            for row in np.flatnonzero(rows).tolist():
                wrong.setdefault(row, why)

        truth, alarms = (read(r, cells.labels, np.int8(UNLABELLED)) for r in ("truth", "alarm"))
        scores, *columns = (read(role, numbers, np.nan) for role, numbers in self._numbers.items())
        values = np.column_stack(columns) if columns else np.empty((size, 0))
        times = read("time", self._times, np.nan)
        present = {role: np.asarray(text[role].is_valid()) for role in self._outputs}
        has_alarm = present.get("alarm", np.zeros(size, np.bool_))
        if columns:
            missing = np.asarray(~np.isfinite(values).all(axis=1))
            filled = ~np.isnan(values).all(axis=1)
        else:
            missing = np.where(has_alarm, alarms == UNLABELLED, np.isnan(scores))
            filled = (alarms != UNLABELLED) | ~np.isnan(scores)
        predicts = filled | (truth == UNLABELLED) if "id" in text else np.ones(size, np.bool_)
        first = self._outputs[0]
        absent = ~np.logical_or.reduce(list(present.values()))
        refuse(predicts & absent, f"no {self._called(first)}; name the field with --{first}")
        if "time" in text:
            refuse(predicts & ~np.isfinite(times), f"no time in {self._called('time')}; see --time")
        for role, needed in (("key", predicts), ("id", True)):
            if role in text:
                lengths = pc.binary_length(text[role]).fill_null(0).to_numpy()
                refuse(needed & (lengths == 0), f"no {self._called(role)}")
                refuse(lengths > MAX_NAME, f"the {role} is longer than {MAX_NAME} bytes")
        alarms = np.where(has_alarm, alarms == 1, np.int8(NO_ALARM))
        keys, ids = text.get("key"), text.get("id")
        return Events(truth, alarms, scores, values, times, predicts, missing, keys, ids)

    def dump(self) -> dict[str, Any]:
        return {
            "json": self._json,
            "header": self._header and self._header.line,
            "above": self._above,
            "marks": {role: numbers.mark for role, numbers in self._numbers.items()},
            "day_first": self._times.parser.day_first,
        }

    def restore(self, state: dict[str, Any]) -> None:
        if state["header"]:
            self._set_header(state["header"])
        if state["json"]:
            self._start_json()
        self._above, self._times = state["above"], Times(state["day_first"])
        for role, mark in state["marks"].items():
            self._numbers[role].mark = mark
