"""What a user's type checker sees. `make lint` runs mypy on this, and an ignore that is not needed is an error."""

# mypy: warn-unused-ignores, warn-unreachable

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
