"""The one way to write a metric: declare its columns and fields, and give each row's terms and its figures."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .. import _kernels
from .._errors import InputError
from .._inputs.columns import Column
from .._inputs.rows import Rows
from .._state.change import LOCK
from .._state.counts import Dense
from .._state.snapshots import snapshot
from .._types import Spec
from .counter import counter_over
from .declared import Declared, Kernel, Layout, Totals
from .definition import Definition, local_table
from .fields import Field, Sum
from .metric import ENGINE_UPDATES, Metric, engine_update
from .own_code import OwnCode
from .signature import Signature
from .tree import check_name

if TYPE_CHECKING:
    from .._reduce.groups import Groups


def _layout(columns: Mapping[str, Column], fields: Mapping[str, Field], nan_policy: str) -> Layout:
    for what, given, base, reserved in (
        ("column", columns, Column, ("weight",)),
        ("field", fields, Field, ("count", "omitted")),
    ):
        for name, each in given.items():
            if check_name(name) in reserved:
                raise InputError(f"No {what} may be named {name!r}. Every metric has that already.")
            if not isinstance(each, base):
                example = "fm.Real()" if base is Column else "fm.Sum()"
                raise InputError(f"The {what} {name!r} is {each!r}. It must be a {what}, such as {example}.")
    if not columns:
        raise InputError("columns is empty. A metric takes at least one.")
    positional = (*(name for name, column in columns.items() if not column.is_keyword), "weight")
    signature = Signature(positional, frozenset([*columns, "weight"]), frozenset(columns))
    counts = ("count", "omitted") if nan_policy == "omit" else ("count",)
    key = str([(name, type(column), vars(column)) for name, column in columns.items()])
    return Layout(dict(columns), dict(fields), counts, signature, sys.intern(key))


class RowMetric(Metric):
    """Extend this, declare `columns` and `fields`, and write `terms` and `figures`.

    `update` takes the columns in their order, and then `weight`. Conversion, checks, weights, masks, `nan_policy`,
    slices, windows, ranks and files need no code. `options` holds any settings, besides the constructor's
    arguments, on which ranks and files must agree.
    """

    _fused_kernel: Kernel | None = None

    def __init__(
        self,
        *,
        columns: Mapping[str, Column],
        fields: Mapping[str, Field],
        nan_policy: str = "raise",
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self._options.update(options or {})
        super().__init__(nan_policy=nan_policy)
        self._declared_layout = _layout(columns, fields, nan_policy)
        counts = dict.fromkeys(self._declared_layout.counts, Sum(dtype="int64", weighted=False))
        # A fused kernel finds the fields' arrays first among the children, whatever a subclass declared earlier.
        stores = {name: field.store() for name, field in {**fields, **counts}.items()}
        self._live_store.children = {
            **stores,
            **{n: s for n, s in self._live_store.children.items() if n not in stores},
        }
        self._parts.update(
            {name: counter_over(store) for name, store in stores.items() if isinstance(store, Dense)}
        )

    def terms(self, rows: Rows) -> Mapping[str, Any]:
        """Give, for each field, what each row adds to it. `rows[name]` is a checked column of the rows that count.

        The engine applies the weights. To refuse a batch, call `rows.require(name, good, what)`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define terms().")

    def group_terms(self, groups: Groups) -> Mapping[str, Any]:
        """With a `RowsBy` field: give a number for each group, under each name. `figures` sees their sums."""
        raise NotImplementedError(
            f"{type(self).__name__} has a RowsBy field, and so must define group_terms()."
        )

    def figures(self, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        """Give each figure for all slots at once. Every total has a leading axis of slots, and so has every figure.

        Further axes give a figure for each index, which takes the place of "{}" in the name, or else follows it.
        A costly figure may be a function of no arguments, which is called only if `only=` wants that figure.
        """
        raise NotImplementedError(f"{type(self).__name__} must define figures().")

    @engine_update
    def update(self, *args: Any, **kwargs: Any) -> None:
        """Add rows: the declared columns, and optionally `weight`."""
        self._feed_arguments(args, kwargs, self._declared())

    def calculate(self) -> Mapping[str, Any]:
        return local_table(self._declared(), snapshot(self._live_store)).flat()

    def _local_totals(self) -> Totals:
        """Give this rank's totals as `figures` sees them, for a curve or a matrix. Kept rows have none."""
        return Totals(self._declared_layout, snapshot(self._live_store))

    def _fuse(self, kernel: str, *options: Any) -> None:
        """Let a C kernel stand in for `terms`, unless a subclass has other terms."""
        if type(self).terms.__module__.startswith("fleetmetrics."):
            self._fused_kernel = Kernel(kernel, options)

    def _add_columns(self, *columns: Any) -> None:
        """Add the columns and the weight, given by position. This is `update` with the least overhead."""
        kernel = self._fused_kernel
        if kernel and (tally := getattr(_kernels.active, kernel[0])(*kernel[1], *columns)):
            with LOCK:
                tally.add_to(self._live_store.arrays or self._live_store.field_arrays())
        else:
            self._feed_arguments(columns, {}, self._declared())

    def _applies_own_nan_policy(self) -> bool:
        return False

    def _own_spec(self) -> Spec:
        fields = self._declared_layout.fields.items()
        return self._describe(
            lambda: {name: field.spec() for name, field in fields if name not in self._parts}
        )

    def _watched_terms(self, rows: Rows) -> Mapping[str, Any]:
        return self._watched(lambda: self.terms(rows))

    def _declared(self) -> Declared:
        if "_declared_layout" not in self.__dict__:
            raise InputError(
                f"{type(self).__name__}.__init__ must call super().__init__(columns=..., fields=...)."
            )
        terms = self.terms if self._is_built_in() else self._watched_terms
        return Declared(self, self._declared_layout, self._fused_kernel, self._own_spec, terms)

    def _engine_definition(self) -> Definition:
        kind = type(self)
        own_update, own_calculate = (
            kind.update not in ENGINE_UPDATES,
            kind.calculate is not RowMetric.calculate,
        )
        if own_update or own_calculate:
            return OwnCode(self, self._own_spec, self._declared(), own_update, own_calculate)
        return self._declared()
