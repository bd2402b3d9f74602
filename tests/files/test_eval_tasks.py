"""`eval`'s tasks, beside scikit-learn."""

import numpy as np
import pytest
from sklearn import metrics

import fleetmetrics as fm
from fleetmetrics import fleet

from ..cases import ROOT, assert_same
from .predictions import table

RELEASED = ROOT / "tests/fixtures/format-1/eval-flags"


def assert_has(figures, expected, tolerance=1e-9):
    assert {name: figures[name] for name in expected} == pytest.approx(expected, abs=tolerance)


def test_regression_has_r2(cli):
    rng = np.random.default_rng(0)
    y, w, k = 1e8 + rng.normal(size=300), rng.random(300), rng.integers(0, 2, 300)
    p = y + rng.normal(size=300) / 2
    flags = ["--task", "regression", "--weight", "w", "--by", "k", "--output", "a.npz"]
    figures = cli("eval", table(pred=p, label=y, w=w, k=k, rows_a_group=70), *flags).figures
    for name, rows in (("r2", k >= 0), ("1/r2", k == 1)):
        assert_has(figures, {name: metrics.r2_score(y[rows], p[rows], sample_weight=w[rows])}, 1e-7)
    assert_same(fm.aggregate("a.npz"), figures)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("regression", "--task regression"),
        ("sliced-regression", "--task regression --by k"),
        ("binary", "--by k --group user --exact --num-thresholds 9"),
    ],
)
def test_files_of_the_first_release_add_up_with_new_ones(cli, name, flags):
    once = cli("eval", RELEASED / "predictions.csv", *flags.split(), "--output", "new.npz").figures
    expected = {
        figure: value * 2 if figure.endswith("count") else value
        for figure, value in once.items()
        if not figure.endswith(("r2", "stderr"))
    }
    for files in (["new.npz", RELEASED / f"{name}.npz"], [RELEASED / f"{name}.npz", "new.npz"]):
        twice = fm.aggregate(files)
        assert_has(twice, expected)
        assert "r2" not in twice  # The old file cannot give it.


def test_a_regression_from_eval_still_serves_a_plain_one(cli):
    cli("eval", RELEASED / "predictions.csv", "--task", "regression", "--output", "new.npz")
    plain = fm.Regression()
    fleet.restore(plain, "new.npz")
    assert plain.compute_local()["mae"] == pytest.approx(0.4)
