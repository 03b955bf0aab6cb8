"""Any result record as one page that works offline."""

import base64
import hashlib
from importlib.resources import files
from typing import Any

import jinja2

from streamgauge.experiments.record import Record
from streamgauge.report.html import charts, streams
from streamgauge.report.series import sizes
from streamgauge.report.table import printable
from streamgauge.report.tables import tables


def render(record: Record) -> str:
    """The page: the record's tables and notes, and a chart of whatever else it holds.

    A command adds line plots by listing them under "plots"; see `charts.plot`.

    >>> from streamgauge.experiments.record import record
    >>> about = {"data": {"name": "<sensors>"}, "protocol": {"name": "fixed"}}
    >>> "<h1>&lt;sensors&gt;</h1>" in render(record("run", [], **about))
    True
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    style, script = (
        files(__name__).joinpath(f"page.{kind}").read_text("utf-8") for kind in ("css", "js")
    )
    plots = [*streams.mean_curves(record), *record.get("plots", ())]
    return environment.get_template("page.html").render(
        record=record,
        sizes=sizes(record),
        boards=charts.boards(record),
        plots=[charts.plot(**plot) for plot in plots],
        tables=tables(record),
        heat_maps=[charts.heat_map(result) for result in record["results"] if result.get("grid")],
        panels=streams.panels(record),
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _as_text(value: Any) -> Any:
    return printable(value) if type(value) is str else value  # A subclass is our own markup.
