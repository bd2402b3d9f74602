"""Gauges of each run's newest figures."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from .. import StatFileError
from .._runs.format import FigureName
from .._runs.timeline import Timeline
from .runs import overview_of
from .status import Status

_ABOUT_RUNS = {
    "step": "The step of the run's newest entry.",
    "last_record_timestamp_seconds": "When the run's newest entry was recorded.",
    "run_stalled": "1 if the run has stopped recording without finishing, or has failed.",
    "run_finished": "1 if the run's job has exited normally.",
    "run_waiting": "1 if the run has no entries yet.",
    "run_damaged": "1 if some of the run cannot be read.",
    "run_attention": "How many of the run's figures and slices need attention.",
    "series_dropped": "Figures that were left out to stay within --max-series.",
}
_ABOUT_FINDINGS = {
    "attention": "1 for a figure or a slice that became worse, went NaN or lost its rows.",
    "attention_since_step": "The step at which that began.",
}
_MOST_FINDINGS = 100
#: The last two families below, and words that Prometheus's naming rules reserve or forbid.
_TAKEN = {*_ABOUT_RUNS, *_ABOUT_FINDINGS, "rows", "figure"}
_RESERVED = re.compile(
    r"(^|_)(count|sum|bucket|total|created|info)$|(^|_)(counter|gauge|summary|histogram|s|ms|us|ns|sec|b|[kmgtp]b|m|h|d"
    r"|\w*(amperes|bytes|celsius|grams|joules|kelvins?|meters|metres|seconds|volts|minutes|hours|days|weeks|fahrenheit"
    r"|rankine|inches|yards|miles|bits|calories|pounds|ounces))(_|$)"
)


@lru_cache(maxsize=4096)
def _family_of(figure: str) -> str:
    if not figure:  # A scope's counter has only its own name.
        return "value"
    if figure == "count":  # A name that ends in _count belongs to a histogram.
        return "rows"
    is_fit = (
        re.fullmatch(r"[a-z][a-z0-9_]*", figure) and not _RESERVED.search(figure) and figure not in _TAKEN
    )
    return figure if is_fit else "figure"


def _label(text: str | None) -> str:
    """To Prometheus an empty label is no label, so the empty key is written as two quotes."""
    return "" if text is None else text.encode(errors="backslashreplace").decode() or '""'


def _by_worth(values: dict[FigureName, int | float]) -> list[tuple[FigureName, int | float]]:
    """The overall figures, and then the slices, the largest first."""
    rows = {(each.metric, each.slice): value for each, value in values.items() if each.figure == "count"}
    return sorted(values.items(), key=lambda pair: (pair[0].slice is not None, -rows.get(pair[0][1:3], 0)))


def _shares(sizes: dict[str, int], room: int) -> dict[str, int]:
    """Runs share the room evenly, and what a small one leaves goes to the others."""
    shares = {}
    for done, run in enumerate(sorted(sizes, key=sizes.__getitem__)):
        shares[run] = min(sizes[run], room // (len(sizes) - done))
        room -= shares[run]
    return shares


def _about_run(status: Status, findings: int, dropped: int) -> dict[str, float | None]:
    return {
        "step": status.step,
        "last_record_timestamp_seconds": status.time,
        "run_stalled": status.state in ("stalled", "failed"),
        "run_finished": status.state == "finished",
        "run_waiting": status.state == "waiting",
        "run_damaged": bool(status.problems),
        "run_attention": findings,
        "series_dropped": dropped,
    }


class Scrape(Collector):
    def __init__(self, timelines: dict[str, Timeline], stalled_after: float | None, max_series: int) -> None:
        overviews = {run: overview_of(timeline, stalled_after) for run, timeline in timelines.items()}
        self._statuses = {run: each.status for run, each in overviews.items()}
        self._findings = {run: each.findings for run, each in overviews.items()}
        self._latest: dict[str, dict[FigureName, int | float]] = {run: {} for run in timelines}
        for run, timeline in timelines.items():
            try:
                self._latest[run] = timeline.latest_values() if len(timeline) else {}
            except StatFileError as error:
                self._statuses[run] = self._statuses[run]._replace(problems=[str(error)])
        self._shares = _shares({run: len(values) for run, values in self._latest.items()}, max_series)

    @property
    def dropped(self) -> int:
        return sum(map(len, self._latest.values())) - sum(self._shares.values())

    def collect(self) -> Iterator[GaugeMetricFamily]:
        families = {
            name: GaugeMetricFamily(f"fleetmetrics_{name}", text, labels=["run"])
            for name, text in _ABOUT_RUNS.items()
        }
        for run, status in self._statuses.items():
            dropped = len(self._latest[run]) - self._shares[run]
            for name, value in _about_run(status, len(self._findings[run]), dropped).items():
                if value is not None:
                    families[name].add_metric([run], value)
        for name, series in self._figures().items():
            has_label = name == "figure"
            text = (
                "Figures whose names do not suit Prometheus."
                if has_label
                else "A figure of the run's newest entry."
            )
            labels = ["run", "metric", "slice", "figure"][: 3 + has_label]
            families[name] = GaugeMetricFamily(f"fleetmetrics_{name}", text, labels=labels)
            for values, value in series.items():
                families[name].add_metric(values, value)
        return iter([*families.values(), *self._attention()])

    def _attention(self) -> list[GaugeMetricFamily]:
        listed, since = (
            GaugeMetricFamily(
                f"fleetmetrics_{name}", text, labels=["run", "metric", "slice", "figure", "kind"]
            )
            for name, text in _ABOUT_FINDINGS.items()
        )
        for run, findings in self._findings.items():
            for each in findings[:_MOST_FINDINGS]:
                labels = run, _label(each.metric or None), _label(each.slice), _label(each.figure), each.kind
                listed.add_metric(labels, 1)
                since.add_metric(labels, each.since)
        return [listed, since]

    def _figures(self) -> dict[str, dict[tuple[str, ...], float]]:
        families: dict[str, dict[tuple[str, ...], float]] = {}
        for run, values in self._latest.items():
            pairs = (
                _by_worth(values)[: self._shares[run]] if self._shares[run] < len(values) else values.items()
            )
            for figure, value in pairs:
                family = _family_of(figure.figure)
                labels: tuple[str, ...] = (run, _label(figure.metric or None), _label(figure.slice))
                if family == "figure":
                    labels += (_label(figure.figure),)
                families.setdefault(family, {})[labels] = value
        return families
