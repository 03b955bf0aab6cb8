"""Lines -> templates -> sessions -> encodings -> session models."""

from streamgauge.logs.files import Log, read_log
from streamgauge.logs.lists import read_labels, read_templates
from streamgauge.logs.models.deep import CNN, LSTM, Transformer
from streamgauge.logs.models.encodings import Encoder, next_events, sequences, tfidf
from streamgauge.logs.models.estimators import Estimator
from streamgauge.logs.models.model import BY_NAME, Model
from streamgauge.logs.models.next_log import NextLog
from streamgauge.logs.models.novel import Novel
from streamgauge.logs.parsing.templates import Templates
from streamgauge.logs.pool import read_pool
from streamgauge.logs.reader import LogReader
from streamgauge.logs.sessions import Sessions, Vocabulary

__all__ = [
    "BY_NAME",
    "CNN",
    "LSTM",
    "Encoder",
    "Estimator",
    "Log",
    "LogReader",
    "Model",
    "NextLog",
    "Novel",
    "Sessions",
    "Templates",
    "Transformer",
    "Vocabulary",
    "next_events",
    "read_labels",
    "read_log",
    "read_pool",
    "read_templates",
    "sequences",
    "tfidf",
]
