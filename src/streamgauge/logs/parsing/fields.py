"""What a layout finds in a block of lines."""

from typing import NamedTuple

from streamgauge._arrays import Ints
from streamgauge.logs.parsing.spans import Spans


class Fields(NamedTuple):
    """The parts that matter of the lines that start an entry. A part that is lacking is None."""

    rows: Ints  # Which lines those are.
    content: Spans
    time: Spans | None
    label: Spans | None
    key: Spans | None
    status: Spans | None
    lines: Spans  # All of them, as a person would read them: of a JSON object, its message.
    exceptions: dict[int, str]  # Those named within the line, by the entry's place in `rows`.
    loose: Ints | None = None  # The rows that fit the layout only as far as their time.
