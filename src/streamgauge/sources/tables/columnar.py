"""Parquet and Arrow files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from streamgauge._errors import DataError
from streamgauge.sources.files import compression, kind, open_bytes

_ROWS = 1 << 16


class Columnar:
    """A typed table, read a batch at a time."""

    decimal_mark = None

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._open() as file:
            self._schema = self._reader(file).schema
        self.names: list[str] = self._schema.names

    def sample(self, column: int) -> pa.Array:
        return next(self.batches([column]), [pa.array([], self._schema.types[column])])[0][:200]

    def batches(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        names = [self.names[column] for column in columns]
        if twins := [name for name in names if self.names.count(name) > 1]:
            raise DataError(f'{self._path} has several columns "{twins[0]}"; rename one')
        with self._open() as file:
            for batch in self._reader(file, names):
                for start in range(0, len(batch), _ROWS):
                    yield [_decoded(batch[name].slice(start, _ROWS)) for name in names]

    def where(self, row: int) -> str:
        return f"row {row + 1}"

    def explain(self) -> None:
        """Arrow's own message is all there is to say about a damaged file."""

    def _open(self) -> pa.NativeFile:
        # Both formats are read from their end, which a compressed stream does not allow.
        with open_bytes(self._path) as stream:
            packed = compression(self._path)
            return pa.BufferReader(stream.read_buffer()) if packed else pa.OSFile(str(self._path))

    def _reader(self, file: pa.NativeFile, names: list[str] | None = None) -> pa.RecordBatchReader:
        if kind(self._path) == ".parquet":
            parquet = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            schema = parquet.schema_arrow
            schema = pa.schema(schema.field(name) for name in names) if names else schema
            batches = parquet.iter_batches(_ROWS, columns=names, use_threads=False)
            return pa.RecordBatchReader.from_batches(schema, batches)
        if file.read_at(6, 0) != b"ARROW1":
            file.seek(0)
            return pa.ipc.open_stream(file)
        ipc = pa.ipc.open_file(file)
        batches = map(ipc.get_batch, range(ipc.num_record_batches))
        return pa.RecordBatchReader.from_batches(ipc.schema, batches)


def _decoded(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return _decoded(column.dictionary).take(column.indices)
    # Polars writes its text as views, which few of Arrow's functions take.
    return column.cast(pa.large_string()) if column.type == pa.string_view() else column
