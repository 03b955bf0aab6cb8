"""`logs`, and the options by which any command reads a log."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from streamgauge.cli.output import Json, Out, Output, Report, Seed, TableFile, progress_bar

if TYPE_CHECKING:
    from streamgauge.logs import Log, ReadingOptions


class Splitting(StrEnum):
    TIME = "time"
    RANDOM = "random"
    PREQUENTIAL = "prequential"


class Encoding(StrEnum):
    COUNTS = "counts"
    IDS = "ids"
    SEMANTIC = "semantic"


def _text(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help)


Files = Annotated[
    list[Path], Argument(metavar="FILE...", help="A log, compressed or not; - for standard input.")
]
Format = Annotated[
    str | None,
    _text(
        "NAME",
        "hdfs, bgl, thunderbird, zookeeper, syslog, structured, sessions, or a pattern such as "
        "'<Date> <Time> <Level> <Content>'. By default the first lines decide.",
    ),
]
Labels = Annotated[Path | None, _text("FILE", "Labels by session key, as in BlockId,Label.")]
Key = Annotated[str | None, _text("REGEX", "Sessions by this key, or by a field such as <Pid>.")]
Window = Annotated[str | None, _text("SIZE", "Sessions by window: lines (100) or time (5m).")]
Step = Annotated[str | None, _text("SIZE", "From one window to the next; by default its size.")]
Idle = Annotated[str | None, _text("TIME", "Close a keyed session after this long with no line.")]
TimeFormat = Annotated[str | None, _text("FORMAT", "How times are spelt, as for strptime.")]
TemplateFile = Annotated[Path | None, _text("FILE", "Templates to use before mining any.")]
Similarity = Annotated[
    float | None, _text("SHARE", "Words that must agree within a template.  [default: 0.6]")
]
Models = Annotated[
    list[str] | None,
    Option(
        "--model",
        "-m",
        metavar="NAME[:KEY=VALUE,...]",
        help="novel (the default), next-log, tree, knn, slfn, lstm, transformer, cnn, "
        "river:Class or sklearn:Class. Repeatable.",
    ),
]
SplitBy = Annotated[Splitting, Option(case_sensitive=False, help="What is trained on.")]
TrainFraction = Annotated[
    float | None, _text("SHARE", "Sessions to train on.  [default: 0.5; prequential: 0]")
]

_ON_SCREEN = 5  # Alarms a model, when they are scored.


def logs(
    files: Files,
    format: Format = None,
    labels: Labels = None,
    model: Models = None,
    split: SplitBy = Splitting.TIME,
    train_fraction: TrainFraction = None,
    encoding: Annotated[Encoding | None, Option(help="A classical or deep model's input.")] = None,
    key: Key = None,
    window: Window = None,
    step: Step = None,
    idle: Idle = None,
    time_format: TimeFormat = None,
    templates: TemplateFile = None,
    similarity: Similarity = None,
    alarms: Annotated[
        int | None,
        Option(
            min=0, help="Alarms to list for each model.  [default: 1000; under scores on screen: 5]"
        ),
    ] = None,
    seed: Seed = 0,
    json: Json = False,
    out: Out = None,
    table: TableFile = None,
    report: Report = None,
) -> None:
    """Detect anomalous sessions in a log, and score the detection."""
    from streamgauge.experiments.logs.protocol import MAX_ALARMS, checked_specs, evaluate_log
    from streamgauge.experiments.logs.splits import check_split
    from streamgauge.logs import ReadingOptions

    output = Output(json, out, table, report)
    output.spare(*files, labels, templates)
    check_split(split.value, train_fraction, seed)
    specs = checked_specs(model or [], split.value, seed, encoding and encoding.value)
    options = ReadingOptions(format, key, window, step, idle, time_format, templates, similarity)
    log = read(files, options, labels)
    shown = _ON_SCREEN if alarms is None and log.labelled else None
    if alarms is None:
        alarms = shown if shown and output == Output() else MAX_ALARMS
    with progress_bar() as progress:
        record = evaluate_log(
            log,
            *specs,
            split=split.value,
            train_fraction=train_fraction,
            seed=seed,
            max_alarms=alarms,
            progress=progress,
        )
    highest = [found | {"sessions": found["sessions"][:shown]} for found in record["alarms"]]
    output.deliver(record, alarms=highest, narrow=True)


def read(files: list[Path], options: "ReadingOptions", labels: Path | None) -> "Log":
    """`read_log`, with a progress bar."""
    from streamgauge.logs import read_log

    total, done = sum(file.stat().st_size for file in files if file.is_file()), 0
    with progress_bar("bytes") as progress:

        def advance(size: int) -> None:
            nonlocal done
            done += size
            if progress:
                progress(done >> 20, max(total, done) >> 20, done)

        return read_log(files, options, labels=labels, advance=advance)
