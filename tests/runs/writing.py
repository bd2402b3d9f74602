"""Writes runs with no ranks and no metrics."""

import time

from fleetmetrics._runs.format import FigureName, RunEntry
from fleetmetrics._runs.writer import RunWriter


def figure(name):
    """From "figure", "metric/figure", or a tuple of the metric, the slice and the figure."""
    metric, key, last = (
        name if isinstance(name, tuple) else (name.rpartition("/")[0], None, name.rpartition("/")[2])
    )
    return FigureName(
        "/".join(part for part in (metric or None, key, last) if part is not None), metric, key, last
    )


def entry(step, figures, ago=0.0, **ranks):
    return RunEntry(step, time.time() - ago, list(map(figure, figures)), list(figures.values()), **ranks)


def write(folder, steps, **options):
    """Gives the writer, having written `{step: figures}` as one job would."""
    writer = RunWriter(folder)
    for step, figures in steps.items():
        writer.append(entry(step, figures, **options))
    return writer


def timeless(rows):
    return [{name: value for name, value in row.items() if name != "time"} for row in rows]
