"""Labels that come on lines of their own, and name their event by its id."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import numpy as np

from streamgauge._arrays import UNLABELLED, Ints
from streamgauge.engine.findings import Findings, KeyedBatch
from streamgauge.engine.labellers import Labeller
from streamgauge.engine.scoreboard import Scoreboard
from streamgauge.scoring.late import Join
from streamgauge.sources.batch import Batch


class ById(Labeller):
    """A prediction waits as its row, each lane's alarm and score, and its time."""

    def __init__(self, max_pending: int, wait: timedelta | None, assume_normal: bool) -> None:
        self._join = Join(max_pending, wait, assume_normal)
        self._taken: list[list[Any]] = []

    def admit(self, batch: Batch, rows: Ints, keys: Sequence[str]) -> tuple[Batch, Ints]:
        # Join first and fill the predictions in after: a repeat must not teach a detector twice.
        assert batch.ids is not None
        assert batch.predicts is not None
        fresh = np.zeros(len(rows), np.bool_)
        times = np.zeros(len(rows)) if batch.times is None else np.nan_to_num(batch.times)
        columns = batch.predicts.tolist(), batch.truth.tolist(), np.rint(times * 1e6).tolist()
        lines = zip(batch.ids.to_pylist(), *columns, strict=True)
        for i, (id, predicts, label, time) in enumerate(lines):
            prediction: list[Any] = []
            if predicts and self._join.offer_prediction(id, prediction, int(time)):
                self._taken.append(prediction)
                fresh[i] = True
            if label != UNLABELLED:
                self._join.offer_label(id, label == 1)
        return batch.where(fresh), rows[fresh]

    def score(
        self, events: KeyedBatch, findings: Sequence[Findings], boards: Sequence[Scoreboard]
    ) -> None:
        verdicts = (column for found in findings for column in found[:2])
        columns = (column.tolist() for column in (events.rows, *verdicts, events.times))
        taken, self._taken = self._taken, []
        for prediction, *values in zip(taken, *columns, strict=True):
            prediction += values
        self._score_ready(boards)

    def finish(self, boards: Sequence[Scoreboard]) -> None:
        if self._join.assume_normal:
            self._join.expire_all()
            self._score_ready(boards)

    def counts(self) -> dict[str, int]:
        return self._join.counts()

    def _score_ready(self, boards: Sequence[Scoreboard]) -> None:
        ready, self._join.ready = self._join.ready, []
        if ready:
            labels, predictions = zip(*ready, strict=True)
            rows, *verdicts, times = map(np.array, zip(*predictions, strict=True))
            for board, alarms, scores in zip(boards, verdicts[::2], verdicts[1::2], strict=True):
                board.add(rows, np.array(labels), alarms, scores, times, in_order=False)

    def to_saved(self) -> dict[str, Any]:
        return self._join.dump()

    def resume(self, saved: dict[str, Any], boards: Sequence[Scoreboard]) -> None:
        self._join.restore(saved)
