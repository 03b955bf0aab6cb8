"""What every source that ends gives: batches, and an account of how it was read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from streamgauge.sources.batch import Batch
from streamgauge.sources.roles import Columns
from streamgauge.sources.survey import Arrangement

BATCH_ROWS = 1 << 16


@dataclass(frozen=True)
class Layout:
    """How a source is read."""

    inputs: Sequence[str]  # The columns of values, or of an outside tool's verdicts.
    columns: Columns = field(default_factory=Columns)  # With all that was left open filled in.
    unread: Sequence[str] = ()
    keys_found: bool = False  # Whether the keys were found, and not named.
    arrangement: Arrangement = field(default_factory=Arrangement)


class Source(Protocol):
    """The events of one stream or, if they have keys, of several."""

    @property
    def name(self) -> str: ...
    @property
    def layout(self) -> Layout: ...
    def batches(self) -> Iterator[Batch]: ...
