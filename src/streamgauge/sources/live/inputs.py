"""What the user named as the input -> its lines."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from streamgauge._errors import UsageError
from streamgauge.sources.live.follow import Lines, Pipe
from streamgauge.sources.live.rotation.followed import Followed


def open_lines(
    source: str | None,
    position: dict[str, Any] | None,
    *,
    follow: bool,
    warn: Callable[[str], None],
    settings: Path | None = None,
) -> Lines:
    """The lines of `source` from `position` on. None and "-" are standard input."""
    if settings:
        raise UsageError("--source-settings is for Kafka and Prometheus, not for a file or a pipe")
    if source is None or source == "-":
        return Pipe(os.dup(0))
    path = Path(source)
    if path.is_dir():
        raise UsageError(f"{path} is a folder; give a file")
    if _is_pipe(path):
        return Pipe(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
    return Followed(path, position, follow=follow, warn=warn)


def identity(source: str | None) -> str | None:
    """What a checkpoint stores to know its input again. One pipe is as good as another."""
    if source is None or source == "-" or _is_pipe(path := Path(source)):
        return None
    return str(path.parent.resolve() / path.name)  # The name may be a link that is moved on.


def _is_pipe(path: Path) -> bool:
    return path.exists() and not path.is_file()
