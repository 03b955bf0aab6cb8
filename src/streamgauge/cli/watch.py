"""`watch`."""

import sys
from contextlib import redirect_stdout
from datetime import timedelta
from typing import Annotated, Any

from typer import Argument, Option

from streamgauge.cli import live, options
from streamgauge.cli.options import column
from streamgauge.cli.output import Seed


def _count(help: str, low: int = 1, high: int | None = None) -> Any:
    return Option(metavar="N", min=low, max=high, help=help)


def watch(
    source: Annotated[
        str | None,
        Argument(help="JSON Lines or CSV to follow, or a URL.  [default: standard input]"),
    ] = None,
    truth: options.Truth = None,
    alarm: Annotated[str | None, column("The alarm column.")] = None,
    score: Annotated[str | None, column("The score column.")] = None,
    threshold: Annotated[float | None, Option(help="An alarm is a score of at least this.")] = None,
    detector: options.Detectors = None,
    value: options.Values = None,
    time: options.Time = None,
    key: options.Keys = None,
    no_key: options.NoKey = False,
    labels: options.Labels = None,
    truth_value: options.TruthValue = None,
    alarm_value: Annotated[
        str | None, Option(metavar="CELL", help="The alarm that means anomaly.")
    ] = None,
    score_order: Annotated[
        str, Option(metavar="WAY", help="Anomalous scores: high, low or absolute.")
    ] = "high",
    time_unit: options.TimeUnit = None,
    train: Annotated[int, _count("Each key's first events, learnt and not scored.", 0)] = 0,
    alerts: options.Alerts = None,
    cooldown: options.Cooldown = None,
    budget: options.Budget = None,
    seed: Seed = 0,
    window: Annotated[
        str | None, Option(metavar="N|SPAN", help="Score each key's last N events, or the last 5m.")
    ] = None,
    half_life: Annotated[float | None, Option(metavar="N", help="Or let old events fade.")] = None,
    auc_window: Annotated[int, _count("Scores in the ROC AUC.", high=10_000_000)] = 10_000,
    id: Annotated[str | None, column("Join labels that come apart by this.")] = None,
    wait: Annotated[
        str | None,
        Option(metavar="SPAN", help="Event time to wait for a label.  [for tickets: 7d]"),
    ] = None,
    assume_normal: Annotated[
        bool, Option("--assume-normal", help="Score an event as normal until its label comes.")
    ] = False,
    max_pending: Annotated[int, _count("Predictions, and labels, that may wait.")] = 1_000_000,
    max_keys: Annotated[int | None, _count("Keys.  [default: 100000; detecting, 10000]")] = None,
    follow: Annotated[bool, Option(help="Wait for more at the end of the input.")] = True,
    query: options.Queries = None,
    start: options.Start = None,
    end: options.End = None,
    step: options.Step = None,
    source_settings: options.SourceSettings = None,
    interval: live.Interval = 1.0,
    worst: live.Worst = 10,
    as_json: Annotated[bool, Option("--json", help="Print JSON Lines on a terminal too.")] = False,
    prometheus: live.Prometheus = None,
    prometheus_host: live.PrometheusHost = "127.0.0.1",
    prometheus_keys: live.PrometheusKeys = 100,
    checkpoint: live.CheckpointFile = None,
    checkpoint_every: live.CheckpointEvery = 5.0,
) -> None:
    """Score a live stream, and raise alerts: from a pipe, a growing file, Kafka or Prometheus."""
    stopped = live.stop_on_signal()

    from streamgauge._times import events_or_span, milliseconds
    from streamgauge.engine import specs
    from streamgauge.engine.lanes import Alerting
    from streamgauge.experiments.live.settings import WatchSettings
    from streamgauge.sources.live.named import LiveInput
    from streamgauge.sources.live.prometheus import Query
    from streamgauge.sources.roles import Columns

    columns = Columns(
        value=tuple(value or ()),
        truth=truth,
        time=tuple(time or ()),
        alarm=alarm,
        score=score,
        key=tuple(key or ()),
        id=id,
        no_key=no_key,
        truth_value=truth_value,
        alarm_value=alarm_value,
        time_unit=time_unit,
    )
    with redirect_stdout(sys.stderr):  # A user's detector may print.
        detectors = specs.named_apart([specs.parse(name, seed) for name in detector or ()])
    alerting = alerts or cooldown or budget or labels or prometheus is not None
    settings = WatchSettings(
        columns=columns,
        detectors=tuple(detectors),
        threshold=threshold,
        score_order=score_order,
        window=events_or_span(window, "--window") if window else None,
        half_life=half_life,
        auc_window=auc_window,
        max_keys=max_keys,
        max_pending=max_pending,
        wait=timedelta(milliseconds=milliseconds(wait, "--wait")) if wait else None,
        assume_normal=assume_normal,
        labels=labels,
        train=train,
        alerting=Alerting.of(cooldown, budget) if alerting else None,
        seed=seed,
    )
    outlets = live.Outlets(
        json=as_json,
        interval=interval,
        worst=worst,
        alerts=alerts,
        prometheus=prometheus,
        prometheus_host=prometheus_host,
        prometheus_keys=prometheus_keys,
        checkpoint=checkpoint,
        checkpoint_every=checkpoint_every,
    )
    asked = Query(tuple(query or ()), start, end, step)
    input = LiveInput(None if source == "-" else source, follow, source_settings, asked)
    live.serve(input, settings, outlets, stopped)
