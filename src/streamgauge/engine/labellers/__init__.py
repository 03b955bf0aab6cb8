"""A labeller gives events their truth, now or later."""

from collections.abc import Sequence
from typing import Any

from streamgauge._arrays import Ints
from streamgauge.engine.findings import Findings, KeyedBatch, where
from streamgauge.engine.scoreboard import Scoreboard
from streamgauge.sources.batch import Batch


def count(
    events: KeyedBatch, findings: Sequence[Findings], boards: Sequence[Scoreboard], in_order: bool
) -> list[Ints]:
    """Put the scored events on each lane's board, and give the boards' receipts."""
    rows, truth, times = where(events.scored, events.rows, events.batch.truth == 1, events.times)
    receipts = []
    for found, board in zip(findings, boards, strict=True):
        alarms, scores = where(events.scored, found.alarms, found.scores)
        receipts.append(board.add(rows, truth, alarms, scores, times, in_order))
    return receipts


class Labeller:
    """This one takes the labels that events carry."""

    @property
    def strays(self) -> int:
        """How many events came with a time that its clock found wrong."""
        return 0

    def admit(self, batch: Batch, rows: Ints, keys: Sequence[str]) -> tuple[Batch, Ints]:
        """The events that the lanes are to see, with their truth as far as it is known."""
        return batch, rows

    def score(
        self, events: KeyedBatch, findings: Sequence[Findings], boards: Sequence[Scoreboard]
    ) -> None:
        """Count the events just admitted, and any earlier ones whose truth has come with them."""
        count(events, findings, boards, in_order=True)

    def clear(self, rows: Ints) -> None:
        """These rows have passed to new keys."""

    def finish(self, boards: Sequence[Scoreboard]) -> None:
        """The input has ended, so no more labels will come."""

    def counts(self) -> dict[str, int]:
        """What became of labels that come apart from their events."""
        return {}

    def to_saved(self) -> dict[str, Any]:
        return {}

    def resume(self, saved: dict[str, Any], boards: Sequence[Scoreboard]) -> None:
        """Go on from `to_saved`. The boards have been resumed."""
