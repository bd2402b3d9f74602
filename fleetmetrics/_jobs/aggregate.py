"""Adds up stat files, alone or shared out among the ranks of a link."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from .._engine.definition import local_table, prepared
from .._engine.holder import definition_of, state_of
from .._engine.stored import build, key_limit
from .._engine.tree import Tree
from .._errors import StatFileError
from .._figures.selection import EVERYTHING, Selection, selection_of
from .._figures.table import combine
from .._marks import new_mark
from .._metrics import evaluation, paddle_counters  # noqa: F401 (Only files and the command line make these.)
from .._state.provenance import note_loaded, owners
from .._state.store import export
from .._statfile import format as statfile
from .._statfile import survey
from .._statfile.manifest import Header
from .._transport.link import Link
from .._transport.single import ALONE
from .._types import Figures
from .saving import absorb, take_marks
from .together import together


class Aggregate(NamedTuple):
    #: This process's share of the files, added up.
    state: Tree
    headers: list[Header]
    missing_ranks: int
    by_rank: dict[int, Figures]


def _empty_state(headers: list[Header]) -> Tree:
    # A file from before a kind was extended lacks the added arrays, so the sum must do without them.
    header = min(headers, key=lambda each: '"extended_by"' in each.spec)
    try:
        limit = max(key_limit(json.loads(spec)) for spec in {each.spec for each in headers})
        state = build(json.loads(header.spec), limit)
        if not isinstance(state, Tree):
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
    paths: Any,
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
    store, definition = state_of(state), definition_of(state)
    prepared(definition, store.empty(), wanted)  # A bad pattern is refused before the files are read.
    # One rank's figures need all its files in one place. Otherwise any file may go anywhere.
    lots = list(_by_rank(headers).items()) if per_rank else list(enumerate([each] for each in headers))
    own = lots[link.rank :: link.size]

    def read_own() -> list[tuple[int, Figures]]:
        by_rank = []
        for done, (rank, files) in enumerate(own):
            targets = [store, store.empty()] if per_rank else [store]
            for header in files:
                absorb(targets, header)
            if per_rank:
                by_rank.append((rank, local_table(definition, targets[1], wanted).flat()))
            progress((done + 1) / len(own))
        return by_rank

    by_rank = sorted((pair for share in together(link, read_own) for pair in share), key=lambda pair: pair[0])
    return Aggregate(state, headers, missing, dict(by_rank))


def with_missing_ranks(figures: Figures, missing: int, allow_partial: bool) -> Figures:
    return combine(figures, {"missing_ranks": missing}) if allow_partial else figures


def figures(paths: Any, allow_partial: bool, only: Any = None, min_count: int = 0) -> Figures:
    wanted = selection_of(only, min_count)
    found = add_up(paths, allow_partial, wanted=wanted)
    table = local_table(definition_of(found.state), state_of(found.state), wanted)
    return with_missing_ranks(table.flat(), found.missing_ranks, allow_partial)


def load(paths: Any, allow_partial: bool) -> Tree:
    found = add_up(paths, allow_partial)
    store = state_of(found.state)
    note_loaded(store, (path for path, _ in owners(store)))
    take_marks(store, found.headers)
    return found.state


def write_merged(path: Path, state: Tree, sources: list[Header], missing_ranks: int, overwrite: bool) -> None:
    """The file remembers what went into it, so that it is never added to one of its own sources."""
    origins: dict[str, list[int]] = defaultdict(list)
    for header in sources:
        for name, marks in header.origins.items():
            origins[name] += marks
    ids = [new_mark(), *(mark for header in sources for mark in header.ids)]
    steps = {header.step for header in sources}
    step = steps.pop() if len(steps) == 1 else None
    spec = statfile.spec_text(definition_of(state).spec())
    statfile.write(
        Header(str(path), spec, ids, origins, None, None, step, missing_ranks),
        export(state_of(state)),
        overwrite,
    )
