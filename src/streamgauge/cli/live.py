"""What the live commands share: their options, their outlets and their signals."""

import json
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from streamgauge._errors import UsageError
from streamgauge.cli.background import Background
from streamgauge.cli.output import warn

if TYPE_CHECKING:
    from streamgauge.engine.core import Engine
    from streamgauge.engine.sinks.alerts import Alert
    from streamgauge.experiments.live.settings import WatchSettings
    from streamgauge.experiments.live.snapshot import Snapshot
    from streamgauge.sources.live.named import LiveInput
    from streamgauge.sources.live.reader import LineReader

Interval = Annotated[float, Option(metavar="SECONDS", min=0, help="Time between snapshots.")]
Worst = Annotated[int, Option(metavar="N", min=0, help="Keys to show.")]
Prometheus = Annotated[
    int | None, Option(metavar="PORT", min=0, max=65_535, help="Serve metrics here.")
]
PrometheusHost = Annotated[str, Option(metavar="HOST", help="Listen on this.")]
PrometheusKeys = Annotated[int, Option(metavar="N", min=0, help="Keys to export, worst first.")]
CheckpointFile = Annotated[
    Path | None,
    Option("--checkpoint", metavar="FILE", help="Keep the state here, and resume from it."),
]
CheckpointEvery = Annotated[
    float, Option(metavar="SECONDS", min=0, help="Time between checkpoints.")
]

# What may wait for a reader that has fallen behind.
_SNAPSHOTS, _WARNINGS, _ALERTS = 100, 1000, 200_000


@dataclass(frozen=True)
class Outlets:
    """Each under the name of its option."""

    json: bool = False
    interval: float = 1.0
    worst: int = 10
    alerts: str | None = None
    prometheus: int | None = None
    prometheus_host: str = "127.0.0.1"
    prometheus_keys: int = 100
    checkpoint: Path | None = None
    checkpoint_every: float = 5.0


def stop_on_signal() -> Callable[[], bool]:
    """The first signal asks for a clean stop. A second one is left to end the process."""
    signals, caught = (signal.SIGINT, signal.SIGTERM), []

    def catch(number: int, _: Any) -> None:
        caught.append(number)
        for each in signals:
            signal.signal(each, signal.SIG_DFL)

    for each in signals:
        signal.signal(each, catch)
    return lambda: bool(caught)


def serve(
    input: "LiveInput",
    settings: "WatchSettings",
    outlets: Outlets,
    stopped: Callable[[], bool],
    reader: "LineReader | None" = None,
) -> None:
    """Watch `input` to its end, or until `stopped()`."""
    from streamgauge.engine.sinks.alerts import as_line
    from streamgauge.experiments.live.watch import OutputClosed, Watch, WatchOutput

    files = input.file, settings.labels, outlets.checkpoint, outlets.alerts and Path(outlets.alerts)
    if len(paths := [file.resolve() for file in files if file]) > len(set(paths)):
        raise UsageError("the input, --labels, --alerts and --checkpoint need a file each")
    piped = outlets.alerts == "-"
    with ExitStack() as stack:
        publish = None if outlets.prometheus is None else _exporter(stack, outlets)
        write: Callable[[Any], None] = partial(print, end="", file=sys.stdout, flush=True)
        if on_screen := sys.stdout.isatty() and not (outlets.json or piped):
            write = stack.enter_context(_view(input.name, settings))
        else:
            stack.enter_context(redirect_stdout(sys.stderr))  # A user's detector may print.
        out = Background(write, _ALERTS if piped else 1 if on_screen else _SNAPSHOTS)
        messages = Background(warn, _WARNINGS)

        def show(snapshot: "Snapshot", engine: "Engine") -> None:
            if publish:
                publish(_fewer(snapshot, outlets.prometheus_keys), engine)
            if not piped:  # One write a line, so that a kill cuts none.
                shown = _fewer(snapshot, outlets.worst)
                out.put(shown if on_screen else json.dumps(shown) + "\n")
            if out.failure:
                raise OutputClosed(out.failure.errno, out.failure.strerror)

        def pipe(alerts: "Sequence[Alert]") -> None:
            dropped = out.dropped
            for alert in alerts:
                out.put(as_line(alert))
            if out.dropped and not dropped:
                messages.put("nobody reads the alerts, so the oldest are being dropped")

        output = WatchOutput(
            show,
            messages.put,
            max(outlets.worst, outlets.prometheus_keys if publish else 0),
            outlets.interval,
            pipe if piped else Path(outlets.alerts) if outlets.alerts else None,
            outlets.checkpoint,
            outlets.checkpoint_every,
        )
        try:
            Watch(input, settings, output, reader).run(lambda: stopped() or bool(out.failure))
        finally:
            written = [background.close(stopped) for background in (messages, out)]
        if not all(written):  # Python would wait at its exit for the stream that is stuck.
            os._exit(0)
        if out.failure:
            raise out.failure


def _fewer(snapshot: "Snapshot", keys: int) -> "Snapshot":
    def cut(figures: Any) -> Any:
        return figures | {"worst": figures["worst"][:keys]} if "worst" in figures else figures

    lanes = {"detectors": list(map(cut, snapshot["detectors"]))} if "detectors" in snapshot else {}
    shown: Snapshot = cut(snapshot) | lanes
    return shown


def _exporter(stack: ExitStack, outlets: Outlets) -> Callable[["Snapshot", "Engine"], None]:
    from streamgauge.experiments.live.snapshot import key_counts
    from streamgauge.report.prometheus import serving

    host = outlets.prometheus_host
    port, publish = stack.enter_context(serving(host, outlets.prometheus or 0))
    print(f"Serving Prometheus metrics on {host}, port {port}", file=sys.stderr)
    return lambda snapshot, engine: publish(snapshot, key_counts(engine))


@contextmanager
def _view(name: str, settings: "WatchSettings") -> Iterator[Callable[["Snapshot"], None]]:
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    from streamgauge.report import live, terminal

    with Live("Starting", auto_refresh=False, redirect_stderr=sys.stderr.isatty()) as screen:

        def show(snapshot: "Snapshot") -> None:
            tables, notes = live.tables(snapshot, name, settings), live.notes(snapshot, settings)
            with (draft := Console()).capture() as drawn:
                terminal.show(tables, list(notes), draft)
            screen.update(Text.from_ansi(drawn.get().rstrip()), refresh=True)

        yield show
