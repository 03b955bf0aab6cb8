"""What the user named as the input -> its lines."""

import os
from collections.abc import Callable
from pathlib import Path

from streamgauge._errors import UsageError, require
from streamgauge.sources.live.follow import Lines, Pipe, Position
from streamgauge.sources.live.kafka.address import KafkaAddress
from streamgauge.sources.live.prometheus import Query
from streamgauge.sources.live.prometheus.pages import PrometheusLines
from streamgauge.sources.live.prometheus.server import base_url
from streamgauge.sources.live.rotation.followed import Followed
from streamgauge.sources.live.settings import SourceSettings


def is_kafka(source: str | None) -> bool:
    return (source or "").lower().startswith("kafka://")


def is_prometheus(source: str | None) -> bool:
    return (source or "").lower().startswith(("http://", "https://"))


def open_lines(
    source: str | None,
    position: Position | None,
    *,
    follow: bool,
    warn: Callable[[str], None],
    settings: Path | None = None,
    query: Query | None = None,
) -> Lines:
    """The lines of `source` from `position` on. None and "-" are standard input."""
    source, query, given = source or "-", query or Query(), SourceSettings(settings)
    if is_prometheus(source):
        return PrometheusLines(source, query, position, follow=follow, warn=warn, settings=given)
    if query != Query():
        raise UsageError(
            "--query, --start, --end and --step need a Prometheus server as the input, "
            "such as http://localhost:9090"
        )
    if is_kafka(source):
        address = KafkaAddress.parse(source)
        require("confluent_kafka", "kafka", "Reading from Kafka")
        from streamgauge.sources.live.kafka.consumer import KafkaLines

        return KafkaLines(address, position, follow=follow, warn=warn, settings=given)
    given.refuse_all_but(["olddir"], "a file")
    if source == "-":
        return Pipe(os.dup(0))
    path = Path(source)
    if path.is_dir():
        raise UsageError(f"{path} is a folder; give a file")
    if _is_pipe(path):
        return Pipe(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
    folders = [path.parent / given["olddir"]] if given else []
    return Followed(path, position, follow=follow, warn=warn, folders=folders)


def identity(source: str | None, query: Query | None = None) -> str | None:
    """What a checkpoint stores to know its input again. One pipe is as good as another."""
    source, query = source or "-", query or Query()
    if is_prometheus(source):
        return f"{base_url(source)} {' '.join(query.expressions)} every {query.step_ms / 1000:g}s"
    if is_kafka(source):
        return KafkaAddress.parse(source).identity
    if source == "-" or _is_pipe(path := Path(source)):
        return None
    return str(path.parent.resolve() / path.name)  # The name may be a link that is moved on.


def _is_pipe(path: Path) -> bool:
    return path.exists() and not path.is_file()
