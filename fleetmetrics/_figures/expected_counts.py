"""Holds the metrics' counts against the number of rows that a job says there are."""

from __future__ import annotations

from collections.abc import Mapping

from .._base.errors import InputError, MismatchError, listed
from .._inputs.arrays import whole_number
from .table import Table

#: One count for every metric, or one for each that is named.
Expected = int | dict[str, int]


def read_expected(given: object) -> Expected:
    if not isinstance(given, Mapping):
        return whole_number(given, "expect_count", 0)
    if not given or not all(isinstance(name, str) for name in given):
        raise InputError(
            f"expect_count is {given!r}. It must be a number, or a dict of them by metric's name."
        )
    return {name: whole_number(given[name], f"expect_count[{name!r}]", 0) for name in sorted(given)}


def refuse_other_counts(table: Table, expected: Expected, argument: str) -> None:
    """The table must be of a selection that always wants "count". Slices are left out."""
    overall = (block for block in table.blocks if block.keys is None and "count" in block.columns)
    counts = {block.path: block.columns["count"][0] for block in overall}
    wanted = expected if isinstance(expected, dict) else dict.fromkeys(counts, expected)
    if unknown := [repr(name) for name in wanted if name not in counts]:
        raise InputError(
            f"{argument} names {listed(unknown)}, and the metrics with a count are "
            f"{listed(map(repr, counts)) or 'none'}."
        )
    wrong = [
        f"{name or 'the metric'} has {counts[name]:,}" for name in wanted if counts[name] != wanted[name]
    ]
    if wrong or not counts:
        shown = expected if isinstance(expected, dict) else f"{expected:,}"
        raise MismatchError(
            f"{argument} is {shown}, and {listed(wrong) or 'no metric has a count'}. Look for rows that are missing "
            "or repeated."
        )
