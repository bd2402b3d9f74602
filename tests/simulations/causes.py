"""How often `explain` finds what was planted and nothing else, and how near its effects come.

python -m tests.simulations.causes [SEEDS [ROWS]]
"""

import sys
from typing import NamedTuple

import numpy as np

import fleetmetrics as fm
from benchmarks.planted import BROKEN, GROWN_SHARE, HARD, SHARES, day, within
from fleetmetrics import fleet

FIGURES = ("ne", "logloss")
#: The settings of the later day.
CASES = {
    "nothing": {},
    "a broken cross": {"is_broken": True},
    "a shift of traffic": {"has_grown": True},
    "both": {"is_broken": True, "has_grown": True},
}


class Run(NamedTuple):
    is_exact: bool
    #: For each planted cause that was found, how far off its effect is, as a part of the truth.
    errors: list[float]
    found: list


def fed(rows):
    metric = fm.Segments(fm.CTR(), by=list(SHARES))
    metric.update(rows.pred, rows.label, unit=rows.unit, **rows.keys)
    return metric


def figure_of(figure, pred, label, weight=None):
    loss = np.average(-np.log(np.where(label, pred, 1 - pred)), weights=weight)
    rate = np.average(label, weights=weight)
    return loss / (1 if figure == "logloss" else -rate * np.log(rate) - (1 - rate) * np.log1p(-rate))


def truths(figure, rows, kind, is_broken=False, has_grown=False):
    """Each effect is what undoing its cause would do to the figure of these rows."""
    found, sound = [], figure_of(figure, rows.sound, rows.label)
    if is_broken:
        found.append((kind, BROKEN, figure_of(figure, rows.pred, rows.label) - sound))
    if has_grown:
        before = SHARES["app"][HARD["app"]]
        weight = np.where(within(rows.keys, HARD), before / GROWN_SHARE, (1 - before) / (1 - GROWN_SHARE))
        found.append(("mix", HARD, sound - figure_of(figure, rows.sound, rows.label, weight)))
    return found


def judged(found, planted):
    errors = [
        abs(each["effect"] / effect - 1)
        for kind, segment, effect in planted
        for each in found
        if (each["kind"], each["segment"]) == (kind, segment)
    ]
    return Run(len(errors) == len(planted) == len(found), errors, found)


def changes(rows, seed, is_correlated, cases=CASES, figures=FIGURES):
    old = fed(day(rows, seed, is_correlated=is_correlated))
    for case in cases:
        later = day(rows, seed, 1, is_correlated=is_correlated, **CASES[case])
        new = fed(later)
        for figure in figures:
            planted = truths(figure, later, "change", **CASES[case])
            yield (case, figure), judged(fleet.explain(old, new, figure=figure), planted)


def levels(rows, seed, is_correlated, cases=("nothing", "a broken cross"), figures=FIGURES):
    for case in cases:
        own = day(rows, seed, is_correlated=is_correlated, has_hard_app=False, **CASES[case])
        metric = fed(own)
        for figure in figures:
            planted = truths(figure, own, "level", **CASES[case])
            yield (f"{case}, one model", figure), judged(fleet.explain(metric, figure=figure), planted)


def main(seeds=100, rows=300_000):
    """Odd seeds have correlated columns."""
    runs = {}
    for seed in range(seeds):
        for name, run in (*changes(rows, seed, seed % 2), *levels(rows, seed, seed % 2)):
            runs.setdefault(name, []).append(run)
    print(
        "| planted | figure | exactly that | with correlated columns | mean error of an effect |\n"
        + "| --- " * 5
        + "|"
    )
    for (case, figure), own in runs.items():
        counts = (f"{sum(run.is_exact for run in half)} of {len(half)}" for half in (own[::2], own[1::2]))
        errors = [error for run in own for error in run.errors]
        print(f"| {case} | {figure} | {' | '.join(counts)} | {f'{np.mean(errors):.0%}' if errors else ''} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
