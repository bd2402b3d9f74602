"""What metrics and scopes have in common."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from numpy.typing import DTypeLike

from .._base.errors import InputError, MismatchError
from .._base.specs import obstacles_to_merging
from .._base.types import Figures
from .._figures.selection import selection_of
from .._storage.change import LOCK, Change, Version, atomically, next_version
from .._storage.pending import take_in
from .._storage.snapshots import merge, replace
from .counter import Counter
from .declaration import check_name
from .fields import check_declaration
from .part import Part, empty_copy, holding, plan_of

T = TypeVar("T", bound="MetricOrScope")

#: A terminal would act on these.
_CONTROLS = {code: repr(chr(code))[1:-1] for code in (*range(32), *range(127, 160))}


class MetricOrScope(Part):
    #: The metrics, scopes and counters within, and a number that changes whenever they do.
    _parts: dict[str, Part]
    _parts_version: Version

    def compute_local(self, *, only: str | Iterable[str] | None = None, min_count: int = 0) -> Figures:
        """Give this rank's own figures, as a flat dict of ints and floats. For the global ones, call `fleet.compute`.

        A figure that is undefined is NaN, and `str()` of the metric says why.

        Args:
            only: A glob such as `"*/auc"`, or a list of them. Other figures are not computed.
            min_count: Leaves out slices with fewer rows.

        Example:
            >>> metric = fm.Mean()
            >>> metric.update([1.0, 3.0])
            >>> metric.compute_local(only=["mean", "count"])
            {'mean': 2.0, 'count': 2}
        """
        return plan_of(self).local_table(selection_of(only, min_count)).flat()

    def reset(self) -> None:
        """Forget every row."""
        stores = plan_of(self).stores
        replace(stores, [store.empty() for store in stores])

    def merge(self: T, other: T) -> T:
        """Add another's rows to this one, and give this one. `a + b` and `sum(metrics)` give a merged copy.

        Args:
            other: A metric or a scope that is built the same way.

        Example:
            >>> metric = fm.Mean()
            >>> metric.update([1.0, 3.0])
            >>> fm.Mean().merge(metric).compute_local()["count"]
            2
        """
        if not isinstance(other, MetricOrScope):
            raise InputError(f"Only a metric or a scope can be merged, and this is a {type(other).__name__}.")
        mine, theirs = plan_of(self), plan_of(other)
        take_in(mine.stores, to_read=False)
        if found := obstacles_to_merging({"this one": mine.layout.spec, "the other": theirs.layout.spec}):
            raise MismatchError(f"These states cannot be merged. Build both the same way.{found}")
        mine.refuse_aliases()
        merge(mine.stores, mine.alike(theirs, theirs.saved()))
        return self

    def __add__(self: T, other: T) -> T:
        if not isinstance(other, MetricOrScope):
            return NotImplemented
        return empty_copy(self).merge(self).merge(other)

    def __radd__(self: T, other: int) -> T:
        """`sum` starts from 0."""
        return empty_copy(self).merge(self) if type(other) is int and not other else NotImplemented

    def state_dict(self, *, tensors: bool = False) -> dict[str, Any]:
        """Give copies of this rank's arrays, by name. Pickling works too.

        Args:
            tensors: Whether to give PyTorch's tensors, which plain `torch.load` reads.

        Example:
            >>> metric = fm.Mean()
            >>> metric.update([1.0, 3.0])
            >>> again = fm.Mean()
            >>> again.load_state_dict(metric.state_dict())
            >>> again.compute_local()["mean"]
            2.0
        """
        arrays = plan_of(self).state_dict()
        if not tensors:
            return arrays
        import torch

        return {name: torch.tensor(array) for name, array in arrays.items()}

    def load_state_dict(self, state: Mapping[str, object]) -> None:
        """Replace this rank's state. Load each state on one rank only: if two hold it, a compute is a `MismatchError`.

        Args:
            state: What `state_dict` gave, of a metric or a scope that is built the same way.
        """
        plan_of(self).load(state, type(self).__name__)

    def __copy__(self: T) -> T:
        return holding(self, plan_of(self).saved())

    def __str__(self) -> str:
        table = plan_of(self).local_table()
        figures = ", ".join(f"{name}={_short(value)}" for name, value in table.flat().items())
        reach = "global" if plan_of(self).is_global() else "local"
        return f"{type(self).__name__}({reach}: {'; '.join([figures, *table.notes()])})".translate(_CONTROLS)

    def _repr_html_(self) -> str:
        from .._figures.notebook import as_html

        title = type(self).__name__ if isinstance(self, Mapping) else repr(self)
        return as_html(title, plan_of(self).is_global(), plan_of(self).local_table())

    def _named_parts(self) -> Mapping[str, Part]:
        return self._parts

    def _set_part(self, name: str, part: Part | None) -> None:
        """None takes the part away."""
        if (old := self._parts.get(name)) is part:
            return
        if old is not None:
            take_in(plan_of(old).stores)

        def stage(change: Change) -> None:
            change.do(self._parts.__setitem__, name, part) if part is not None else change.do(
                self._parts.pop, name
            )
            change.do(self._parts_version.__setitem__, 0, next_version())

        atomically(stage)

    def _outdate_plan(self) -> None:
        self._parts_version[0] = next_version()

    def _counter(self, name: str, shape: object, dtype: DTypeLike, reduce: str) -> Counter:
        lengths, wide = check_declaration(shape, dtype, reduce)
        with LOCK:
            if (found := self._named_parts().get(check_name(name))) is None:
                self._set_part(name, found := Counter(lengths, wide, reduce))
        if not isinstance(found, Counter):
            raise InputError(f"{name!r} is a {type(found).__name__}, and not a counter.")
        asked = (lengths, wide.name, reduce)
        held = (found.shape, found.dtype.name, found.reduce)
        if any(
            a not in (h, default) for a, h, default in zip(asked, held, ((), "float64", "sum"), strict=True)
        ):
            raise InputError(f"Counter {name!r} has the shape, dtype and rule {held}, and not {asked}.")
        return found


def _short(value: float) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
