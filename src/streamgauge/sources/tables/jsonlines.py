"""JSON Lines, through Arrow where a block's types are steady and line by line where not."""

import io
import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.json

from streamgauge._errors import DataError
from streamgauge.sources.files import MAX_LINE, open_bytes

_TYPES = {bool: pa.bool_(), int: pa.float64(), float: pa.float64()}


class JsonLines:
    """One object a line. The columns are the keys that occur in the first megabyte."""

    decimal_mark = None

    def __init__(self, path: Path) -> None:
        self._path = path
        self._sample: dict[str, list[Any]] = {}
        for event in self._parse(*next(self._blocks(), (1, b""))):
            for key, value in event.items():
                self._sample.setdefault(key, []).append(value)
        if not self._sample:
            raise DataError(f"{path} is empty")
        self.names = list(self._sample)

    def sample(self, column: int) -> pa.Array:
        return _as_text(self._sample[self.names[column]][:200])

    def batches(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        keys = [self.names[column] for column in columns]
        firsts = (next((v for v in self._sample[key] if v is not None), 0) for key in keys)
        schema = pa.schema(
            zip(keys, (_TYPES.get(type(v), pa.string()) for v in firsts), strict=True)
        )
        options = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore")
        whole = pyarrow.json.ReadOptions(use_threads=False, block_size=4 * MAX_LINE)
        for line, block in self._blocks():
            try:
                table = pyarrow.json.read_json(pa.BufferReader(block), whole, options)
            except pa.ArrowInvalid:
                events = list(self._parse(line, block))
                yield [_as_text(event.get(key) for event in events) for key in keys]
            else:
                yield [column.combine_chunks() for column in table.columns]

    def where(self, row: int) -> str:
        lines = (line for first, block in self._blocks() for line, _ in _filled(first, block))
        return f"line {next(islice(lines, row, None), '?')}"

    def explain(self) -> None:
        """Errors in JSON name their line when they are met."""

    def _blocks(self) -> Iterator[tuple[int, bytes]]:
        """Whole lines, a megabyte or so at a time, with the number of the first."""
        line = 1
        with io.BufferedReader(open_bytes(self._path)) as stream:
            while block := stream.read(MAX_LINE):
                block += (rest := stream.readline(MAX_LINE))
                after = line + block.count(b"\n")
                if len(rest) == MAX_LINE:
                    raise DataError(f"{self._path}, line {after}: longer than {MAX_LINE:,} bytes")
                yield line, block
                line = after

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


def _filled(first: int, block: bytes) -> Iterator[tuple[int, str]]:
    lines = block.decode("utf-8-sig", "replace").split("\n")
    return ((line, text) for line, text in enumerate(lines, first) if text.strip())


def _as_text(values: Iterable[Any]) -> pa.Array:
    return pa.array([None if value is None else str(value) for value in values], pa.string())
