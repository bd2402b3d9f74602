"""The one way to write a metric: declare its columns and fields, and give each row's terms and its figures."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import DTypeLike

from .._base.errors import InputError
from .._base.types import Spec
from .._inputs.columns import Column
from .._inputs.rows import Rows
from .._storage.change import LOCK
from .._storage.counts import Dense
from .._storage.scratch import refuse_read
from . import declared_figures
from .counter import Counter
from .declaration import Declaration, Kernel, check_declared
from .declared_figures import Totals
from .fields import Field
from .layout import Entry, Home, Layout
from .metric import Metric, base_class, built_in_base, has_own_update
from .part import Part
from .plan import Plan
from .signature import signature_of_update

if TYPE_CHECKING:
    from .._reduce.groups import Groups


@base_class
class RowMetric(Metric):
    """Extend this, declare `columns` and `fields`, and write `terms` and `figures`.

    `update` takes the columns in their order, and then `weight`. Conversion, checks, weights, masks, `nan_policy`,
    slices, windows, ranks and files need no code.

    Args:
        columns: What `update` takes, by name, such as `{"pred": fm.Real(), "label": fm.Real()}`.
        fields: What the metric keeps, by name, such as `{"total": fm.Sum()}`.
        nan_policy: With `"raise"` a NaN is an error. With `"omit"` its row is skipped, and counted in `omitted`.
        options: Any settings, besides the constructor's arguments, on which ranks and files must agree.
        kernel: For built-in metrics, the name and the options of a C function that stands in for `terms`.

    Example:
        >>> class Bias(fm.RowMetric):
        ...     def __init__(self):
        ...         columns = {"pred": fm.Real(), "label": fm.Real()}
        ...         super().__init__(columns=columns, fields={"error": fm.Sum(), "total": fm.Sum()})
        ...
        ...     def terms(self, rows):
        ...         return {"error": rows["pred"] - rows["label"], "total": 1}
        ...
        ...     def figures(self, totals):
        ...         return {"bias": totals["error"] / totals["total"]}
        >>> Bias()([3, 5], [2, 2])
        {'bias': 2.0, 'count': 2}
    """

    _declaration: Declaration

    def __init__(
        self,
        *,
        columns: Mapping[str, Column],
        fields: Mapping[str, Field],
        nan_policy: str = "raise",
        options: Mapping[str, object] | None = None,
        kernel: tuple[Any, ...] | None = None,
    ) -> None:
        self._options.update(options or {})
        super().__init__(nan_policy=nan_policy)
        check_declared(columns, fields)
        base: Any = built_in_base(type(self))
        if (
            base is None or type(self).terms is not base.terms
        ):  # A kernel stands in only for its own metric's terms.
            kernel = None
        counts = ("count", "omitted") if nan_policy == "omit" else ("count",)
        self._declaration = Declaration(
            columns, fields, counts, Kernel(kernel[0], kernel[1:]) if kernel else None
        )
        self._declared_options: Spec = {**(options or {}), "nan_policy": nan_policy}
        self._own_store.accumulators.update(self._declaration.accumulators())
        self._field_counters = {
            name: Counter._of_field(self, self._own_store, name)  # noqa: SLF001
            for name, held in self._own_store.accumulators.items()
            if isinstance(held, Dense)
        }

    def terms(self, rows: Rows) -> Mapping[str, Any]:
        """Give, for each field, what each row adds to it. The weights are applied for you.

        Args:
            rows: The rows that count. `rows[name]` is a checked column, and `rows.weight` their weights. To refuse
                a batch, call `rows.require(name, good, "what it must be")`, which names the row and the value.
        """
        raise NotImplementedError(f"{type(self).__name__} must define terms().")

    def group_terms(self, groups: Groups) -> Mapping[str, Any]:
        """With a `RowsBy` field: give a number for each group, under each name. `figures` sees their sums.

        Args:
            groups: Whole groups. `groups[name]` is a column, with each group's rows together and sorted by `order`.
                It also has `starts`, `lengths`, `weight`, `sum(values)` and `spread(values)`.
        """
        raise NotImplementedError(
            f"{type(self).__name__} has a RowsBy field, and so must define group_terms()."
        )

    def figures(self, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        """Give each figure for all slots at once. A slot is a slice, and a metric that is not sliced has one.

        Every figure has a leading axis of slots. Further axes give a figure for each index, which takes the place
        of "{}" in the name, or else follows it. A costly figure may be a function of no arguments. It is called,
        and the cells and rows that it reads cross between ranks, only if `only=` wants it. It must give one number
        a slot, unless its name has a "{}".

        Args:
            totals: Each field's total by name, with a leading axis of slots.
        """
        raise NotImplementedError(f"{type(self).__name__} must define figures().")

    def totals(self) -> Mapping[str, Any]:
        """Give this rank's totals as `figures` sees them, for a curve or a matrix. Kept rows come as they are.

        Example:
            >>> metric = fm.Mean()
            >>> metric.update([1.0, 3.0])
            >>> metric.totals()["count"].tolist()
            [2]
        """
        with LOCK:
            refuse_read([self._own_store])
        return Totals(self._declaration, self._own_plan.copies()[0].accumulators)

    def calculate(self) -> Mapping[str, Any]:
        """Give what `figures` gives. A subclass may add to that."""
        return self._own_plan.local_table().flat()

    def _update_plan(self) -> Plan:
        return self._own_plan

    @cached_property
    def _own_plan(self) -> Plan:
        """Its fields alone, as `super().update` and `super().calculate` of a subclass see them."""
        entry = self._declared_entry()
        return Plan(
            Layout([self._own_store], [""], [entry], self._declaration.signature, {}, [("", range(1))], [])
        )

    def _declared_entry(self) -> Entry:
        if "_declaration" not in vars(self):
            raise InputError(
                f"{type(self).__name__}.__init__ must call super().__init__(columns=..., fields=...)."
            )
        is_built_in, declared = self._is_built_in(), self._declaration
        likeness = ascii((type(self), self._options)) if is_built_in else None
        return Entry(
            weakref.ref(self),
            (self._own_store,),
            (Home(0, ""),),
            declared,
            declared.signature,
            True,
            is_built_in,
        )._replace(likeness=likeness)

    def _own_entry(self) -> Entry:
        kind, entry = type(self), self._declared_entry()
        entry = entry._replace(own_calculate=kind.calculate is not RowMetric.calculate)
        if not has_own_update(kind):
            return entry
        own, base = signature_of_update(cast(type, kind)), self._declaration.signature
        if own.is_open:  # It is taken to pass its arguments on.
            own = own.adding(base.names, False)._replace(positional=own.positional or base.positional)
        return entry._replace(signature=own, own_update=True)

    def _merge_spec(self, parts: Spec) -> Spec:
        if self._is_built_in():
            return super()._merge_spec(parts)
        base = built_in_base(type(self))
        extends = base and {"kind": base.__name__, "options": self._declared_options}
        return {
            **super()._merge_spec(dict(sorted({**field_specs(self), **parts}.items()))),
            "extends": extends,
        }

    def _named_parts(self) -> Mapping[str, Part]:
        return {**vars(self).get("_field_counters", {}), **self._parts}

    def _counter(self, name: str, shape: object, dtype: DTypeLike, reduce: str) -> Counter:
        if (
            "_declaration" in vars(self)
            and name in self._declaration.fields
            and name not in self._field_counters
        ):
            raise InputError(f"{name!r} is a field, and not a counter.")
        return super()._counter(name, shape, dtype, reduce)

    def _applies_own_nan_policy(self) -> bool:
        return False

    def _nan_reasons(self, figure: str) -> dict[str, bool]:
        totals = Totals(self._declaration, self._own_store.accumulators)
        return {why: bool(np.all(v)) for why, v in declared_figures.why_nan(self, totals, figure).items()}

    def _pickled(self) -> tuple[dict[str, object] | None, dict[str, Any]]:
        if self._is_built_in():
            return super()._pickled()
        base, state = built_in_base(type(self)), super()._pickled()[1]
        state["arrays"] = self._own_plan.state_dict()
        if base is None:
            declared = {"columns": self._declaration.columns, "fields": self._declaration.fields}
            return {**declared, "nan_policy": self._nan_policy}, state
        # The base's constructor makes its private attributes again.
        private = {name for name in vars(base(**self._declared_options)) if name[0] == "_"} - {
            "_options",
            "_argument_texts",
        }
        state["attributes"] = {n: v for n, v in state["attributes"].items() if n not in private}
        return self._declared_options, state

    def _unpickle(self, first: dict[str, Any] | None, second: dict[str, Any]) -> None:
        if not self._is_built_in():
            (built_in_base(type(self)) or RowMetric).__init__(self, **(first or {}))
            self._own_plan.load(second["arrays"], type(self).__name__, stays_global=True)
        super()._unpickle(first, second)


def field_specs(metric: RowMetric) -> Spec:
    return {name: field.spec() for name, field in metric._declaration.all_fields.items()}  # noqa: SLF001
