"""`only=`, against fnmatch on all the figures."""

from fnmatch import fnmatchcase

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import fleet

from .cases import CASES, assert_same

NAMES = ("ctr-even", "sliced", "sliced-grouped", "windowed-sliced", "exact", "declared")


@pytest.fixture(scope="module")
def scope():
    made = fm.Scope({name: CASES[name].fed(CASES[name].rows(0, 60)) for name in NAMES})
    made.counter("table", (2, 2)), made.counter("ne")
    return made


@pytest.mark.parametrize(
    "only",
    [
        *(
            "*",
            "*/ne",
            "*ne",
            "ne",
            "sliced/de/*",
            "*/a/b/auc",
            "sliced//count",
            "*/[gu]auc",
            "*/[!gu]auc",
            "[]s]liced/ne",
        ),
        *(
            "ctr-even/b*",
            "table/1/?",
            "declared/power/1",
            "declared/*/bottom",
            "*/distinct",
            "*auc*",
            "sliced/nowhere/ne",
        ),
        ["*/pr_auc", "exact/*"],
    ],
    ids=str,
)
def test_just_the_matching_figures(scope, only):
    patterns = [only] if isinstance(only, str) else only
    expected = {n: v for n, v in scope.compute_local().items() if any(fnmatchcase(n, p) for p in patterns)}
    assert bool(expected) == ("nowhere" not in only)
    assert_same(scope.compute_local(only=only), expected, rel=0)
    assert_same(fleet.compute(scope, only=only), expected, rel=0)


@pytest.mark.parametrize(
    "only", ["auc", "*/acu", "click/*", "exact/de/auc", "sliced/de/", "[", ["*/ne", "*/en"]], ids=str
)
def test_a_pattern_that_can_never_match_is_an_error(only):
    scope = fm.Scope({name: CASES[name].fed(CASES[name].rows(0, 60)) for name in ("sliced", "exact")})
    with pytest.raises(fm.InputError, match=r"no figure can match.*auc"):
        fleet.compute(scope, only=only, reset=True)
    assert scope["exact"].compute_local()["count"] > 0


@pytest.mark.parametrize("options", [{"only": []}, {"only": 3}, {"min_count": -1}, {"min_count": 0.5}])
def test_bad_arguments(options):
    with pytest.raises(fm.InputError, match=next(iter(options))):
        fm.Mean().compute_local(**options)


def test_a_pattern_that_a_users_figures_do_not_match_is_named():
    with pytest.warns(RuntimeWarning, match="'momnet', which matched no figure"):
        assert CASES["custom"].make().compute_local(only="momnet") == {}


def test_a_function_that_gives_further_axes_must_show_them_in_its_name():
    class Shares(fm.Mean):
        name = "share"

        def figures(self, totals):
            return {self.name: lambda: totals["total"][:, None] * [1, 2]}

    scope = fm.Scope({"a": Shares()})
    scope.observe(value=[5.0])
    with pytest.raises(fm.InputError, match=r"as 'share/\{\}' does"):
        scope.compute_local()
    for scope["a"].name in ("share/{}", "{}/other"):
        assert list(scope.compute_local(only=f"a/{scope['a'].name.format(1)}").values()) == [2]


def test_other_figures_are_not_computed():
    class Costly(fm.RowMetric):
        def __init__(self):
            super().__init__(columns={"value": fm.ClassId(5)}, fields={"seen": fm.Counts(5)})

        def terms(self, rows):
            return {"seen": rows["value"]}

        def figures(self, totals):
            return {"weight": totals["seen"].total, "costly": lambda: pytest.fail("computed")}

    class Never(fm.Metric):
        def calculate(self):
            pytest.fail("computed")

    scope = fm.Scope({"a": fm.Sliced(Costly()), "b": Never()})
    scope["a"].update([1, 4], np.array([2, 3]), by=[0, 1])
    assert scope.compute_local(only="a/*weight") == {"a/weight": 5, "a/0/weight": 2, "a/1/weight": 3}
