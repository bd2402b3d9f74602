"""Prints the tables of docs/comparing.md, in about four minutes."""

from . import trials


def cell(value, least, greatest):
    return f"{value:.1%}" + " **missed**" * (not least <= value <= greatest)


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


names = ["auc", "ne", "copc", "gauc", "ndcg_10", "f1", "rmse", "p90"]
row("", *(f"`{name}`" for name in names))
row(*["---"] * (len(names) + 1))
for scenario in trials.SCENARIOS:
    held = trials.coverage(scenario, 600)
    row(scenario, *(cell(held[n], 0.92, 0.98) if n in held else "" for n in names))
called = trials.false_alarms("users differ", 400)
row("equal models called different", *(cell(called[n], 0, 0.08) for n in names))
print()
for thinning in (1, 0.03):
    share = cell(trials.flagged_runs(80, thinning=thinning), 0, 0.1)
    print(f"Runs that flag one of 200 unchanged slices, with {thinning:.0%} of the positives: {share}")
print(f"The paired error over DeLong's: {cell(trials.ratio_to_delong(200), 0.85, 1.15)}")
