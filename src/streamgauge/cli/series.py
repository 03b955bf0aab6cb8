"""`run`, `score` and `demo`."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from streamgauge._errors import UsageError
from streamgauge.cli.output import RESULT, Json, Out, Output, Report, Seed, TableFile, progress_bar
from streamgauge.cli.workers import Jobs, Scheduler, workers

if TYPE_CHECKING:
    from streamgauge.engine.specs import Spec
    from streamgauge.experiments.series.protocol import Plan
    from streamgauge.sources.datasets import Dataset


class Protocol(StrEnum):
    HELD_OUT = "held-out"
    BEST_PER_FILE = "best-per-file"


class Layout(StrEnum):
    PARQUET = "parquet"
    NAB = "nab"
    NONE = "none"


def _column(help: str) -> Any:
    return Option(metavar="COL", help=help)


Truth = Annotated[str | None, _column("The label column.")]
Time = Annotated[str | None, _column("The time column.")]
Labels = Annotated[Path | None, Option(metavar="FILE", help="Anomaly windows, in NAB's form.")]
Metrics = Annotated[str | None, Option(metavar="A,B", help="The table's metrics, or `all`.")]
Buffer = Annotated[int, Option(min=0, max=10_000, help="Rows of tolerance in VUS.")]
PaK = Annotated[float, Option(min=0, max=100, help="K of PA%K, in percent.")]
Grid = Annotated[
    list[str] | None,
    Option(
        metavar="KEY=A:B[:STEP]", help="Settings to tune (also KEY=A,B,C), or `nab` or `yahoo`."
    ),
]
TuneFor = Annotated[str, Option(metavar="METRIC", help="What to tune for and to compare by.")]
Tuning = Annotated[Protocol, Option(help="best-per-file adds the oracle beside the held-out row.")]


def run(
    data: Annotated[
        str, Argument(help="A file, a folder, a NAB or Yahoo root, or demo, nab or shuttle.")
    ] = "demo",
    detector: Annotated[
        list[str] | None,
        Option(
            "--detector",
            "-d",
            metavar="NAME[:KEY=VALUE,...]",
            help="oesnn, novelty, hst, gaussian, always, random or river:ClassName. Repeatable.",
        ),
    ] = None,
    value: Annotated[list[str] | None, _column("A value column. Repeatable.")] = None,
    truth: Truth = None,
    time: Time = None,
    labels: Labels = None,
    metrics: Metrics = None,
    buffer: Buffer = 100,
    pa_k: PaK = 20,
    grid: Grid = None,
    tune_for: TuneFor = "f1",
    protocol: Tuning = Protocol.HELD_OUT,
    seed: Seed = 0,
    seeds: Annotated[int, Option(help="Seeds to average over.")] = 1,
    json: Json = False,
    out: Out = None,
    events: Annotated[Layout, Option(help="How --out stores each event.")] = Layout.PARQUET,
    table: TableFile = None,
    report: Report = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Run detectors over labelled series and score them."""
    from streamgauge.engine import specs
    from streamgauge.sources.datasets import open_dataset
    from streamgauge.sources.streams import Columns

    output = Output(json, out, table, report)
    if events is Layout.NAB and not out:
        raise UsageError("--events nab needs --out")
    plan = _plan(metrics, grid, protocol, buffer=buffer, pa_k=pa_k, tune_for=tune_for)
    plan = replace(plan, seed=seed, seeds=seeds, events_as_nab=events is Layout.NAB)
    detectors = [specs.parse(name, seed) for name in detector or ()]
    dataset = open_dataset(data, Columns(tuple(value or ()), truth, time), labels)
    detectors = detectors or [specs.default_for(dataset.streams[0], seed)]
    folder = {Layout.PARQUET: "events", Layout.NAB: "results"}.get(events)
    with _staged(out / folder if out and folder else None) as draft:
        record = _score(
            "run", dataset, detectors, replace(plan, events=draft), output, jobs, scheduler
        )
    output.deliver(record)


def score(
    path: Annotated[Path, Argument(help="A file or a folder of a detector's output.")],
    truth: Truth = None,
    alarm: Annotated[str | None, _column("The alarm column.")] = None,
    score: Annotated[str | None, _column("The score column.")] = None,
    threshold: Annotated[float | None, Option(help="An alarm is a score of at least this.")] = None,
    time: Time = None,
    labels: Labels = None,
    metrics: Metrics = None,
    buffer: Buffer = 100,
    pa_k: PaK = 20,
    grid: Grid = None,
    tune_for: TuneFor = "f1",
    protocol: Tuning = Protocol.HELD_OUT,
    seed: Seed = 0,
    json: Json = False,
    out: Out = None,
    table: TableFile = None,
    report: Report = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Score the alarms or scores that any other tool wrote."""
    from streamgauge.experiments.series.outputs import as_detector
    from streamgauge.sources.datasets import open_dataset
    from streamgauge.sources.streams import Columns

    output = Output(json, out, table, report)
    plan = _plan(metrics, grid, protocol, buffer=buffer, pa_k=pa_k, tune_for=tune_for, seed=seed)
    dataset = open_dataset(path, Columns((), truth, time, alarm, score, outputs=True), labels)
    spec, plan, notes = as_detector(path.resolve().name, dataset, threshold, plan)
    record = _score("score", dataset, [spec], plan, output, jobs, scheduler)
    record["notes"] += notes
    for result in record["results"]:
        result["events_per_second"] = None  # No detector ran.
    output.deliver(record)


def demo(folder: Annotated[Path, Argument(help="A new folder.")], seed: Seed = 0) -> None:
    """Write the synthetic demo series in Yahoo S5's layout."""
    from streamgauge.sources.benchmarks.demo import write

    write(folder, seed)
    print(f"Wrote the synthetic series to {folder}", file=sys.stderr)


def _plan(metrics: str | None, grid: list[str] | None, protocol: Protocol, **rest: Any) -> "Plan":
    from streamgauge.experiments.series import measures, tuning
    from streamgauge.experiments.series import protocol as series

    return series.Plan(
        metrics=measures.named(metrics) if metrics else None,
        grid=tuning.parse_grid(grid or ()),
        oracle=protocol is Protocol.BEST_PER_FILE,
        **rest,
    )


def _score(
    command: str,
    dataset: "Dataset",
    detectors: list["Spec"],
    plan: "Plan",
    output: Output,
    jobs: int | None,
    scheduler: str | None,
) -> dict[str, Any]:
    from streamgauge.experiments.series.protocol import score_series

    output.spare(*(getattr(stream, "path", None) for stream in dataset.streams))
    plan = replace(plan, traces=output.report is not None)
    jobs = 1 if len(dataset.streams) == 1 and not plan.grid else jobs
    compiled = all(spec.compiled for spec in detectors)
    with workers(jobs, scheduler, compiled) as executor, progress_bar() as progress:
        return score_series(command, dataset, detectors, plan, executor, progress)


@contextmanager
def _staged(folder: Path | None) -> Iterator[Path | None]:
    """A draft that becomes `folder` when all of it is written. Only our own output is replaced."""
    from streamgauge.sources.files import OUTPUT_MARK

    if folder is None:
        yield None
        return
    mark = folder / OUTPUT_MARK
    if folder.exists() and not (mark.exists() and (folder.parent / RESULT).exists()):
        raise UsageError(
            f"{folder} is in the way, and is not from an earlier run; use another --out"
        )
    home = next(parent for parent in folder.absolute().parents if parent.exists())
    with tempfile.TemporaryDirectory(prefix=".streamgauge-", dir=home) as scratch:
        draft = Path(scratch, "new")
        draft.mkdir()
        (draft / mark.name).touch()
        yield draft
        folder.parent.mkdir(parents=True, exist_ok=True)
        if folder.exists():
            shutil.move(folder, Path(scratch, "old"))
        draft.rename(folder)
