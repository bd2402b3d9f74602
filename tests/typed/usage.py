"""What a user's type checker sees. `make lint` runs mypy on this, and an ignore that is not needed is an error."""

# mypy: warn-unused-ignores, warn-unreachable

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray
from typing_extensions import assert_type

import fleetmetrics as fm
from fleetmetrics import fleet


def compute_is_an_error_and_the_code_after_it_is_checked(metric: fm.AUC, scope: fm.Scope) -> None:
    metric.compute()  # type: ignore[attr-defined]
    scope.compute()  # type: ignore[attr-defined]
    fm.Sliced(metric).compute()  # type: ignore[attr-defined]
    metric.no_such_method()  # type: ignore[attr-defined]
    assert_type(fleet.compute(metric), dict[str, int | float])


def wrappers_are_generic_in_what_they_wrap() -> None:
    sliced = fm.Sliced(fm.CTR(), by="land")
    assert_type(sliced, fm.Sliced[fm.CTR])
    assert_type(sliced.slices()["de"], fm.CTR)
    assert_type(fleet.merged(sliced).overall(), fm.CTR)
    assert_type(fm.Windowed(sliced, 10).recent().overall(), fm.CTR)
    assert_type(fm.Windowed(fm.Scope(), 10).recent(), fm.Scope)
    assert_type(fm.ErrorBars(sliced), fm.ErrorBars[fm.Sliced[fm.CTR]])
    fm.Sliced(fm.Mean()).overall().roc_curve()  # type: ignore[attr-defined]
    fm.Sliced(fm.CTR)  # type: ignore[type-var]


def sums_keep_their_type(a: fm.AUC, b: fm.AUC) -> None:
    assert_type(a + b, fm.AUC)
    assert_type(sum([a, b], fm.AUC()), fm.AUC)


class Tensor:
    """As PyTorch declares it. The real one is not installed where mypy runs."""

    shape: tuple[int, ...]

    def __array__(self, dtype: None = None) -> NDArray[np.float32]:
        raise NotImplementedError


class ArrowColumn:
    def __array__(self, dtype: None = None, copy: bool | None = None) -> NDArray[np.int64]:
        raise NotImplementedError


class SparseMatrix:
    @property
    def shape(self) -> tuple[int, int]:
        raise NotImplementedError


def updates_take_what_jobs_pass(
    tensor: Tensor, arrow: ArrowColumn, sparse: SparseMatrix, counter: fm.Counter
) -> None:
    fm.CTR().update(tensor, arrow, weight=np.ones(3) > 0)
    fm.Accuracy().update([[0.1, 0.9]], (1,), weight=2)
    fm.MultiLabel(3).update(np.ma.array([[0.5]]), sparse)
    fm.Mean().update([1.5, None], np.float32(2))
    fm.Mean().update(counter)
    fm.Quantiles().update([tensor, tensor])
    fm.GroupedAUC().update(range(2), [True, False], group=["ann", "bo"])
    fm.Perplexity().update(tensor, label=tensor, weight=None)
    fm.CTR().update(tensor, None)  # type: ignore[arg-type]
    fm.Mean().update({"loss": 1.0})  # type: ignore[arg-type]
    fm.Mean().update(each for each in (1.0, 2.0))  # type: ignore[arg-type]


class Doubled(fm.Regression):
    def terms(self, rows: Any) -> dict[str, Any]:
        return {name: 2 * each for name, each in super().terms(rows).items()}

    def figures(self, totals: Mapping[str, Any]) -> dict[str, Any]:
        return {"twice": 2 * super().figures(totals)["mae"]}


def plots_give_axes(metric: fm.AUC) -> None:
    assert_type(metric.plot(ax=metric.plot(), label=3), Axes)
