"""Compares two metrics or scopes, live or from their stat files."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.errors import InputError, warn
from .._base.paths import join
from .._core.metric import Metric
from .._core.metric_or_scope import MetricOrScope
from .._core.part import Part, holding, parts_of, plan_of, spec_of
from .._core.scope import Scope
from .._core.windowed import Windowed
from .._core.wrapper import Wrapper, declared_meanings, innermost
from .._figures.comparison import Compared, ComparedSide, Comparison, RowsClaim, with_parts
from .._figures.differences import model_of
from .._figures.pairing import Totals, totals_of
from .._figures.selection import selection_of
from .._metrics.stored import Stored
from .._transport import wire
from .._transport.link import Link
from .._transport.single import ALONE
from .compute import Computation

if TYPE_CHECKING:
    from .._statfile.survey import Paths


def _local_totals(x: Part, path: str = "") -> Iterator[tuple[str, Totals]]:
    if isinstance(x, Scope):
        for name, part in x.items():
            yield from _local_totals(part, join(path, name))
    elif isinstance(x, Wrapper):
        yield from _local_totals(x.recent() if isinstance(x, Windowed) else x.overall(), path)  # type: ignore[attr-defined]
    elif isinstance(x, Metric) and (spec := spec_of(x))["kind"] != "Custom":
        # The metrics of `eval` hold several side by side, and the first has the labels.
        held = [part for part in parts_of(x).values() if isinstance(part, Metric)]
        yield from _local_totals(held[0], path) if held else [(path, totals_of(spec, x.state_dict()))]


def _side(
    x: MetricOrScope, only: object, min_count: int, link: Link, name: str
) -> tuple[ComparedSide, Computation]:
    local: dict[str, Totals] = {}
    totals: dict[str, Any] = defaultdict(Counter)
    computation = Computation(x, name)

    def take() -> None:
        computation.take(with_parts(selection_of(only, min_count)))
        local.update(_local_totals(holding(x, plan_of(x).copies())))

    def add_totals(rows: float, link: Link) -> None:
        for parcel in link.all_gather(wire.from_json({} if link.is_spare else local)):
            for path, own in wire.to_json(parcel).items():
                totals[path].update(own)

    computation.reduce(link, take, add_totals)
    with np.errstate(all="ignore"):
        model = model_of(computation.query.blocks(computation.stores), declared_meanings(x))
    metrics = dict(innermost(x))
    specs = {path: spec_of(metric) for path, metric in metrics.items()}
    without_code = [specs[path]["name"] for path, metric in metrics.items() if isinstance(metric, Stored)]
    return ComparedSide(model, dict(totals), specs, without_code), computation


def compared(
    baseline: MetricOrScope,
    candidate: MetricOrScope,
    only: object,
    min_count: int,
    rows: RowsClaim,
    link: Link,
    name: str,
) -> tuple[Comparison, list[Computation]]:
    """Also gives what the figures come from."""
    old, of_old = _side(baseline, only, min_count, link, name)
    new, of_new = _side(candidate, only, min_count, link, name)
    return Comparison(old, new, of_new.query.wanted, rows), [of_old, of_new]


def compare(
    baseline: MetricOrScope,
    candidate: MetricOrScope,
    only: object,
    min_count: int,
    different_rows: bool,
    link: Link,
) -> Compared:
    if not isinstance(different_rows, (bool, np.bool_)):
        raise InputError(f"different_rows is {different_rows!r}. It must be True or False.")
    rows = RowsClaim(may_differ=bool(different_rows))
    comparison, _ = compared(baseline, candidate, only, min_count, rows, link, "fleet.compare")
    for caveat in comparison.caveats:
        warn(caveat)
    return comparison.flat()


def compare_files(
    baseline: Paths, candidate: Paths, only: object, min_count: int, different_rows: bool
) -> Compared:
    from .aggregate import add_up

    old, new = (add_up(paths, allow_partial=False).state for paths in (baseline, candidate))
    return compare(old, new, only, min_count, different_rows, ALONE)
