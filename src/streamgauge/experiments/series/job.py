"""One source through the engine. A job reads its own data, and sends back figures."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from streamgauge._errors import DataError, UsageError
from streamgauge._times import EARLIEST_DATE
from streamgauge.engine.core import END, Engine, Sink
from streamgauge.engine.findings import NO_KEY
from streamgauge.engine.jobs import read_ahead
from streamgauge.engine.labellers import Labeller
from streamgauge.engine.labellers.by_incident import ByIncident, fields_of
from streamgauge.engine.labellers.by_runs import ByRuns
from streamgauge.engine.lanes import Alerting, Lane
from streamgauge.engine.predictors import Carried, EachKey, Predictor, check_width, predictor_for
from streamgauge.engine.sinks import event_files
from streamgauge.engine.sinks.alerts import Alert, AlertSink
from streamgauge.engine.sinks.conventions import ConventionSink
from streamgauge.engine.sinks.series import SeriesSink, TraceSink
from streamgauge.engine.specs import Spec
from streamgauge.experiments.record import Row, Setting
from streamgauge.experiments.series.measures import Measures, RunCounts
from streamgauge.scoring.nab import NabSteps
from streamgauge.scoring.sweep import HighScores
from streamgauge.scoring.tickets import Ticket
from streamgauge.scoring.tracking import Catch
from streamgauge.sources.batch import Batch, key_name
from streamgauge.sources.source import Layout, Source
from streamgauge.sources.tables.source import TableSource

_TSB_AD_PREFIX = re.compile(r"_tr_(\d+)_1st_\d+")
_WARM_UP = 64  # Events that load the kernels before the clock starts.


class Entrant(NamedTuple):
    """One detector on a source, and what to keep of it beyond its metrics."""

    spec: Spec
    tuned: Mapping[str, Setting] = {}  # By key.
    alerting: Alerting | None = None
    listed: int = 0  # How many of its alerts to send back.
    events: Path | None = None
    traced: bool = False


@dataclass
class LaneOutcome:
    """Each list has an item a stream."""

    train: int | None  # The training rows that it was told of.
    seconds: float = 0.0
    rows: list[Row] = field(default_factory=list)
    runs: list[RunCounts] = field(default_factory=list)
    steps: list[NabSteps] = field(default_factory=list)
    traces: list[Any] = field(default_factory=list)
    alarms: int = 0
    alerts: int = 0
    key_days: float = 0.0
    listed: list[Alert] = field(default_factory=list)
    catches: dict[str, Catch] = field(default_factory=dict)  # By incident.
    false_alerts: int = 0
    high_scores: HighScores | None = None
    unbounded: bool = False  # Whether its scores leave [0, 1].
    hint: str | None = None


class Reading(NamedTuple):
    keys: list[str]
    lanes: list[LaneOutcome]
    counts: Counter[str]
    layout: Layout
    incidents: dict[str, Ticket]
    visited: set[str]  # The incidents that hold a scored event,
    unjudged: set[str]  # and those that hold one that was only learnt or tuned on.


def stream_name(source: str, key: str, alone: bool) -> str:
    """A key names its stream, behind its file's name unless that file is `alone`."""
    if key == NO_KEY:
        return source
    return key_name(key) if alone else f"{source}:{key_name(key)}"


def sizes(source: Source) -> Counter[str]:
    """How many events each key has. It takes a pass."""
    found: Counter[str] = Counter()
    for batch in source.batches():
        if batch.keys is None:
            found[NO_KEY] += len(batch)
        else:
            found.update(
                dict(tuple(pair.values()) for pair in batch.keys.value_counts().to_pylist())
            )
    return found


def named_training(source: Source) -> int:
    """The training rows that TSB-AD writes into a file's name, or 0."""
    match = _TSB_AD_PREFIX.search(source.name)
    return int(match[1]) if match else 0


@dataclass(frozen=True)
class Job:
    """Detectors see every event. Those from `start` to `stop` are scored, less any for training."""

    source: Source
    entrants: Sequence[Entrant]
    tickets: Mapping[str, Ticket] | None = None
    measures: Measures = field(default_factory=Measures)
    train: int | float | str = 0  # Rows, a share of each stream, or "auto".
    start: int = 0
    stop: int = END
    alone: bool = True  # Whether the source is the data set's only one.

    def __call__(self, tick: Callable[[int], None] = lambda events: None) -> Reading:
        layout, training = self.source.layout, self.training()
        kinds = self._kinds(training)
        named = {spec.name: spec for spec in kinds}
        outcomes = [LaneOutcome(named[e.spec.name].parameters.get("train")) for e in self.entrants]
        with ExitStack() as stack:
            batches = self.source.batches()
            if isinstance(self.source, TableSource):
                batches = stack.enter_context(closing(read_ahead(batches)))
            if not all(spec.causal for spec in kinds):
                batches = iter([Batch.joined(list(batches))])  # So that no cut changes a score.
            first = next(batches)
            self._prepare(first, kinds)
            sinks = _Sinks(self, outcomes, stack)
            lanes = [
                Lane.of(e.spec.name, self._predictor(e, training), e.alerting)
                for e in self.entrants
            ]

            def span(key: str) -> tuple[int, int]:
                return max(self.start, training(key)), self.stop

            whole = not (self.train or self.start or self.stop < END)
            engine = Engine(lanes, self._labeller(first), sinks.all, span=None if whole else span)
            for batch in chain([first], batches):
                engine.feed(batch)
                tick(len(batch))
        for i, outcome in enumerate(outcomes):
            self._gather(engine, i, sinks, outcome)
        counts = Counter(asdict(engine.counts))
        labeller = engine.labeller
        if not isinstance(labeller, ByIncident):
            return Reading(engine.keys.names, outcomes, counts, layout, {}, set(), set())
        tickets, unjudged = labeller.tracker.tickets, {id for id, _ in labeller.unjudged}
        visited = set(filter(labeller.tracker.visited, tickets))
        if self.tickets and not (visited or unjudged):
            self._check_clocks(first)
        return Reading(engine.keys.names, outcomes, counts, layout, tickets, visited, unjudged)

    def training(self) -> Callable[[str], int]:
        """How many of a key's first events are not scored."""
        if isinstance(share := self.train, float):
            events = sizes(self.source)
            return lambda key: int(share * events[key])
        rows = named_training(self.source) if isinstance(self.train, str) else int(self.train)
        if self.train and not rows:
            raise UsageError(f"--train auto needs names as TSB-AD's, and not {self.source.name}")
        return lambda key: rows

    def _kinds(self, training: Callable[[str], int]) -> list[Spec]:
        """One spec for each kind of detector, as it is for the first key."""
        key = next(iter(sizes(self.source))) if isinstance(self.train, float) else NO_KEY
        kinds = {entrant.spec.name: entrant.spec for entrant in self.entrants}
        return [self._trained(spec, training, key) for spec in kinds.values()]

    def _trained(self, spec: Spec, training: Callable[[str], int], key: str) -> Spec:
        rows = training(key) or named_training(self.source)
        return spec.but(train=rows) if rows else spec

    def _predictor(self, entrant: Entrant, training: Callable[[str], int]) -> Predictor:
        def make(key: str) -> Predictor:
            spec = entrant.spec.but(**entrant.tuned.get(key, {}))
            return predictor_for(self._trained(spec, training, key), explains=entrant.listed > 0)

        by_share = isinstance(self.train, float) and "train" in entrant.spec.accepts
        if self.source.layout.columns.key and (entrant.tuned or by_share):
            return EachKey(make)
        return make(NO_KEY)

    def _labeller(self, first: Batch) -> Labeller:
        if self.tickets is not None:
            return ByIncident(len(self.entrants), self.tickets)
        if first.times is not None and any(entrant.alerting for entrant in self.entrants):
            return ByRuns(len(self.entrants), self.source.name)
        return Labeller()

    def _prepare(self, first: Batch, kinds: Sequence[Spec]) -> None:
        """Refuse what cannot work, and load the kernels before the clock starts."""
        if first.times is None and any(
            e.alerting and e.alerting.needs_times for e in self.entrants
        ):
            raise UsageError(
                f"a budget, or a cooldown in time, needs times; {self.source.name} has none"
            )
        for spec in kinds:
            check_width(spec, first.columns, self.source.name)
            if spec.compiled:
                Engine([Lane(spec.name, predictor_for(spec))], Labeller()).feed(first[:_WARM_UP])

    def _check_clocks(self, first: Batch) -> None:
        starts = (ticket.start for ticket in (self.tickets or {}).values())
        dated = first.times is not None and bool((first.times >= EARLIEST_DATE).any())
        if dated != any(start >= EARLIEST_DATE for start in starts):
            raise DataError(
                f"{self.source.name}: no time falls in any incident; one file has dates "
                "and the other "
                "plain numbers, which must then be seconds since 1970, or see --time-unit"
            )

    def _gather(self, engine: Engine, i: int, sinks: "_Sinks", outcome: LaneOutcome) -> None:
        lane, labeller = engine.lanes[i], engine.labeller
        outcome.seconds = lane.seconds
        for row, key in enumerate(engine.keys.names):
            runs = RunCounts.of(lane.board.runs(row))
            if self.tickets is not None and isinstance(labeller, ByIncident):
                runs = RunCounts.of_incidents(labeller, i, fields_of(key))
            series = sinks.series.series(row, i) if sinks.series else None
            outcome.runs.append(runs)
            outcome.rows.append(self.measures.row(lane.board.scorer(row), runs, series))
            if series and self.measures.nab:
                outcome.steps.append(self.measures.nab_steps(runs, series))
            if trace := sinks.traces.traces.get((row, i)):
                outcome.traces.append(trace.to_dict())
        if alerter := lane.alerter:
            outcome.alarms, outcome.alerts = alerter.alarms, alerter.alerts
            outcome.key_days = alerter.key_days
        if isinstance(labeller, ByIncident):
            tracker = labeller.tracker
            outcome.catches = {id: c for id in tracker.tickets if (c := tracker.catch(id, i))}
            outcome.false_alerts = int(tracker.false_alerts[i])
            outcome.high_scores = tracker.high_scores(i) if alerter else None
        outcome.unbounded = i in sinks.files and sinks.files[i].unbounded
        outcome.hint = sinks.conventions[i].hint() if i in sinks.conventions else None


class _Sinks:
    """What a job keeps or writes beside its scorers."""

    def __init__(self, job: Job, outcomes: Sequence[LaneOutcome], stack: ExitStack) -> None:
        entrants, keys = list(enumerate(job.entrants)), job.source.layout.columns.key

        def keep(alerts: list[tuple[int, Alert]]) -> None:
            for lane, alert in alerts:
                if len(outcomes[lane].listed) < job.entrants[lane].listed:
                    outcomes[lane].listed.append(alert)

        def name(key: str) -> str | None:
            return None if job.alone and not keys else stream_name(job.source.name, key, job.alone)

        self.series = SeriesSink() if job.measures.whole_series else None
        self.traces = TraceSink([i for i, entrant in entrants if entrant.traced])
        self.files = {
            i: stack.enter_context(event_files.writing(entrant.events, i, keys))
            for i, entrant in entrants
            if entrant.events
        }
        # The first lane is enough: a tool's other lanes differ only in their thresholds.
        self.conventions = {i: ConventionSink(i) for i, e in entrants[:1] if e.spec.make is Carried}
        self.all: list[Sink] = [self.traces, *self.files.values(), *self.conventions.values()]
        if self.series:
            self.all.append(self.series)
        if any(entrant.listed for entrant in job.entrants):
            self.all.append(AlertSink([e.spec.name for e in job.entrants], keys, keep, name))
