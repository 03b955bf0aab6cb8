"""The latest snapshot of `watch`, as Prometheus metrics."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamgauge.experiments.live.monitor import Snapshot
from streamgauge.report.live import COUNTS, EVENT_WISE
from streamgauge.report.table import title
from streamgauge.scoring.formulas import CELLS, METRICS


class Latest(Collector):
    """Scrapes come on other threads, so a snapshot is replaced whole and never changed."""

    snapshot: Snapshot | None = None

    def collect(self) -> Iterator[Metric]:
        if (snapshot := self.snapshot) is None:
            return
        yield from _counts(snapshot)
        pooled = {"always_f1": snapshot["always_f1"], "roc_auc": snapshot["roc_auc"]}
        yield from _gauges("", "of all keys together", [([], _defined(snapshot) | pooled)])
        if "mean" in snapshot:
            mean = snapshot["mean"]
            yield GaugeMetricFamily("streamgauge_keys", "Keys with a scored event", mean["keys"])
            yield from _gauges("mean_", "averaged over keys", [([], {m: mean[m] for m in METRICS})])
            rows = [([row["key"]], _defined(row)) for row in snapshot["worst"]]
            yield from _gauges("key_", "of one key", rows)


def _counts(snapshot: Snapshot) -> Iterator[Metric]:
    counts = snapshot | snapshot.get("labels", {})
    for name, what in {"events": "Events read", **COUNTS}.items():
        if name in counts:
            kind = GaugeMetricFamily if name.startswith("pending") else CounterMetricFamily
            yield kind(f"streamgauge_{name}", what, counts[name])
    scored = CounterMetricFamily("streamgauge_scored", "Scored events by cell", labels=["cell"])
    for cell in CELLS:
        scored.add_metric([cell], snapshot["total"][cell])
    yield scored


def _defined(view: dict[str, Any]) -> dict[str, float]:
    """A metric with a zero denominator is left out: as 0, it would page for every quiet host."""
    parts = (view.get("pooled", view), (*CELLS, *METRICS)), (view.get("event_wise"), EVENT_WISE)
    return {n: row[n] for row, names in parts if row for n in names if n not in row["undefined"]}


def _gauges(prefix: str, scope: str, rows: list[tuple[list[str], Any]]) -> Iterator[Metric]:
    gauges: dict[str, GaugeMetricFamily] = {}
    for labels, figures in rows:
        for name, value in figures.items():
            if name not in gauges:
                what, names = f"{title(name)}, {scope}", ["key"] * len(labels)
                gauges[name] = GaugeMetricFamily(f"streamgauge_{prefix}{name}", what, labels=names)
            if value is not None:
                gauges[name].add_metric(labels, value)
    yield from gauges.values()


@contextmanager
def serving(host: str, port: int) -> Iterator[tuple[int, Callable[[Snapshot], None]]]:
    """Serve /metrics. Gives the port, which 0 leaves to the system, and a way to publish."""
    latest, registry = Latest(), CollectorRegistry()
    registry.register(latest)
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise OSError(error.errno, error.strerror, f"{host}:{port}") from None
    try:
        yield server.server_port, lambda snapshot: setattr(latest, "snapshot", snapshot)
    finally:
        server.shutdown()
        server.server_close()
