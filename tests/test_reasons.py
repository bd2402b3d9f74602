"""A NaN comes with its reason wherever a person reads it."""

import math
import re

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import fleet
from fleetmetrics._cli.main import main

from .cases import every_case


def fed(metric, *columns, **named):
    metric.update(*columns, **named)
    return metric


@pytest.mark.parametrize(
    ("metric", "said"),
    [
        (fm.AUC(), "auc, auc_error_bound, auc_stderr, pr_auc are NaN, since there are no rows"),
        (fed(fm.AUC(), [0.5], [1], [0]), "since there are no rows"),
        (fed(fm.AUC(), [0.5], [0]), "pr_auc are NaN, since no label is 1"),
        (fed(fm.CTR(), [0.5], [1]), "auc_stderr, ne are NaN, since no label is 0"),
        (fed(fm.CTR(), [0, 0], [1, 0]), "auc_stderr is NaN, since a class has only one row; copc is NaN, since every"),
        (fed(fm.AUC(), [0.5] * 4, [0, 0, 1, 1], 2), "auc_stderr is NaN, since rows have weights"),
        (fed(fm.ExactAUC(), [3], [1]), "auc is NaN, since every label is the same"),
        (fed(fm.GroupedAUC(), [1, 2], [0, 1], group=[1, 2]), "gauc, uauc are NaN, since no group has both"),
        (fed(fm.PrecisionRecall(), [0], [1]), "precision is NaN, since no row is predicted as 1"),
        (fed(fm.PrecisionRecall(), [1], [0]), "recall is NaN, since no label is 1"),
        (fed(fm.Mean(), [np.inf, -np.inf]), "mean is NaN, since the values hold both infinities"),
        (fed(fm.Windowed(fm.ExactAUC(), 2), [3], [1]), "since every label is the same"),
        (fm.Scope({"a": fm.Accuracy(), "b": fm.Counter(reduce="max")}), "a: acc is NaN, since there are no rows; b is"),
    ],
)  # fmt: skip
def test_str_gives_the_reason(metric, said):
    assert said in str(metric)


def test_a_defined_figure_has_no_note():
    assert str(fed(fm.ExactAUC(), [1, 2], [0, 1])) == "ExactAUC(local: auc=1, count=2)"


def how_many(listing):
    """Count the items of a text such as "a, b and 3 more"."""
    return len(listing.split(", ")) + sum(map(int, re.findall(r" and (\d+) more", listing)))


@every_case
@pytest.mark.parametrize("rows", [0, 1, 2])
def test_every_nan_of_a_built_in_metric_has_a_reason(case, rows):
    if not case.built_in:
        pytest.skip("a user's metric gives its own reasons")
    metric = case.fed(case.rows(0, rows)) if rows else case.make()
    notes = re.findall(r"; ([^;]*) (?:is|are) NaN(?: in the slices? ([^;]*?))?, since \w", str(metric))
    explained = sum(how_many(figures) * how_many(slices) for figures, slices in notes)
    assert explained == sum(map(math.isnan, metric.compute_local().values()))


def test_a_users_metric_gives_its_own_reason():
    class Share(fm.Metric):
        def __init__(self):
            self.hits, self.tries = self.counter("hits"), self.counter("tries")

        def calculate(self):
            return {"share": float(self.hits) / float(self.tries) if float(self.tries) else math.nan}

        def why_nan(self, figure, totals):
            return {"nothing was tried": totals["tries"] == 0}

    metric = Share()
    assert "since there are no rows" in str(metric)
    metric.hits += 1
    assert "share is NaN, since nothing was tried" in str(metric)


def test_the_command_lines_table_names_the_slices(tmp_path, capsys):
    sliced = fed(fm.Sliced(fm.AUC()), [0.1] * 6, [0, 1, 1, 0, 0, 1], by=["z", "b\x1b", "a", "ok", "z", "ok"])
    fleet.dump(fm.Scope({"land": sliced}), tmp_path / "job")
    assert main(["aggregate", str(tmp_path / "job"), "--only", "*/auc"]) == 0
    assert capsys.readouterr().out.splitlines()[-2:] == [
        "land: auc is NaN in the slices a, b\\x1b, since no label is 0.",
        "land: auc is NaN in the slice z, since no label is 1.",
    ]
    assert main(["aggregate", str(tmp_path / "job"), "--only", "land/z/auc", "--min-count", "2"]) == 0
    assert capsys.readouterr().out.count("NaN") == 1
