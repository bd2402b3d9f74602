"""The routes. Those under /view serve the page alone, and may change."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from flask import Flask, Response, abort, request
from prometheus_client import generate_latest

from .. import FleetMetricsError, InputError
from .._jobs import history
from .._report.history import as_json
from .._runs.timeline import Timeline
from . import access, charts, ranks, runs, search, slices
from .columns import ColumnCache
from .prometheus import Scrape
from .watching import Runs

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}
_MOST_SHOWN, _MOST_SMOOTHING = 1000, 1000
#: How many stretches a line has on a small chart, and on one of full size.
_SMALL, _LARGE = 200, 1000
_FEW_SLICES = 10


class Settings(NamedTuple):
    #: None admits anyone on this host.
    token: str | None
    stalled_after: float | None = None
    max_series: int = 5000


def _axis() -> charts.Axis:
    whole, get = charts.Axis(), request.args.get
    smoothing = min(get("smooth", 1, int), _MOST_SMOOTHING)
    return charts.Axis(
        get("x") == "time", get("from", whole.first, float), get("to", whole.last, float), smoothing
    )


def _most() -> int:
    return min(max(request.args.get("most", 12, int), 0), _MOST_SHOWN)


def create_app(folders: Sequence[Path], settings: Settings) -> Flask:
    app, watched, columns = Flask(__name__), Runs(folders), ColumnCache()
    app.json.sort_keys = False  # type: ignore[attr-defined]  # Settings keep the order that the job gave them.

    def read_all(names: Iterable[str] | None = None) -> dict[str, Timeline]:
        found = watched.by_name()
        return {name: found[name].read() for name in (found if names is None else names) if name in found}

    def read(name: str) -> Timeline:
        found = read_all([name])
        return found[name] if found else abort(404, "No run has that name. /api/runs lists them.")

    @app.before_request
    def admit() -> Response | None:
        # The page's scripts and styles are the same for everyone, and tell nothing of the runs.
        return None if request.endpoint == "static" else access.refusal(request, settings.token)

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

    @app.get("/metrics")
    def metrics() -> Response:
        scrape = Scrape(read_all(), settings.stalled_after, settings.max_series)
        note = f"# {scrape.dropped} series were left out. Raise --max-series, or record with only= or min_count=.\n"
        text = note.encode() * bool(scrape.dropped) + generate_latest(scrape)
        return Response(text, content_type="text/plain; version=0.0.4; charset=utf-8")

    @app.get("/api/runs")
    def run_list() -> list[dict[str, object]]:
        return [
            runs.described(name, timeline, runs.overview_of(timeline, settings.stalled_after))
            for name, timeline in read_all().items()
        ]

    @app.get("/api/attention")
    def attention() -> list[dict[str, object]]:
        return [
            {"run": name, **finding._asdict()}
            for name, timeline in read_all().items()
            for finding in runs.overview_of(timeline, settings.stalled_after).findings
        ]

    @app.get("/api/runs/<path:name>/history")
    def run_history(name: str) -> Response:
        timeline = read(name)
        if timeline.problems and not len(timeline):
            raise FleetMetricsError(" ".join(timeline.problems[:4]))
        names = history.chosen_names(timeline, request.args.getlist("only") or None)
        return Response(as_json(history.rows(timeline, names)), mimetype="application/json")

    @app.get("/view/runs")
    def run_view() -> dict[str, object]:
        return runs.table(read_all(), request.args.getlist("column"), settings.stalled_after, columns)

    @app.get("/view/charts")
    def small_charts() -> dict[str, object]:
        timelines = read_all(request.args.getlist("run"))
        figures = (figure for timeline in timelines.values() for figure in timeline.figures.values())
        names = search.figure_names(figures, request.args.get("filter", ""))
        shown = names[: _most()]
        return {
            "total": len(names),
            "names": shown,
            "lines": charts.lines(timelines, shown, _axis(), columns, _SMALL),
        }

    @app.get("/view/chart")
    def large_chart() -> list[dict[str, object]]:
        timelines = read_all(request.args.getlist("run"))
        names = request.args.getlist("name")
        return charts.lines(
            timelines, names, _axis(), columns, _SMALL if len(names) > _FEW_SLICES else _LARGE
        )

    @app.get("/view/chart.csv")
    def chart_as_csv() -> Response:
        timelines = read_all(request.args.getlist("run"))
        text = charts.as_csv(timelines, request.args.getlist("name"), _axis(), columns)
        return Response(text, mimetype="text/csv", headers={"Content-Disposition": "attachment"})

    @app.get("/view/slices")
    def slice_view() -> dict[str, object]:
        choice, words, sort = (request.args.get(name, "") for name in ("figure", "filter", "sort"))
        query = slices.SliceQuery(choice, words, sort, _most(), request.args.getlist("key"))
        return slices.table(read(request.args["run"]), query, _axis())

    @app.get("/view/ranks")
    def rank_view() -> dict[str, object]:
        return ranks.table(read(request.args["run"]))

    return app
