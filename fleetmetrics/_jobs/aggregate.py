"""Adds up stat files, alone or shared out among the ranks of a link."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from .._base.errors import StatFileError
from .._base.marks import new_mark
from .._base.types import Figures
from .._core.metric_or_scope import MetricOrScope
from .._core.part import plan_of
from .._figures.selection import EVERYTHING, Selection, selection_of
from .._figures.table import combine
from .._metrics import evaluation, paddle_counters  # noqa: F401 (Only files and the command line make these.)
from .._metrics.stored import build, key_limit
from .._statfile import format as statfile
from .._statfile import survey
from .._statfile.manifest import Header
from .._transport.link import Link
from .._transport.single import ALONE
from .saving import absorb, take_marks
from .together import together


class Aggregate(NamedTuple):
    #: This process's share of the files, added up.
    state: MetricOrScope
    headers: list[Header]
    missing_ranks: int
    by_rank: dict[int, Figures]


def _empty_state(headers: list[Header]) -> MetricOrScope:
    # A file from before a kind was extended lacks the added arrays, so the sum must do without them.
    header = min(headers, key=lambda each: '"extended_by"' in each.spec)
    try:
        limit = max(key_limit(json.loads(spec)) for spec in {each.spec for each in headers})
        state = build(json.loads(header.spec), limit)
        if not isinstance(state, MetricOrScope):
            raise TypeError("it is neither a metric nor a scope")
    except (KeyError, TypeError, ValueError) as error:
        raise StatFileError(
            f"{header.path} describes a state that this release cannot build ({error!r}). If a newer release "
            "wrote it, upgrade fleetmetrics."
        ) from error
    return state


def _by_rank(headers: list[Header]) -> dict[int, list[Header]]:
    """Files that name no rank are numbered on from the others."""
    files = defaultdict(list)
    spare = max(
        (header.world_size or header.rank + 1 for header in headers if header.rank is not None), default=0
    )
    for header in headers:
        files[spare if header.rank is None else header.rank].append(header)
        spare += header.rank is None
    return dict(sorted(files.items()))


def add_up(
    paths: survey.Paths,
    allow_partial: bool,
    link: Link = ALONE,
    per_rank: bool = False,
    progress: Callable[[float], None] = lambda share: None,
    wanted: Selection = EVERYTHING,
) -> Aggregate:
    names = together(link, lambda: [str(path) for path in survey.find(paths)])[0]
    shares = together(
        link, lambda: [statfile.read_header(Path(name)) for name in names[link.rank :: link.size]]
    )
    headers = [Header(*shares[index % link.size][index // link.size]) for index in range(len(names))]
    missing = survey.check(headers, allow_partial)
    state = _empty_state(headers)
    plan = plan_of(state)
    plan.query(wanted)  # A bad pattern is refused before the files are read.
    # One rank's figures need all its files in one place. Otherwise any file may go anywhere.
    lots = list(_by_rank(headers).items()) if per_rank else list(enumerate([each] for each in headers))
    own = lots[link.rank :: link.size]

    def read_own() -> list[tuple[int, Figures]]:
        by_rank = []
        for done, (rank, files) in enumerate(own):
            targets = [plan.stores, [store.empty() for store in plan.stores]] if per_rank else [plan.stores]
            for header in files:
                absorb(plan, targets, header)
            if per_rank:
                by_rank.append((rank, plan.table_of(targets[1], wanted).flat()))
            progress((done + 1) / len(own))
        return by_rank

    by_rank = sorted((pair for share in together(link, read_own) for pair in share), key=lambda pair: pair[0])
    return Aggregate(state, headers, missing, dict(by_rank))


def with_missing_ranks(figures: Figures, missing: int, allow_partial: bool) -> Figures:
    return combine(figures, {"missing_ranks": missing}) if allow_partial else figures


def figures(paths: survey.Paths, allow_partial: bool, only: object = None, min_count: int = 0) -> Figures:
    wanted = selection_of(only, min_count)
    found = add_up(paths, allow_partial, wanted=wanted)
    table = plan_of(found.state).local_table(wanted)
    return with_missing_ranks(table.flat(), found.missing_ranks, allow_partial)


def load(paths: survey.Paths, allow_partial: bool) -> MetricOrScope:
    found = add_up(paths, allow_partial)
    plan = plan_of(found.state)
    take_marks(plan, plan.stores, found.headers)
    first_id = sorted(mark & ~1 for each in found.headers for mark in each.ids)[:1]
    for _, own in plan.layout.owners:  # Every rank that loads the same files gets the same mark.
        if any(plan.stores[index].has_sums() for index in own):
            plan.stores[own.start].origin.marks |= set(first_id)
    return found.state


def write_merged(
    path: Path, state: MetricOrScope, sources: list[Header], missing_ranks: int, overwrite: bool
) -> None:
    """The file remembers what went into it, so that it is never added to one of its own sources."""
    origins: dict[str, list[int]] = defaultdict(list)
    for header in sources:
        for name, marks in header.origins.items():
            origins[name] += marks
    ids = [new_mark(), *(mark for header in sources for mark in header.ids)]
    steps = {header.step for header in sources}
    step = steps.pop() if len(steps) == 1 else None
    plan = plan_of(state)
    spec = statfile.spec_text(plan.layout.spec)
    statfile.write(
        Header(str(path), spec, ids, origins, None, None, step, missing_ranks),
        plan.export(plan.copies()),
        overwrite,
    )
