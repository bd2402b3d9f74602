"""Simulates a model that learns, row by row, and records it with real metrics.

`python -m tests.runs.learning 100` prints how often "What needs attention" errs in 100 seeded runs.
"""

import sys
import tempfile
from pathlib import Path
from statistics import NormalDist

import numpy as np

import fleetmetrics as fm
from fleetmetrics._runs.format import FigureName, RunEntry
from fleetmetrics._runs.reader import Reader
from fleetmetrics._runs.writer import RunWriter
from fleetmetrics._service.attention.findings import findings_of

#: Rows an entry. The slice that breaks is "0".
SIZES = np.r_[1000, np.geomspace(5, 3000, 39)]


def separation(auc):
    """The distance between two unit normals that gives this AUC."""
    return 2**0.5 * NormalDist().inv_cdf(auc)


def batches(seed, entries, falls_at=None):
    """Yields calibrated predictions, labels and keys. Each slice has its own rate of positives and final AUC."""
    rng = np.random.default_rng(seed)
    rates, finals = rng.uniform(0.05, 0.4, len(SIZES)), rng.uniform(0.7, 0.86, len(SIZES))
    rates[0], finals[0], pace = rng.uniform(0.15, 0.4), 0.79, rng.uniform(3, 10)
    for entry in range(entries):
        aucs = finals - (finals - 0.52) * np.exp(-entry / pace)
        aucs[0] -= 0.1 * (falls_at is not None and entry >= falls_at)
        keys = np.repeat(np.arange(len(SIZES)), rng.poisson(SIZES))
        apart, label = np.array(list(map(separation, aucs)))[keys], rng.random(len(keys)) < rates[keys]
        score = rng.standard_normal(len(keys)) + apart * (label - 0.5)
        yield 1 / (1 + np.exp(-apart * score) * (1 / rates[keys] - 1)), label, keys


def entry_of(step, metric, reset):
    figures = metric.compute_local()
    parts = [name.rpartition("/") for name in figures]
    names = [FigureName(f"m/{''.join(each)}", "m", each[0] or None, each[2]) for each in parts]
    if reset:
        metric.reset()
    return RunEntry(step, 0.0, names, list(figures.values()), reset=reset)


def looks(seed, entries, reset, metric, falls_at=None):
    """Yields the run as a server reads it after each entry."""
    sliced = fm.Sliced(metric())
    with tempfile.TemporaryDirectory() as folder:
        writer, reader = RunWriter(Path(folder)), Reader(Path(folder))
        for step, (pred, label, keys) in enumerate(batches(seed, entries, falls_at)):
            sliced.update(pred, label, by=keys)
            writer.append(entry_of(step, sliced, reset))
            yield reader.read()
        writer.end()


def false_alarms(seeds, reset, metric, entries=60):
    """The share of healthy runs that ever list anything."""
    return np.mean([any(map(findings_of, looks(seed, entries, reset, metric))) for seed in range(seeds)])


def detections(seeds, reset, metric):
    """The share of runs that list the fall first at its third entry, and date it to within one."""
    hits = []
    for seed in range(seeds):
        falls_at = 20 + seed % 30
        for timeline in looks(1000 + seed, falls_at + 3, reset, metric, falls_at):
            if len(timeline) == falls_at + 3:
                found = findings_of(timeline)
        hits.append(bool(found) and found[0].slice == "0" and abs(found[0].since - falls_at) <= 1)
    return np.mean(hits)


if __name__ == "__main__":
    for metric in (fm.AUC, fm.CTR):
        for reset in (True, False):
            wrong, right = (share(int(sys.argv[1]), reset, metric) for share in (false_alarms, detections))
            print(
                f"{metric.__name__}, reset={reset}: {wrong:.1%} false alarms, {right:.1%} found", flush=True
            )
