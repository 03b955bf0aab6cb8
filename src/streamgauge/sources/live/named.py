"""A live input as the user named it."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.json

from streamgauge._errors import DataError
from streamgauge._secrets import without_secrets
from streamgauge.sources.live.follow import MAX_LINE, Lines, Position
from streamgauge.sources.live.inputs import identity, is_prometheus, open_lines
from streamgauge.sources.live.prometheus import Query


@dataclass(frozen=True)
class LiveInput:
    """A path or a URL. A `source` of None is standard input."""

    source: str | None = None
    follow: bool = True
    settings: Path | None = None
    query: Query = field(default_factory=Query)

    @property
    def name(self) -> str:
        return without_secrets(self.source or "standard input")

    @property
    def identity(self) -> str | None:
        return identity(self.source, self.query)

    @property
    def file(self) -> Path | None:
        return Path(self.source) if self.source and Path(self.source).is_file() else None

    @property
    def keys(self) -> tuple[str, ...]:
        """The key columns that this kind of input always has."""
        return ("series",) if is_prometheus(self.source) else ()

    def open(self, position: Position | None, warn: Callable[[str], None]) -> Lines:
        return open_lines(
            self.source,
            position,
            follow=self.follow,
            warn=warn,
            settings=self.settings,
            query=self.query,
        )

    def table(self, warn: Callable[[str], None]) -> pa.Table:
        """All the rows of a Prometheus query."""
        numbers = pa.schema({"time": pa.float64(), "value": pa.float64()})
        options, tables = pyarrow.json.ParseOptions(explicit_schema=numbers), []
        with closing(self.open(None, warn)) as lines:
            while not lines.ended:
                if (block := lines.read(4 * MAX_LINE, 1.0)).lines:
                    tables.append(
                        pyarrow.json.read_json(pa.BufferReader(block.data), None, options)
                    )
        if not tables:
            raise DataError(f"{self.name} has no points for that query and those times")
        return pa.concat_tables(tables, promote_options="default")
