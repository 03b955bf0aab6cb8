"""`run`, `score` and `demo`."""

import sys
from contextlib import redirect_stdout
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from streamgauge._errors import UsageError
from streamgauge.cli import options
from streamgauge.cli.output import Json, Out, Output, Report, Seed, TableFile, progress_bar, warn
from streamgauge.cli.workers import Jobs, Scheduler, workers

if TYPE_CHECKING:
    from streamgauge.experiments.record import Record
    from streamgauge.experiments.series.protocol import Contender, SeriesPlan


class Choosing(StrEnum):
    HELD_OUT = "held-out"
    BEST_PER_FILE = "best-per-file"


class EventFiles(StrEnum):
    PARQUET = "parquet"
    NAB = "nab"
    NONE = "none"


Metrics = Annotated[
    str | None,
    Option(metavar="A,B", help="The table's metrics, or `all`. The first leads the verdicts."),
]
Buffer = Annotated[
    str, Option(metavar="N|auto", help="Rows of tolerance in VUS; auto is TSB-AD's rule.")
]
PaK = Annotated[float, Option(min=0, max=100, help="K of PA%K, in percent.")]
Train = Annotated[
    str | None,
    Option(metavar="N|20%|auto", help="Each stream's first rows, learnt and not scored."),
]
Grid = Annotated[
    list[str] | None,
    Option(
        metavar="KEY=A:B[:STEP]", help="Settings to tune (also KEY=A,B,C), or `nab` or `yahoo`."
    ),
]
TuneFor = Annotated[
    str | None,
    Option(metavar="METRIC", help="What to tune for.  [default: f1; event_f1 with tickets]"),
]
Tuning = Annotated[Choosing, Option(help="best-per-file adds the oracle beside the held-out row.")]


def run(
    data: Annotated[
        str,
        Argument(
            help="A file, a folder, a NAB or Yahoo root, Prometheus' URL, or demo, nab or shuttle."
        ),
    ] = "demo",
    detector: options.Detectors = None,
    value: options.Values = None,
    truth: options.Truth = None,
    time: options.Time = None,
    key: options.Keys = None,
    no_key: options.NoKey = False,
    labels: options.Labels = None,
    truth_value: options.TruthValue = None,
    time_unit: options.TimeUnit = None,
    train: Train = None,
    alerts: options.Alerts = None,
    cooldown: options.Cooldown = None,
    budget: options.Budget = None,
    query: options.Queries = None,
    start: options.Start = None,
    end: options.End = None,
    step: options.Step = None,
    source_settings: options.SourceSettings = None,
    metrics: Metrics = None,
    buffer: Buffer = "100",
    pa_k: PaK = 20,
    grid: Grid = None,
    tune_for: TuneFor = None,
    protocol: Tuning = Choosing.HELD_OUT,
    seed: Seed = 0,
    seeds: Annotated[int, Option(help="Seeds to average over.")] = 1,
    json: Json = False,
    out: Out = None,
    events: Annotated[EventFiles, Option(help="How --out stores each event.")] = EventFiles.PARQUET,
    table: TableFile = None,
    report: Report = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Run detectors over series, and score them or list their alerts."""
    from streamgauge.engine import specs
    from streamgauge.experiments.series.protocol import Contender
    from streamgauge.experiments.series.tuning import parse_grid
    from streamgauge.sources.datasets import open_dataset, queried
    from streamgauge.sources.live.named import LiveInput
    from streamgauge.sources.live.prometheus import Query
    from streamgauge.sources.roles import Columns

    output = Output(json, out, table, report, alerts)
    if events is EventFiles.NAB and not out:
        raise UsageError("--events nab needs --out")
    with redirect_stdout(sys.stderr):  # A user's detector may print.
        detectors = specs.named_apart([specs.parse(name, seed) for name in detector or ()])
    axes = parse_grid(grid or ())
    columns = Columns(
        value=tuple(value or ()),
        truth=truth,
        time=tuple(time or ()),
        key=tuple(key or ()),
        no_key=no_key,
        truth_value=truth_value,
        time_unit=time_unit,
    )
    scoring = {"pa_k": pa_k, "tune_for": tune_for, "seed": seed, "seeds": seeds}
    with output.staged(
        {EventFiles.PARQUET: "events", EventFiles.NAB: "results"}.get(events)
    ) as draft:
        files = {"events": draft, "events_as_nab": events is EventFiles.NAB}
        plan = _plan(output, metrics, buffer, train, cooldown, budget, **scoring, **files)
        if "://" in data or query or start or end or step or source_settings:
            asked = Query(tuple(query or ()), start, end, step)
            dataset = queried(LiveInput(data, False, source_settings, asked), columns, labels, warn)
        else:
            dataset = open_dataset(data, columns, labels, needs_times=plan.needs_times)
        width = 0 if detectors else len(dataset.sources[0].layout.inputs)
        contenders = [
            Contender(spec, dataset, axes, protocol is Choosing.BEST_PER_FILE)
            for spec in detectors or [specs.default_detector(width, seed)]
        ]
        record = _score("run", contenders, plan, labels, output, jobs, scheduler)
    output.deliver(record)


def _each(help: str, metavar: str) -> Any:
    return Option(metavar=f"[TOOL=]{metavar}", help=help)


def score(
    paths: Annotated[
        list[str],
        Argument(metavar="[TOOL=]PATH...", help="A file or a folder of each tool's output."),
    ],
    truth: options.Truth = None,
    alarm: Annotated[list[str] | None, _each("The alarm column.", "COL")] = None,
    score: Annotated[list[str] | None, _each("The score column.", "COL")] = None,
    threshold: Annotated[
        list[str] | None, _each("An alarm is a score of at least this.", "X")
    ] = None,
    alarm_value: Annotated[list[str] | None, _each("The alarm that means anomaly.", "CELL")] = None,
    score_order: Annotated[
        list[str] | None, _each("Anomalous scores: high, low or absolute.", "WAY")
    ] = None,
    time: options.Time = None,
    key: options.Keys = None,
    no_key: options.NoKey = False,
    labels: options.Labels = None,
    truth_value: options.TruthValue = None,
    time_unit: options.TimeUnit = None,
    train: Train = None,
    alerts: options.Alerts = None,
    cooldown: options.Cooldown = None,
    budget: options.Budget = None,
    metrics: Metrics = None,
    buffer: Buffer = "100",
    pa_k: PaK = 20,
    grid: Grid = None,
    tune_for: TuneFor = None,
    protocol: Tuning = Choosing.HELD_OUT,
    seed: Seed = 0,
    json: Json = False,
    out: Out = None,
    table: TableFile = None,
    report: Report = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Score the alarms or scores that other tools wrote."""
    from streamgauge.experiments.series import outputs
    from streamgauge.experiments.series.tuning import parse_grid
    from streamgauge.sources.roles import Columns

    output = Output(json, out, table, report, alerts)
    scoring = {"pa_k": pa_k, "tune_for": tune_for, "seed": seed}
    plan = _plan(output, metrics, buffer, train, cooldown, budget, **scoring)
    columns = Columns(
        truth=truth,
        time=tuple(time or ()),
        key=tuple(key or ()),
        no_key=no_key,
        truth_value=truth_value,
        time_unit=time_unit,
    )
    given = {
        "alarm": alarm,
        "score": score,
        "threshold": threshold,
        "alarm_value": alarm_value,
        "score_order": score_order,
    }
    tools = outputs.open_tools(
        paths, {name: texts or [] for name, texts in given.items()}, columns, labels, plan
    )
    contenders, notes = outputs.contenders(
        tools, parse_grid(grid or ()), protocol is Choosing.BEST_PER_FILE, plan
    )
    record = _score("score", contenders, plan, labels, output, jobs, scheduler)
    record["notes"] += notes
    for result in record["results"]:
        result["events_per_second"] = None  # No detector ran.
    output.deliver(record)


def demo(
    folder: Annotated[Path, Argument(help="A new folder.")],
    fleet: Annotated[
        bool, Option("--fleet", help="Write 20 hosts and their tickets instead.")
    ] = False,
    seed: Seed = 0,
) -> None:
    """Write the synthetic demo series in Yahoo S5's layout."""
    from streamgauge.sources.benchmarks.demo import tables, write
    from streamgauge.sources.benchmarks.fleet import tables as fleet_tables

    write(folder, fleet_tables(seed) if fleet else tables(seed), seed)
    print(f"Wrote the synthetic series to {folder}", file=sys.stderr)


def _plan(
    output: Output,
    metrics: str | None,
    buffer: str,
    train: str | None,
    cooldown: str | None,
    budget: str | None,
    **rest: Any,
) -> "SeriesPlan":
    from streamgauge.engine.lanes import Alerting
    from streamgauge.experiments.series import measures
    from streamgauge.experiments.series.protocol import SeriesPlan, training_rows

    return SeriesPlan(
        metrics=measures.named(metrics) if metrics else None,
        buffer=int(buffer) if buffer.isdecimal() else buffer.lower(),
        train=training_rows(train),
        alerting=Alerting.of(cooldown, budget) if cooldown or budget else None,
        alerts=output.write_alerts if output.alerts else None,
        traces=output.report is not None,
        **rest,
    )


def _score(
    command: str,
    contenders: list["Contender"],
    plan: "SeriesPlan",
    labels: Path | None,
    output: Output,
    jobs: int | None,
    scheduler: str | None,
) -> "Record":
    from streamgauge.experiments.series.protocol import score_series

    sources = [source for contender in contenders for source in contender.dataset.sources]
    output.spare(labels, *(getattr(source, "path", None) for source in sources))
    if len(contenders[0].dataset.sources) == 1 and not any(one.grid for one in contenders):
        jobs = 1
    compiled = all(contender.spec.compiled for contender in contenders)
    with (
        redirect_stdout(sys.stderr),
        workers(jobs, scheduler, compiled) as executor,
        progress_bar() as progress,
    ):
        return score_series(command, contenders, plan, executor, progress)
