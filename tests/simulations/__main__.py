"""Prints the tables of docs/intervals.md, in about ten minutes."""

import numpy as np

import fleetmetrics as fm

from . import few_units, trials
from .few_units import ACCURACIES, UNITS, VALUES


def cell(value, least, greatest):
    return f"{value:.1%}" + " **missed**" * (not least <= value <= greatest)


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def of_cells(cells):
    """The least share of runs that do not miss, and the greatest width."""
    cells = list(cells)
    assert all(each.is_sound for each in cells)
    width = np.fmax.reduce([each.width for each in cells])
    return cell(1 - max(each.missed for each in cells), 0.92, 1) + f", {width:.2f}" * bool(width > 0)


row("units", *map(str, UNITS))
row(*["---"] * (len(UNITS) + 1))
row(
    "accuracy",
    *(of_cells(few_units.accuracy(n, a, min(2000, 800_000 // n)) for a in ACCURACIES) for n in UNITS),
)
row(
    "accuracy, from folds",
    *(of_cells(few_units.accuracy(n, a, 2000, 32) for a in ACCURACIES) for n in UNITS),
)
row(
    "quantiles",
    *(of_cells(c for k in VALUES for c in few_units.quantiles(n, k, 1000).values()) for n in UNITS),
)
rates = (0.003, 0.01, 0.05)
row(
    "rare positives",
    *(of_cells(c for r in rates for c in few_units.rare_positives(n, r, 1000).values()) for n in UNITS),
)
equal = (max(few_units.equal_accuracies((n, m), a, 800) for m in (n, 500) for a in ACCURACIES) for n in UNITS)
row("equal accuracies called different", *(cell(each, 0, 0.07) for each in equal))
uneven = [few_units.uneven_units(n, 2000) for n in UNITS[:3]]
row("means of uneven units", *(cell(1 - missed, 0.92, 1) for missed, _ in uneven), "")
row("equal means of uneven units called different", *(cell(called, 0, 0.07) for _, called in uneven), "")
macro = max(few_units.macro_accuracy((400, 15), a, 500) for a in ACCURACIES)
print(f"\nThe macro accuracy of slices of 400 and 15 rows is held: {cell(1 - macro, 0.92, 1)}")
print(f"Runs that flag one of 50 slices of quantiles: {cell(few_units.flagged_quantiles(400, 40), 0, 0.1)}")
biased = few_units.equal_clicks(fm.Calibration, ["ece"], (1000, 50_000), 0.3, 100)["ece"]
print(f"Verdicts on ece, of 1,000 rows against 50,000: {cell(biased, 0, 0.1)}\n")

names = ["auc", "ne", "copc", "gauc", "ndcg_10", "f1", "rmse", "p90"]
row("", *(f"`{name}`" for name in names))
row(*["---"] * (len(names) + 1))
for scenario in trials.SCENARIOS:
    held = trials.coverage(scenario, 600)
    row(scenario, *(cell(held[n], 0.92, 0.98) if n in held else "" for n in names))
called = trials.false_alarms("users differ", 400)
row("equal models called different", *(cell(called[n], 0, 0.07) for n in names))
print()
for thinning in (1, 0.03):
    share = cell(trials.flagged_runs(80, thinning=thinning), 0, 0.1)
    print(f"Runs that flag one of 200 unchanged slices, with {thinning:.0%} of the positives: {share}")
print(f"The paired error over DeLong's: {cell(trials.ratio_to_delong(200), 0.85, 1.15)}")
