"""One self-contained HTML page, with no script."""

from __future__ import annotations

import html
from collections import defaultdict
from collections.abc import Iterator

from .._engine.holder import definition_of, parts_of
from .._engine.tree import Tree
from .._errors import listed
from .._metrics.bucketed import Bucketed
from .._metrics.paddle_counters import PaddleCounters
from .._types import Figures
from .charts import charts
from .summary import Summary, metrics_in
from .text import number, printable

_MOST_SLICES = 2000
_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>fleetmetrics report</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2127; background: #fff; max-width: 1000px;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d8dde3 }
h3, figcaption { font-size: 1rem; font-weight: 600; margin: 1rem 0 .4rem }
dl { display: grid; grid-template-columns: repeat(auto-fill, minmax(11rem, 1fr)); gap: .5rem; margin: 0 }
dl div { background: #f3f5f7; border-radius: 6px; padding: .45rem .7rem }
dt, .quiet { color: #56606b; font-size: .85rem }
dd { margin: 0; white-space: nowrap; font-size: 1.1rem; font-weight: 600 }
.charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(24rem, 100%), 1fr)); gap: 0 1.5rem }
figure { margin: 0 } svg { width: 100%; height: auto }
.scroll { overflow: auto; max-height: 34rem }
table { border-collapse: collapse; font-size: .85rem; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: .25rem .6rem; text-align: right; border-bottom: 1px solid #e8ebee }
th:first-child, td:first-child, td.left { text-align: left }
th { position: sticky; top: 0; background: #f3f5f7 }
.bar { height: .8rem; background: #0072b2 } .warn { color: #b3261e; font-weight: 600 }
</style>
<h1>fleetmetrics report</h1>
"""


def _text(value: object) -> str:
    return html.escape(printable(str(value)))


def _figures(figures: Figures) -> Iterator[str]:
    groups = defaultdict(list)
    for name, value in figures.items():
        prefix, _, last = name.rpartition("/")
        groups[prefix].append(f"<div><dt>{_text(last)}</dt><dd>{number(value)}</dd></div>")
    yield "<h2>Figures</h2>"
    for prefix in sorted(groups, key=bool):
        yield (f"<h3>{_text(prefix)}</h3>" if prefix else "") + f"<dl>{''.join(groups[prefix])}</dl>"


def _curves(state: Tree) -> Iterator[str]:
    for path, metric in metrics_in(state):
        if isinstance(metric, (Bucketed, PaddleCounters)) and "stat_pos" in parts_of(metric):
            pos, neg, options = (
                metric.counter("stat_pos").value,
                metric.counter("stat_neg").value,
                definition_of(metric).spec()["options"],
            )
            yield f"<h2>Curves{' of ' if path else ''}{_text(path)}</h2>"
            if not (pos.any() and neg.any()):
                yield "<p class=quiet>Curves need both positive and negative rows.</p>"
                continue
            yield "<div class=charts>"
            for title, svg in charts(
                pos, neg, options["num_thresholds"] or 0, options.get("from_logits", False)
            ):
                yield f"<figure><figcaption>{title}</figcaption>{svg}</figure>"
            yield "</div>"


def _table(heads: list[str], rows: list[str]) -> str:
    head = "".join(f"<th>{_text(name)}</th>" for name in heads)
    return (
        f"<div class=scroll><table><tr>{head}</tr>{''.join(f'<tr>{row}</tr>' for row in rows)}</table></div>"
    )


def _slices(summary: Summary) -> Iterator[str]:
    for path, rows in summary.slices.items():
        names = sorted(next(iter(rows.values())), key=lambda name: name != "count")
        keys = sorted(rows, key=lambda key: -rows[key].get("count", 0))[:_MOST_SLICES]
        yield f"<h2>Slices{' of ' if path else ''}{_text(path)}</h2>"
        yield f"<p class=quiet>{len(keys):,} of {len(rows):,} slices, the largest first.</p>"
        cells = ([_text(key), *(number(rows[key].get(name)) for name in names)] for key in keys)
        yield _table(["key", *names], ["".join(f"<td>{cell}</td>" for cell in row) for row in cells])


def _ranks(summary: Summary) -> Iterator[str]:
    if ranks := [rank for rank in summary.rows_by_rank() if rank.rows is not None]:
        most = max(rank.rows or 1 for rank in ranks)
        rows = [
            f"<td>{rank}</td><td>{number(count)}</td><td class=left><div class=bar "
            f'style="width:{18 * (count or 0) / most:.2f}rem"></div></td><td class="left warn">{note}</td>'
            for rank, count, note in ranks
        ]
        yield "<h2>Rows by rank</h2>" + _table(["rank", "rows", "", ""], rows)


def as_page(summary: Summary, state: Tree, sources: list[str]) -> str:
    parts = [_HEAD, f"<p class=quiet>From {_text(listed(sources, 6))}</p>"]
    if missing := summary.figures.get("missing_ranks"):
        parts.append(f"<p class=warn>These figures are partial: {number(missing)} rank(s) are missing.</p>")
    return "\n".join(
        [
            *parts,
            *_figures(summary.overall),
            *_curves(state),
            *_slices(summary),
            *_ranks(summary),
            "</html>\n",
        ]
    )
