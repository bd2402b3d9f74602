"""Adds up stat files, alone or shared out among the ranks of a link."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from .._errors import StatFileError
from .._marks import new_mark
from .._metrics.catalog import build
from .._state.part import export
from .._state.tree import Tree, combine
from .._statfile import format as statfile
from .._statfile import survey
from .._statfile.manifest import Header
from .._transport.link import Link
from .._transport.single import ALONE
from .._types import Figures
from .saving import absorb
from .together import together


class Aggregate(NamedTuple):
    #: This process's share of the files, added up.
    state: Tree
    headers: list[Header]
    missing_ranks: int
    by_rank: dict[int, Figures]


def _empty_state(header: Header) -> Tree:
    try:
        state = build(json.loads(header.spec))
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
) -> Aggregate:
    names = together(link, lambda: [str(path) for path in survey.find(paths)])[0]
    shares = together(
        link, lambda: [statfile.read_header(Path(name)) for name in names[link.rank :: link.size]]
    )
    headers = [Header(*shares[index % link.size][index // link.size]) for index in range(len(names))]
    missing = survey.check(headers, allow_partial)
    state = _empty_state(headers[0])
    # One rank's figures need all its files in one place. Otherwise any file may go anywhere.
    lots = list(_by_rank(headers).items()) if per_rank else list(enumerate([each] for each in headers))
    own = lots[link.rank :: link.size]

    def read_own() -> list[tuple[int, Figures]]:
        by_rank = []
        for done, (rank, files) in enumerate(own):
            targets = [state, state._clone(empty=True)] if per_rank else [state]
            for header in files:
                arrays = statfile.read_arrays(header)
                for target in targets:
                    absorb(target, header, arrays)
            if per_rank:
                by_rank.append((rank, targets[1]._figures("")))
            progress((done + 1) / len(own))
        return by_rank

    by_rank = sorted((pair for share in together(link, read_own) for pair in share), key=lambda pair: pair[0])
    return Aggregate(state, headers, missing, dict(by_rank))


def with_missing_ranks(figures: Figures, missing: int, allow_partial: bool) -> Figures:
    return combine([figures, {"missing_ranks": missing}]) if allow_partial else figures


def figures(paths: Any, allow_partial: bool) -> Figures:
    found = add_up(paths, allow_partial)
    return with_missing_ranks(found.state._figures(""), found.missing_ranks, allow_partial)


def write_merged(path: Path, state: Tree, sources: list[Header], missing_ranks: int, overwrite: bool) -> None:
    """The file remembers what went into it, so that it is never added to one of its own sources."""
    origins: dict[str, list[int]] = defaultdict(list)
    for header in sources:
        for name, marks in header.origins.items():
            origins[name] += marks
    ids = [new_mark(), *(mark for header in sources for mark in header.ids)]
    steps = {header.step for header in sources}
    step = steps.pop() if len(steps) == 1 else None
    spec = statfile.spec_text(state._describe())
    statfile.write(
        Header(str(path), spec, ids, origins, None, None, step, missing_ranks), export(state), overwrite
    )
