"""The protocol of `augment`: does synthetic training data help? (Li et al., arXiv 2604.11107)"""

from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from streamgauge.engine.jobs import Progress
from streamgauge.experiments.augment import notes, outside, results
from streamgauge.experiments.augment.cells import Cell, Outcome, run_cells
from streamgauge.experiments.augment.design import Design, fingerprint
from streamgauge.experiments.augment.kept import Kept
from streamgauge.experiments.augment.plan import RATIOS, SEEDS, Entrant, Plan
from streamgauge.experiments.logs import notes as log_notes
from streamgauge.experiments.logs.protocol import baselines
from streamgauge.experiments.record import Record, record
from streamgauge.logs import Log, Sessions
from streamgauge.logs.files import Name
from streamgauge.logs.models.encodings import Embed

__all__ = ["Plan", "evaluate_augmentation", "run_plan"]


def evaluate_augmentation(
    real: Log | Sessions,
    pool: Log | Sessions,
    *models: Any,
    encodings: Sequence[str | Embed] = (),
    ratios: Sequence[float] = RATIOS,
    seeds: int = SEEDS,
    seed: int = 0,
    split: str = "time",
    train_fraction: float | None = None,
    export: Name | None = None,
    answers: Sequence[Name] = (),
    keep: Name | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Record:
    """Train each model on the real sessions plus each ratio of synthetic ones, and test on real.

    Models are as for `evaluate_log`. With none, and no `export` or `answers`, they are tree, knn
    and slfn. `keep` is a folder for finished cells, from which a later call goes on.

    >>> real = Sessions.of(["ab", "ab", "ac", "ax"], labels=[0, 0, 0, 1])
    >>> found = evaluate_augmentation(real, Sessions.of(["ac"], [0]), "next-log", ratios=[1])
    >>> [(result["name"], result["mean"]["fpr"]) for result in found["results"][:2]]
    [('next-log, ratio 0', 1.0), ('next-log, ratio 1', 0.0)]
    """
    plan = Plan.of(models, encodings, ratios, seeds, seed, split, train_fraction, export, answers)
    real, pool = (log if isinstance(log, Log) else Log(log) for log in (real, pool))
    return run_plan(plan, real, pool, keep, False, executor, progress)


def run_plan(
    plan: Plan,
    real: Log,
    pool: Log,
    keep: Name | None,
    tidy: bool,
    executor: Executor | None,
    progress: Progress | None,
) -> Record:
    """With `tidy`, the cells in `keep` are removed once the table is whole."""
    design = Design.of(real, pool, plan.split, plan.train_fraction, plan.seeds[0])
    told = [_told(design, system) for system in plan.answers]  # First: a wrong file ends the job.
    kept = None if keep is None else Kept(Path(keep), design)
    outcomes, reused = _run(design, plan, kept, executor, progress)
    series = [*(_trained(design, plan, entrant, outcomes) for entrant in plan.entrants), *told]
    if plan.export:  # Last, so that an interrupted run leaves the folder empty for the next.
        outside.export(design, plan.export, plan.ratios, plan.seeds)
    if kept and tidy:
        kept.forget(outcomes)
    return _record(plan, design, real, pool, series, reused)


def _record(
    plan: Plan, design: Design, real: Log, pool: Log, series: list[list[results.Entry]], reused: int
) -> Record:
    entries = [entry for line in series for entry in line]
    overlap = design.overlap()
    protocol = design.real.protocol | {
        "ratios": plan.ratios,
        "seeds": len(plan.seeds),
        "test_fingerprint": fingerprint(design.real.test),
    }
    said = [
        *log_notes.about_data(real.data),
        *log_notes.about_split(protocol, real.data),
        *notes.about_pool(pool.data, overlap),
        *notes.about_table(protocol, entries),
        *[f"Cells kept from an earlier run with the same data and settings: {reused:,}."]
        * bool(reused),
        *[f"The splits are in {plan.export}."] * bool(plan.export),
    ]
    return record(
        "augment",
        entries + baselines(design.real.test, plan.seeds[0]),
        data=real.data,
        protocol=protocol,
        notes=said,
        columns=(),  # Nothing to rank by: a leaderboard of ratios would be tuning on the test set.
        pool=pool.data,
        overlap=overlap,
        plots=results.plots(series),
    )


def _run(
    design: Design,
    plan: Plan,
    kept: Kept | None,
    executor: Executor | None,
    progress: Progress | None,
) -> tuple[dict[str, Outcome], int]:
    """Every cell's outcome by its key, and how many of them had been kept."""
    cells: dict[str, Cell] = {}
    keepable: set[str] = set()
    for entrant in plan.entrants:
        own = dict(entrant.cell(design, r, seed) for r in plan.ratios for seed in plan.seeds)
        cells |= own
        keepable |= own.keys() if entrant.named else set()
    outcomes = {key: found for key in keepable if kept and (found := kept.get(key))}
    reused, left = len(outcomes), {key: cells[key] for key in cells if key not in outcomes}
    report = progress or (lambda *_: None)
    report(reused, len(cells), 0)
    for key, outcome in run_cells(design, left, executor):
        if kept and key in keepable:
            kept.put(key, outcome)
        outcomes[key] = outcome
        report(len(outcomes), len(cells), 0)
    return outcomes, reused


def _trained(
    design: Design, plan: Plan, entrant: Entrant, outcomes: dict[str, Outcome]
) -> list[results.Entry]:
    own = {
        ratio: {seed: outcomes[entrant.cell(design, ratio, seed)[0]] for seed in plan.seeds}
        for ratio in plan.ratios
    }
    sizes = {ratio: design.size(ratio, entrant.supervised) for ratio in own}
    about = {
        "parameters": entrant.parameters,
        "learns_from": "all labels" if entrant.supervised else "normal sessions",
    }
    return list(results.entries(entrant.name, entrant.encoding, own, sizes, **about))


def _told(design: Design, system: outside.System) -> list[results.Entry]:
    own = outside.answered(design, system)
    sizes = {ratio: design.size(ratio, True) for ratio in own}
    return list(results.entries(system.name, None, own, sizes, learns_from="unknown"))
