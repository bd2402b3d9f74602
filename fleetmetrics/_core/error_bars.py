"""A metric whose estimates have intervals, from a state that is kept in folds of its units."""

from __future__ import annotations

import numbers

import numpy as np

from .._base.errors import InputError
from .._base.paths import join
from .._inputs.arrays import whole_number
from .._storage.by_unit import BY_UNIT
from .._storage.change import NOW
from .._storage.counts import Added, Dense
from .._storage.store import Store
from .layout import Home
from .metric import built_in
from .part import plan_of
from .row_fields import RowsBy
from .steps import Folding
from .unit_lines import sums_by_unit
from .wrapper import T, Wrapper, declared_meanings, has_folds, holds, is_window, refuse_segments

MOST_FOLDS = 1024


@built_in
class ErrorBars(Wrapper[T]):
    """Gives every estimate of a metric or a scope `<figure>_stderr`, `<figure>_low` and `<figure>_high`.

    `update` and `observe` also take `unit=`: the user, visit or query that makes rows dependent. Without it the
    column `group` serves, and without that each row or sequence is its own unit. A hash puts each unit in a fold,
    and the intervals come from leaving out one fold at a time. A built-in metric that is made of sums, such as `Mean`
    or `Accuracy`, also keeps each of up to 10,000 units apart, and then has the exact clustered standard error.

    Args:
        metric: A metric or a scope. An empty copy of it is kept.
        folds: The number of folds, from 2 to 1,024. The state grows by this factor, at most.
        confidence: The share of samples in which an interval is to hold the truth.

    Example:
        >>> metric = fm.ErrorBars(fm.Mean())
        >>> metric.update(np.arange(1000) % 10, unit=np.arange(1000) // 3)
        >>> figures = metric.compute_local()
        >>> figures["mean_low"] < 4.5 < figures["mean_high"]
        True
    """

    _is_final = True

    def __init__(self, metric: T, *, folds: int = 32, confidence: float = 0.95) -> None:
        if not isinstance(confidence, numbers.Real) or not 0 < float(confidence) < 1:
            raise InputError(f"confidence is {confidence!r}. It must be between 0 and 1, such as 0.95.")
        folds = whole_number(folds, "folds", 2, MOST_FOLDS)
        self._options.update(folds=folds, confidence=float(confidence))
        inner = self._inner_layout(metric)
        refuse_segments(inner, "ErrorBars")
        if holds(inner, has_folds):
            raise InputError(
                "ErrorBars cannot wrap ErrorBars. One around the whole scope serves every metric."
            )
        if holds(inner, is_window):
            raise InputError("ErrorBars cannot wrap Windowed: write Windowed(ErrorBars(metric), size).")
        declared_meanings(self._template)
        spec, inner = {"kind": "ErrorBars", "options": self._options, "metric": inner.spec}, inner.regrouped()
        fields = (
            field for each in inner.entries if each.declaration for field in each.declaration.fields.values()
        )
        # An update that takes **kwargs has its groups under the third name.
        columns = ("unit", "group", "**group", *(field.key for field in fields if isinstance(field, RowsBy)))
        folding = Folding(folds, float(confidence), columns, takes_lists="group" in inner.signature.names)
        entries = [
            entry._replace(
                steps=(folding, *entry.steps), folding=folding, tally_home=Home(len(inner.stores), "")
            )
            for entry in inner.entries
        ]
        stores = [*(store.empty(folds) for store in inner.stores), tally_store(folds)]
        for entry in entries:
            if entry.is_built_in and entry.signature and entry.declaration and not entry.own_update:
                for index, prefix in (*entry.homes[:1], *entry.slice_homes[:1]):
                    if held := sums_by_unit(entry.declaration, stores[index].slots):
                        stores[index].accumulators[join(prefix, BY_UNIT)] = held
        paths = [*(join("folds", path) for path in inner.paths), ""]
        signature = inner.signature.adding(
            ["unit"] if inner.signature.is_open else ["unit", "group"], required=False
        )
        self._wrap(inner._replace(stores=stores, paths=paths, entries=entries).as_one(spec, signature))

    def overall(self) -> T:
        """Give a copy of the wrapped metric with all the rows, as for its curves."""
        from .._storage.leaving_out import leaving_out

        copies = plan_of(self).copies()
        first, *sliced, _ = (leaving_out(store, store.width)(None) for store in copies)
        return self._unwrapped(
            next(first.split()), [store.copy(NOW) for store in sliced], copies[0].origin.marks
        )


def tally_store(folds: int) -> Store:
    """What is kept of the units, beside the folds."""
    tally = {
        "rows": Dense(np.zeros((1, folds), np.int64)),
        "unnamed": Dense(np.zeros((1, folds), np.int64)),
        "labels": Dense(np.zeros((1, folds))),
        "digests": Added(np.zeros((1, 5), np.int64), 0),  # Where there are none, they cover no row.
    }
    return Store(tally)
