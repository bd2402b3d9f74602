"""Named metrics, counters and scopes, which are fed, reduced and dumped together."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

from numpy.typing import DTypeLike

from .._base.errors import InputError
from .counter import Counter
from .declaration import check_name
from .layout import Layout, joined
from .metric_or_scope import MetricOrScope
from .part import Part, empty_copy, layout_of, plan_of
from .untraced import untraced


class Scope(MetricOrScope, MutableMapping[str, Any]):
    """A mapping of names to metrics, counters and scopes, which are fed, reduced and dumped together.

    Every rank has the same names, in any order. Figures are named `"<name>/<figure>"`, and a counter's `"<name>"`
    or `"<name>/<index>"`.

    Args:
        entries: The metrics, counters and scopes to start with, by name.

    Example:
        >>> scope = fm.Scope({"click": fm.AUC(), "loss": fm.Mean()})
        >>> scope.observe([0.9, 0.2], [1, 0], value=[0.1, 0.3])
        >>> scope.compute_local(only=["click/auc", "loss/mean"])
        {'click/auc': 1.0, 'loss/mean': 0.2}
    """

    def __init__(self, entries: Mapping[str, Any] | None = None) -> None:
        self._parts, self._parts_version = {}, [0]
        self.update(entries or {})

    @untraced
    def observe(
        self, pred: object = None, label: object = None, weight: object = None, **columns: object
    ) -> None:
        """Update every metric within, each with the columns that its `update` names: all of them, or none.

        A column may be a dict with a value for each entry of this scope, such as each task of a model. One that no
        metric takes, or that a metric lacks, is an `InputError`. Counters are left alone.

        Args:
            pred: The predictions.
            label: The labels.
            weight: One number, a number for each row, or a mask. A row of weight 0 is padding.
            columns: Any others, by name, such as `value`, `group`, `unit` or the keys of slices.

        Example:
            >>> scope = fm.Scope({"click": fm.AUC(), "buy": fm.AUC()})
            >>> scope.observe({"click": [0.9, 0.2], "buy": [0.1, 0.4]}, [1, 0])
            >>> scope.compute_local(only="*/auc")
            {'click/auc': 1.0, 'buy/auc': 0.0}
        """
        plan_of(self).observe({"pred": pred, "label": label, "weight": weight, **columns})

    def counter(
        self, name: str, shape: int | tuple[int, ...] = (), dtype: DTypeLike = "float64", reduce: str = "sum"
    ) -> Counter:
        """Get or create a `Counter`.

        Args:
            name: Its name in this scope.
            shape: The shape of its array. By default it is one number.
            dtype: "float64" or "int64". An integer counter refuses a fraction or an overflow.
            reduce: How values and ranks combine: "sum", "max" or "min".

        Example:
            >>> scope = fm.Scope()
            >>> scope.counter("slowest", reduce="max").update(0.25)
            >>> scope.compute_local()
            {'slowest': 0.25}
        """
        return self._counter(name, shape, dtype, reduce)

    def __getitem__(self, name: str) -> Any:
        return self._parts[name]

    def __setitem__(self, name: str, entry: object) -> None:
        if not isinstance(entry, Part):
            raise InputError(
                f"{name!r} is given {entry!r}, and a scope holds metrics, counters and scopes. "
                f"For a number, use scope.counter({name!r}) and change it with += or update(x)."
            )
        if self._parts.get(name) is entry:  # `+=` assigns a counter to itself.
            return
        if any(version is self._parts_version for version in plan_of(entry).versions):
            raise InputError(f"{name!r} would put this scope inside itself.")
        self._set_part(check_name(name), entry)

    def __delitem__(self, name: str) -> None:
        if name not in self._parts:
            raise KeyError(name)
        self._set_part(name, None)

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)

    def __repr__(self) -> str:
        return f"Scope({self._parts!r})"

    def _flat_layout(self) -> Layout:
        layout = joined({name: layout_of(part) for name, part in list(self._parts.items())})
        return layout._replace(versions=[self._parts_version, *layout.versions])

    def _empty_copy(self) -> Scope:
        """One object under two names becomes two."""
        twin = super()._empty_copy()
        twin.update({name: empty_copy(part) for name, part in self._parts.items()})
        return twin

    def _pickled(self) -> tuple[object, ...]:
        return self._parts, {
            n: v for n, v in self._copied_attributes().items() if n not in ("_parts", "_parts_version")
        }

    def _unpickle(self, first: dict[str, Part], second: dict[str, Any]) -> None:
        vars(self).update(second, _parts=dict(first), _parts_version=[0])


_GLOBAL = Scope()


def global_scope() -> Scope:
    """Give the scope in which `fleet.sum` and its siblings look up a name by default.

    Example:
        >>> fm.global_scope().counter("steps", dtype="int64").update(3)
        >>> int(fleet.sum("steps"))
        3
        >>> del fm.global_scope()["steps"]
    """
    return _GLOBAL
