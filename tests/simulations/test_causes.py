"""`explain` on planted causes, with fewer rows and seeds than the full simulation."""

import numpy as np
import pytest

from . import causes


def test_both_causes_in_correlated_columns():
    ((_, run),) = causes.changes(150_000, 1, True, ["both"], ["ne"])
    assert run.is_exact and max(run.errors) < 0.25, str(run.found)


@pytest.mark.heavy
def test_planted_causes_are_found_and_nothing_else():
    cases = list(causes.CASES)[1:]
    runs = [pair for seed in range(8) for pair in causes.changes(200_000, seed, seed % 2, cases, ["ne"])]
    for case in cases:
        own = [run for name, run in runs if name[0] == case]
        assert np.mean([run.is_exact for run in own]) >= 0.85, case
        assert np.mean([error for run in own for error in run.errors]) <= 0.25, case


@pytest.mark.heavy
def test_false_alarms_are_rare():
    """Small samples are the hard case, since many segments then have few clicks."""
    runs = [
        run
        for seed in range(40)
        for simulate in (causes.changes, causes.levels)
        for _, run in simulate(10_000, seed, seed % 2, ["nothing"])
    ]
    assert np.mean([bool(run.found) for run in runs]) <= 0.07
