"""`watch`."""

import json
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from streamgauge._errors import UsageError
from streamgauge.cli.output import Seed
from streamgauge.report.table import printable

Show = Callable[[dict[str, Any]], None]


def _field(help: str) -> Any:
    return Option(metavar="FIELD", help=help)


def _count(help: str, low: int = 1, high: int | None = None) -> Any:
    return Option(metavar="N", min=low, max=high, help=help)


def _seconds(help: str) -> Any:
    return Option(metavar="SECONDS", min=0, help=help)


def watch(
    file: Annotated[
        Path | None,
        Argument(help="JSON Lines or CSV to follow.  [default: standard input]"),
    ] = None,
    truth: Annotated[str | None, _field("The label.")] = None,
    alarm: Annotated[str | None, _field("The alarm.")] = None,
    score: Annotated[str | None, _field("The score.")] = None,
    threshold: Annotated[float | None, Option(help="An alarm is a score of at least this.")] = None,
    detector: Annotated[
        str | None,
        Option(
            "--detector",
            "-d",
            metavar="NAME[:KEY=VALUE,...]",
            help="Run this on each key.  [default, for bare values: novelty; for several, hst]",
        ),
    ] = None,
    value: Annotated[list[str] | None, _field("A value for the detector. Repeatable.")] = None,
    seed: Seed = 0,
    key: Annotated[str | None, _field("Score each value of this apart, such as a host.")] = None,
    window: Annotated[
        str | None, Option(metavar="N|SPAN", help="Score each key's last N events, or the last 5m.")
    ] = None,
    half_life: Annotated[float | None, Option(metavar="N", help="Or let old events fade.")] = None,
    time: Annotated[str | None, _field("The event's time, for a span.")] = None,
    auc_window: Annotated[int, _count("Scores in the ROC AUC.", high=10_000_000)] = 10_000,
    id: Annotated[str | None, _field("Join labels that come apart by this.")] = None,
    wait: Annotated[
        str | None, Option(metavar="SPAN", help="Event time to wait for a label, such as 1h.")
    ] = None,
    assume_normal: Annotated[
        bool, Option("--assume-normal", help="Score an event whose label never came as normal.")
    ] = False,
    max_pending: Annotated[int, _count("Predictions, and labels, that may wait.")] = 1_000_000,
    max_keys: Annotated[int | None, _count("Keys.  [default: 100000; detecting, 10000]")] = None,
    follow: Annotated[bool, Option(help="Wait for more at the end of FILE.")] = True,
    interval: Annotated[float, _seconds("Time between snapshots.")] = 1.0,
    worst: Annotated[int, _count("Keys to show.", 0)] = 10,
    as_json: Annotated[bool, Option("--json", help="Print JSON Lines on a terminal too.")] = False,
    prometheus: Annotated[
        int | None, Option(metavar="PORT", min=0, max=65_535, help="Serve metrics here.")
    ] = None,
    prometheus_host: Annotated[str, Option(metavar="HOST", help="Listen on this.")] = "127.0.0.1",
    prometheus_keys: Annotated[int, _count("Keys to export, worst first.", 0)] = 100,
    checkpoint: Annotated[
        Path | None, Option(metavar="FILE", help="Keep the state here, and resume from it.")
    ] = None,
    checkpoint_every: Annotated[float, _seconds("Time between checkpoints.")] = 5.0,
) -> None:
    """Score a live stream from standard input or a growing file."""
    stopped = _stop_on_signal()

    from streamgauge.engine import specs
    from streamgauge.experiments.live.monitor import Settings
    from streamgauge.experiments.live.watch import UNNAMED, Watch

    if value and not detector:
        detector = "novelty" if len(value) == 1 else "hst"
        _warn(UNNAMED.format(detector))
    settings = Settings(
        truth=truth,
        alarm=alarm,
        score=score,
        value=tuple(value or ()),
        key=key,
        id=id,
        time=time,
        threshold=threshold,
        detector=specs.parse(detector, seed) if detector else None,
        window=_window(window) if window else None,
        half_life=half_life,
        auc_window=auc_window,
        max_keys=max_keys,
        max_pending=max_pending,
        wait=_span(wait, "--wait") if wait else None,
        assume_normal=assume_normal,
    )
    job = Watch(None if str(file) == "-" else file, settings, _warn, checkpoint, seed)
    scope = f"last {window}" if window else f"half-life {half_life:g}" if half_life else None
    with ExitStack() as stack:
        outlets = [] if prometheus is None else [_serve(stack, prometheus_host, prometheus)]
        limits = [prometheus_keys] * len(outlets) + [worst]
        live = sys.stdout.isatty() and not as_json
        outlets.append(stack.enter_context(_view(job.name, scope, auc_window)) if live else _print)

        def show(snapshot: dict[str, Any]) -> None:
            for outlet, keys in zip(outlets, limits, strict=True):
                outlet(snapshot | {"worst": snapshot["worst"][:keys]} if key else snapshot)

        pace = {"interval": interval, "save_every": checkpoint_every}
        job.run(show, stopped, keys=max(limits), follow=follow, **pace)


def _window(text: str) -> int | timedelta:
    if text[-1].isalpha():
        return _span(text, "--window")
    if not (text.isdecimal() and len(text) < 19):
        raise UsageError(f"--window must be a number of events, or a time such as 5m, not {text!r}")
    return int(text)


def _span(text: str, option: str) -> timedelta:
    from streamgauge._times import milliseconds

    return timedelta(milliseconds=milliseconds(text, option))


def _stop_on_signal() -> Callable[[], bool]:
    """The first signal asks for a clean stop. A second one is left to end the process."""
    signals, caught = (signal.SIGINT, signal.SIGTERM), []

    def catch(number: int, _: Any) -> None:
        caught.append(number)
        for each in signals:
            signal.signal(each, signal.SIG_DFL)

    for each in signals:
        signal.signal(each, catch)
    return lambda: bool(caught)


def _warn(message: str) -> None:
    with suppress(OSError):  # A message with nowhere to go must not stop the scoring.
        print("warning:", printable(message), file=sys.stderr)


def _print(snapshot: dict[str, Any]) -> None:
    print(json.dumps(snapshot) + "\n", end="", flush=True)  # One write, so a kill cuts no line.


def _serve(stack: ExitStack, host: str, port: int) -> Show:
    from streamgauge.report.prometheus import serving

    port, publish = stack.enter_context(serving(host, port))
    print(f"Serving Prometheus metrics on {host}, port {port}", file=sys.stderr)
    return publish


@contextmanager
def _view(name: str, scope: str | None, auc_window: int) -> Iterator[Show]:
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    from streamgauge.report import live, terminal

    with Live("Starting", auto_refresh=False, redirect_stderr=sys.stderr.isatty()) as screen:

        def show(snapshot: dict[str, Any]) -> None:
            tables, notes = live.tables(snapshot, name, scope), live.notes(snapshot, auc_window)
            with (draft := Console()).capture() as drawn:
                terminal.show(tables, list(notes), draft)
            screen.update(Text.from_ansi(drawn.get().rstrip()), refresh=True)

        yield show
