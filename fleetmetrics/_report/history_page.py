"""A run's figures over its steps, as one self-contained page with no script."""

from __future__ import annotations

import html
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from .._runs.curves import band_of, thinned, without_bands
from .._runs.timeline import Timeline
from .charts import svg
from .history import local_time
from .text import number, printable

_MOST_CHARTS, _STRETCHES, _COLOUR = 100, 200, "#0072b2"
_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>fleetmetrics history</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2127; background: #fff; max-width: 1200px;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
main { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(21rem, 100%), 1fr)); gap: 1.5rem }
figure { margin: 0 } svg { width: 100%; height: auto }
figcaption { display: flex; justify-content: space-between; gap: 1rem }
p { color: #56606b } .warn { color: #b3261e }
</style>
<h1>fleetmetrics history</h1>
"""


def _text(value: str) -> str:
    return html.escape(printable(value))


def _chart(timeline: Timeline, name: str) -> str:
    entries = timeline.holding(timeline.figures[name].kind)
    table = timeline.values([name, *band_of(name, timeline.figures)], entries)
    kept = thinned(table[0], _STRETCHES)
    steps, (values, *band) = (
        timeline.steps[entries[kept]],
        np.where(np.isfinite(table), table, np.nan)[:, kept],
    )

    def draw(axes: Any) -> None:
        if band:
            axes.fill_between(steps, *band, color=_COLOUR, alpha=0.2, linewidth=0)
        axes.plot(steps, values, ".-" if len(steps) < 50 else "-", color=_COLOUR, linewidth=1.3)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))

    caption = f"<b>{_text(name)}</b><span>{number(float(table[0, -1]))}</span>"
    return f"<figure><figcaption>{caption}</figcaption>{svg(draw, 'step', '')}</figure>"


def as_page(timeline: Timeline, names: Sequence[str], source: str) -> str:
    charted, notes = without_bands(names), [f"From {source}."]
    if len(timeline):
        first, last = (local_time(pick(timeline.times)) for pick in (np.min, np.max))
        notes.append(f"Steps {timeline.steps[0]} to {timeline.steps[-1]}, recorded from {first} to {last}.")
    if len(charted) > _MOST_CHARTS:
        notes.append(f"These are {_MOST_CHARTS} of {len(charted):,} figures. Choose others with --only.")
    parts = [_HEAD, f"<p>{_text(' '.join(notes))}</p>"]
    parts += [f"<p class=warn>{_text(problem)}</p>" for problem in timeline.problems]
    parts += ["<main>", *(_chart(timeline, name) for name in charted[:_MOST_CHARTS]), "</main></html>\n"]
    return "\n".join(parts)
