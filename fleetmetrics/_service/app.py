"""The routes. Those under /view serve the page alone, and may change."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from flask import Flask, Response, abort, request, send_file
from prometheus_client import generate_latest

from .._errors import FleetMetricsError, InputError
from .._jobs import history
from .._report.history import as_json
from .._runs.timeline import Timeline
from . import access, charts, ranks, slices
from .columns import Columns
from .prometheus import Scrape
from .status import status_of
from .watching import Runs

_HEADERS = {
    # The chart library sets styles inline. Scripts come from this server alone.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}
_MOST_SHOWN = 1000


class Settings(NamedTuple):
    on_loopback: bool = True
    token: str | None = None
    stalled_after: float | None = None
    max_series: int = 5000


def _steps() -> charts.Steps:
    whole = charts.Steps()
    return charts.Steps(
        request.args.get("from", whole.first, float), request.args.get("to", whole.last, float)
    )


def _most() -> int:
    return min(max(request.args.get("most", 12, int), 0), _MOST_SHOWN)


def create_app(folders: Sequence[Path], settings: Settings) -> Flask:
    app, runs, columns = Flask(__name__), Runs(folders), Columns()

    def read_all() -> dict[str, Timeline]:
        return {name: run.read() for name, run in runs.by_name().items()}

    def read(name: str) -> Timeline:
        return (runs.by_name().get(name) or abort(404, "No run has that name. /api/runs lists them.")).read()

    @app.before_request
    def admit() -> Response | None:
        return access.refusal(request, settings.on_loopback, settings.token)

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(FleetMetricsError)
    def explain(error: FleetMetricsError) -> tuple[dict[str, str], int]:
        return {"error": str(error)}, 400 if isinstance(error, InputError) else 503

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/plotly.js")
    def chart_library() -> Response:
        return send_file(str(files("plotly") / "package_data" / "plotly.min.js"))

    @app.get("/metrics")
    def metrics() -> Response:
        scrape = Scrape(read_all(), settings.stalled_after, settings.max_series)
        note = f"# {scrape.dropped} series were left out. Raise --max-series, or record with only= or min_count=.\n"
        text = note.encode() * bool(scrape.dropped) + generate_latest(scrape)
        return Response(text, content_type="text/plain; version=0.0.4; charset=utf-8")

    @app.get("/api/runs")
    def run_list() -> list[dict[str, Any]]:
        return [
            {"name": name, **status_of(each, settings.stalled_after)._asdict()}
            for name, each in read_all().items()
        ]

    @app.get("/api/runs/<path:name>/history")
    def run_history(name: str) -> Response:
        timeline = read(name)
        if timeline.problems and not len(timeline):
            raise FleetMetricsError(" ".join(timeline.problems[:4]))
        names = history.chosen_names(timeline, request.args.getlist("only") or None)
        return Response(as_json(history.rows(timeline, names)), mimetype="application/json")

    @app.get("/view/charts")
    def chart_view() -> dict[str, Any]:
        timelines = {name: read(name) for name in request.args.getlist("run")}
        words, pinned = request.args.get("filter", ""), request.args.getlist("pin")
        return charts.charts(timelines, words, pinned, _most(), _steps(), columns)

    @app.get("/view/slices")
    def slice_view() -> dict[str, Any]:
        choice, words, sort = (request.args.get(name, "") for name in ("figure", "filter", "sort"))
        return slices.table(read(request.args["run"]), slices.Query(choice, words, sort, _most()), _steps())

    @app.get("/view/ranks")
    def rank_view() -> dict[str, Any]:
        return ranks.table(read(request.args["run"]))

    return app
