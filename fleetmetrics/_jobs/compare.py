"""Compares two metrics or scopes, live or from their stat files."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._engine.error_bars import declared_meanings, innermost
from .._engine.holder import definition_of
from .._engine.tree import Tree
from .._errors import warn
from .._figures.comparison import Compared, Comparison, with_parts
from .._figures.differences import model_of
from .._figures.selection import selection_of
from .._state.store import Store
from .._transport.link import Link
from .._transport.single import ALONE
from . import compute

#: Options that say how rows are read, and not what a figure means.
_HOW_ROWS_ARE_READ = ("nan_policy", "from_logits", "class_axis", "grouped")


def _other_options(baseline: Tree, candidate: Tree) -> Iterator[str]:
    before = {path: definition_of(each).spec() for path, each in innermost(baseline)}
    for path, each in innermost(candidate):
        old, new = before.get(path, {}), definition_of(each).spec()
        if old.get("kind") != new["kind"]:
            continue
        a, b = ({**spec.get("options", {}), **spec.get("arguments", {})} for spec in (old, new))
        for name in sorted((a.keys() | b.keys()) - set(_HOW_ROWS_ARE_READ)):
            if a.get(name) != b.get(name):
                yield (
                    f"{path}{': ' if path else ''}The baseline has {name}={a.get(name)!r} and the candidate "
                    f"{name}={b.get(name)!r}, so their figures may not mean the same."
                )


def compared(
    baseline: Tree, candidate: Tree, only: Any, min_count: int, link: Link, name: str
) -> tuple[Comparison, list[Store]]:
    """Also gives the two global stores that the figures come from."""

    def reduced(x: Tree) -> compute.Taken:
        return compute.reduced(
            link, name, lambda: compute.take(x, name, with_parts(selection_of(only, min_count)))
        )

    old, new = reduced(baseline), reduced(candidate)
    with np.errstate(all="ignore"):
        before, after = (
            model_of(taken.definition.figures(taken.store, taken.wanted), declared_meanings(x))
            for taken, x in ((old, baseline), (new, candidate))
        )
    comparison = Comparison(before, after, new.wanted, list(_other_options(baseline, candidate)))
    if not comparison.differences:
        comparison.caveats.append("only matches no figure that both have.")
    return comparison, [old.store, new.store]


def compare(baseline: Tree, candidate: Tree, only: Any, min_count: int, link: Link) -> Compared:
    comparison, _ = compared(baseline, candidate, only, min_count, link, "fleet.compare")
    for caveat in comparison.caveats:
        warn(caveat)
    return comparison.flat()


def compare_files(baseline: Any, candidate: Any, only: Any, min_count: int) -> Compared:
    from .aggregate import add_up

    old, new = (add_up(paths, allow_partial=False).state for paths in (baseline, candidate))
    return compare(old, new, only, min_count, ALONE)
