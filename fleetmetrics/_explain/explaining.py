"""From metrics or scopes that hold `Segments`, live or in stat files, to the findings."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import combinations
from os import PathLike
from typing import NamedTuple

import numpy as np

from .._base.errors import InputError, MismatchError, listed, warn
from .._base.paths import join
from .._base.types import Array
from .._core.metric_or_scope import MetricOrScope
from .._core.part import Part, parts_of, plain, plan_of, spec_of
from .._core.scope import Scope
from .._core.windowed import Windowed
from .._core.wrapper import declared_meanings
from .._figures.meanings import meaning_of
from .._figures.student import critical
from .._jobs.aggregate import add_up
from .._jobs.checking import checked
from .._jobs.compute import local_plan, merged
from .._transport.link import Link
from .._transport.single import ALONE
from .crossing import SUMS, SegmentKey, key_of
from .explanation import Explanation, Finding, Overall, shown
from .ratios import RATIOS, Ratio
from .search import Found, comparable_columns, search
from .segments import Segments, Served, served_by
from .tables import Cross, Tables, variance

_TOO_FEW = "There are too few rows or units to judge any segment."
_NO_UNITS = "Each row counted as independent. If several come from one user or visit, give that as the unit."


class _Choice(NamedTuple):
    """A figure that can be explained."""

    segments: Segments[MetricOrScope]
    served: Served
    #: The path of its metric, and its own name.
    path: str
    figure: str


def _choices(part: Part, path: str = "") -> Iterator[_Choice]:
    if isinstance(part := plain(part), Scope):
        for name, each in sorted(parts_of(part).items()):
            yield from _choices(each, join(path, name))
    elif isinstance(part, Windowed):
        yield from _choices(part.recent(), path)
    elif isinstance(part, Segments):
        for served in served_by(part):
            yield from (_Choice(part, served, join(path, served.path), name) for name in served.kept.figures)


def _chosen(x: MetricOrScope, figure: str | None, name: str, flag: str) -> _Choice:
    local_plan(x, name)
    choices = {join(each.path, each.figure): each for each in _choices(x)}
    if not choices:
        raise InputError(
            f"{name} needs the sums of segments, and this metric keeps none. In the job, wrap it as in "
            "fm.Segments(metric, by=('country', 'device'))."
        )
    fitting = [each for full, each in choices.items() if figure in (None, full, each.figure, each.path)]
    if figure in choices or len({each.path for each in fitting}) == 1:
        return choices.get(figure or "") or fitting[0]
    if fitting:
        firsts = {each.path: join(each.path, each.figure) for each in reversed(fitting)}
        raise InputError(
            f"Several metrics can be explained. Choose with {flag}: {listed(sorted(firsts.values()))}."
        )
    raise InputError(
        f"{figure!r} cannot be explained here. Only a figure that comes from sums over rows can: "
        f"{listed(choices, 24)}."
    )


class _Side(NamedTuple):
    choice: _Choice
    by: list[str]
    depth: int
    keys: list[SegmentKey]
    #: By segment, sum and fold. The sums are the rows, and then those of the figure's ratio.
    sums: Array
    has_units: bool
    omitted: int


def _side(x: MetricOrScope, figure: str | None, link: Link, name: str, flag: str, has_other: bool) -> _Side:
    with link:
        choice = checked(link, name, _chosen, x, figure, name, flag)
    call = f"{name} of {join(choice.path, choice.figure)}{' on two sides' * has_other}"
    whole = merged(choice.segments, link, call)
    stores, options = plan_of(whole).stores, spec_of(whole)["options"]
    store, tally = stores[choice.served.store], stores[served_by(whole)[0].store - 1]
    assert store.keys is not None
    wanted = [choice.served.kept.sums.index(each) for each in ("rows", *RATIOS[choice.figure].sums)]
    sums = store.accumulators[SUMS].array[: store.slots, wanted].reshape(-1, store.width, len(wanted))
    has_units = not tally.accumulators["unnamed"].array.any()
    omitted = 0
    with suppress(InputError):  # A metric that skips no rows has no such figure.
        omitted = int(whole.compute_local(only="*omitted").get(join(choice.served.path, "omitted"), 0))
    keys = list(store.keys.slots)
    return _Side(choice, options["by"], options["depth"], keys, sums.swapaxes(1, 2), has_units, omitted)


def _tables(sides: list[_Side]) -> tuple[Tables, list[list[str]]]:
    """Also gives each column's keys, by their numbers."""
    by, depth = sides[0].by, sides[0].depth
    crosses = list(combinations(range(len(by)), depth))
    keys = sorted({key for side in sides for key in side.keys})
    places = dict(zip(keys, range(len(keys)), strict=True))
    sums = np.zeros((len(keys), len(sides), *sides[0].sums.shape[1:]))
    for index, side in enumerate(sides):
        sums[list(map(places.__getitem__, side.keys)), index] = side.sums
    numbers: list[dict[str, int]] = [{} for _ in by]
    codes = np.array(
        [
            [
                number,
                *(
                    numbers[c].setdefault(k, len(numbers[c]))
                    for c, k in zip(crosses[number], own, strict=True)
                ),
            ]
            for number, *own in keys
        ]
    )
    for column, texts in zip(by, numbers, strict=True):
        if len(examples := {text[0]: key_of(text) for text in texts if text}) > 1:
            raise InputError(
                f"The keys of {column!r} mix integers such as {examples['i']} with strings such as "
                f"{examples['s']!r}. Pass the same kind in every update, on every rank and on both sides."
            )
    ends = codes[:, 0].searchsorted(np.arange(len(crosses) + 1))
    own = map(slice, ends, ends[1:])
    deepest: dict[Cross, tuple[Array, Array]] = {
        cross: (codes[rows, 1:], sums[rows]) for cross, rows in zip(crosses, own, strict=True)
    }
    return Tables(deepest), [list(texts) for texts in numbers]


def _overall(choice: _Choice, tables: Tables) -> Overall:
    name, whole = join(choice.path, choice.figure), tables.of[()]
    better = meaning_of(choice.figure, declared_meanings(choice.segments).get(choice.served.path)).better
    figures, rows = RATIOS[choice.figure].figure(whole.sums[0]), whole.rows[0].astype(int).tolist()
    if not np.isfinite(figures[:, 0]).all():
        values = " and ".join(map(str, figures[:, 0]))
        raise InputError(
            f"{name} is {values}, so it cannot be explained. Choose another figure, or mend the rows."
        )
    overall = Overall(name, better, float(figures[-1, 0]), rows[-1])
    if len(figures) == 1:
        return overall
    degrees = np.array([max(whole.folds.min() - 1.0, 1)])
    margin = float(critical(0.95, degrees)[0] * np.sqrt(variance(figures[1] - figures[0])))
    return overall._replace(baseline=float(figures[0, 0]), margin=margin)


def _finding(found: Found, tables: Tables, ratio: Ratio, segment: dict[str, int | str | None]) -> Finding:
    table, cell, whole = tables.of[found.place.cross], found.place.cell, tables.of[()]
    shares, values = table.rows[cell] / whole.rows[0], ratio.figure(table.sums[cell])[:, 0]
    finding = {
        "segment": segment,
        "kind": found.kind,
        "effect": found.effect,
        "rows": int(table.rows[cell, -1]),
        "share": float(shares[-1]),
        "value": float(values[-1]),
    }
    if len(shares) == 2:
        finding.update(baseline_share=float(shares[0]), baseline=float(values[0]))
    side = 0 if found.kind == "mix" and shares[1] <= shares[0] else -1
    rest = ratio.figure(whole.sums[0, side] - table.sums[cell, side])[0]
    return {**finding, "rest": float(rest), "p": found.p}


def explained(
    states: list[MetricOrScope], figure: str | None, link: Link, name: str, flag: str = "figure="
) -> Explanation:
    """`states` is one model, or a baseline and a candidate. `flag` is how the caller chooses a figure."""
    sides = [_side(each, figure, link, name, flag, len(states) > 1) for each in states]
    first, last = sides[0], sides[-1]
    if (first.by, first.depth, first.choice.figure) != (last.by, last.depth, last.choice.figure):
        each = [f"{side.choice.figure} by {listed(side.by)} at depth {side.depth}" for side in sides]
        raise MismatchError(
            f"The baseline keeps {each[0]}, and the candidate {each[1]}. Build both the same way."
        )
    if not all(side.keys for side in sides):
        role = "metric" if len(sides) == 1 else "candidate" if first.keys else "baseline"
        raise InputError(f"The {role} has no rows, so there is nothing to explain.")
    ratio = RATIOS[last.choice.figure]
    with np.errstate(all="ignore"):
        tables, texts = _tables(sides)
        overall, columns = _overall(last.choice, tables), comparable_columns(tables)
        found, tested = search(tables, ratio, overall.better, columns)
        findings = []
        for one in found:
            keys = tables.keys_of(one.place).items()
            findings.append(
                _finding(one, tables, ratio, {last.by[c]: key_of(texts[c][key]) for c, key in keys})
            )
    notes = [] if tested else [_TOO_FEW]
    for side, whose in zip(
        sides, [" of the baseline", " of the candidate"] if sides[1:] else [""], strict=True
    ):
        if side.omitted:
            notes.append(f"{side.omitted:,} row(s){whose} were skipped as invalid, and are in no figure.")
    if apart := [shown(name) for column, name in enumerate(last.by) if column not in columns]:
        notes.append(
            f"The two sides share hardly any key of {listed(apart)}, which could therefore explain nothing."
        )
    if findings and not all(side.has_units for side in sides):
        notes.append(_NO_UNITS)
    return Explanation(findings, overall, tested, notes)


def explain(x: MetricOrScope, candidate: MetricOrScope | None, figure: str | None, link: Link) -> Explanation:
    found = explained([x] if candidate is None else [x, candidate], figure, link, "fleet.explain")
    if not found.tested:
        warn(" ".join(found.notes))
    return found


def explain_files(
    path: str | PathLike[str] | Iterable[str | PathLike[str]],
    candidate: str | PathLike[str] | Iterable[str | PathLike[str]] | None,
    figure: str | None,
) -> Explanation:
    x = add_up(path, allow_partial=False).state
    return explain(
        x, None if candidate is None else add_up(candidate, allow_partial=False).state, figure, ALONE
    )
