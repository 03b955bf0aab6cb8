"""What a session model is, and the ones that have a name."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

from streamgauge.detectors.base import Detection
from streamgauge.logs.models import deep, estimators
from streamgauge.logs.models.next_log import NextLog
from streamgauge.logs.models.novel import Novel
from streamgauge.logs.sessions import Sessions


@runtime_checkable
class Model(Protocol):
    """Anything with these three members can be evaluated.

    A model that also has `run(sessions)`, which scores each session and then learns from it, can
    be evaluated prequentially. One that has `explain(sessions, i)` gives its own reasons. One
    that has `watch(sessions)` may adapt as it goes: a split by time calls that, not `detect`.
    """

    @property
    def supervised(self) -> bool:
        """Whether it learns from anomalous sessions too. If not, it is handed none."""

    def fit(self, sessions: Sessions) -> None:
        """Learn from the training sessions."""

    def detect(self, sessions: Sessions) -> Detection:
        """A score and an alarm for each session. Their labels are hidden."""


# Each takes its parameters by keyword. One that has `seed` or `encoding` is given the run's.
BY_NAME: dict[str, Callable[..., Model]] = {
    "novel": Novel,
    "next-log": NextLog,
    "tree": estimators.tree,
    "knn": estimators.knn,
    "slfn": estimators.slfn,
    "lstm": deep.LSTM,
    "transformer": deep.Transformer,
    "cnn": deep.CNN,
}
