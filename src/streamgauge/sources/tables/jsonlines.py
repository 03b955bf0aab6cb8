"""JSON Lines, through Arrow where a block's types are steady and line by line where not."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from streamgauge._errors import DataError
from streamgauge.sources import lines
from streamgauge.sources.files import MAX_LINE

KeyPath = tuple[str, ...]  # The keys that lead to a field, from the top of its object.

_SAMPLED = 200  # Values of each field.
_DEEPEST = 8  # Objects within one another that still give columns.


def leaves(event: Mapping[str, Any], above: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Each field, however nested. Its column's name is its path with dots, as in `tags.host`."""
    for key, value in event.items():
        if isinstance(value, dict) and len(above) < _DEEPEST:
            yield from leaves(value, (*above, key))
        else:
            yield (*above, key), value


def as_text(values: Iterable[Any]) -> pa.Array:
    texts = (v if v is None or isinstance(v, str) else json.dumps(v) for v in values)
    return pa.array(
        [text and text.encode(errors="backslashreplace") for text in texts], pa.string()
    )


class JsonLines:
    """One object a line. The columns are the fields in the first megabyte, and any `expected`."""

    decimal_mark = None

    def __init__(self, path: Path, expected: Collection[str]) -> None:
        self._path = path
        self._sample: dict[KeyPath, list[Any]] = {}
        unseen = {name.rpartition(".")[2] for name in expected} | set(expected)
        for line, block in self._blocks():
            if found := (_mentioned(unseen, block) if self._sample else unseen):
                first = not self._sample
                self._take_sample(line, block)
                unseen -= {key.casefold() for key, *_ in self._sample} if first else found
        if not self._sample:
            raise DataError(f"{path} is empty")
        self._paths = list(self._sample)
        self.names = [".".join(path) for path in self._paths]

    def sample(self, column: int) -> pa.Array:
        return as_text(self._sample[self._paths[column]])

    def batches(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        paths = [self._paths[column] for column in columns]
        exact = {path: _type_of(self._sample[path]) for path in paths}
        wide = {path: pa.float64() if kind == pa.int64() else kind for path, kind in exact.items()}
        for line, block in self._blocks():
            if not (found := _through_arrow(block, exact) or _through_arrow(block, wide)):
                events = [dict(leaves(event)) for event in self._parse(line, block)]
                found = {path: as_text(event.get(path) for event in events) for path in paths}
            yield [found[path] for path in paths]

    def where(self, row: int) -> str:
        numbers = (line for first, block in self._blocks() for line, _ in _filled(first, block))
        return f"line {next(islice(numbers, row, None), '?')}"

    def explain(self) -> None:
        """Errors in JSON name their line when they are met."""

    def _take_sample(self, line: int, block: bytes) -> None:
        for event in self._parse(line, block):
            for path, value in leaves(event):
                values = self._sample.setdefault(path, [])
                if value is not None and len(values) < _SAMPLED:
                    values.append(value)

    def _blocks(self) -> Iterator[tuple[int, bytes]]:
        """Whole lines, a megabyte or so at a time, with the number of the first."""
        line = 1
        try:
            for block in lines.blocks(self._path):
                yield line, block
                line += block.count(b"\n")
        except lines.LongLine:
            raise DataError(f"{self._path}, line {line}: longer than {MAX_LINE:,} bytes") from None

    def _parse(self, first: int, block: bytes) -> Iterator[dict[str, Any]]:
        for line, text in _filled(first, block):
            try:
                event = json.loads(text)
            except (ValueError, RecursionError) as error:
                problem = getattr(error, "msg", "too deeply nested or too long")
                raise DataError(f"{self._path}, line {line}: not valid JSON ({problem})") from None
            if not isinstance(event, dict):
                raise DataError(f"{self._path}, line {line}: each line must hold one JSON object")
            yield event


def _mentioned(keys: Collection[str], block: bytes) -> set[str]:
    """Which of `keys` occur in `block`. Arrow's search says quickly that none does."""
    pattern = f'"({"|".join(map(re.escape, keys))})"\\s*:'
    text = pa.array([block], pa.binary())
    if not (keys and pc.match_substring_regex(text, pattern, ignore_case=True).true_count):
        return set()
    found = re.findall(pattern, block.decode(errors="replace"), re.IGNORECASE)
    return set(map(str.casefold, found))


def _type_of(sample: Sequence[Any]) -> pa.DataType:
    kinds = set(map(type, sample))
    if kinds <= {int, float}:
        return pa.int64() if kinds == {int} else pa.float64()
    return pa.bool_() if kinds == {bool} else pa.string()


def _through_arrow(block: bytes, types: Mapping[KeyPath, pa.DataType]) -> dict[KeyPath, pa.Array]:
    """A column for each path, or none at all if the block does not fit the types."""
    if b"\nnull" in block or block.lstrip().startswith(b"null"):
        return {}  # Arrow takes a bare null for a row, or crashes on it.
    options = pyarrow.json.ParseOptions(
        pa.schema(_nested(types)), unexpected_field_behavior="ignore"
    )
    whole = pyarrow.json.ReadOptions(use_threads=False, block_size=4 * MAX_LINE)
    with suppress(pa.ArrowInvalid):
        table = pyarrow.json.read_json(pa.BufferReader(block), whole, options)
        columns = {path: table[path[0]].combine_chunks() for path in types}
        return {p: pc.struct_field(c, p[1:]) if p[1:] else c for p, c in columns.items()}
    return {}


def _nested(types: Mapping[KeyPath, pa.DataType]) -> list[tuple[str, pa.DataType]]:
    fields = []
    for key in dict.fromkeys(path[0] for path in types):
        within = {path[1:]: kind for path, kind in types.items() if path[0] == key}
        fields.append((key, within[()] if () in within else pa.struct(_nested(within))))
    return fields


def _filled(first: int, block: bytes) -> Iterator[tuple[int, str]]:
    texts = block.decode("utf-8-sig", "replace").split("\n")
    return ((line, text) for line, text in enumerate(texts, first) if text.strip())
