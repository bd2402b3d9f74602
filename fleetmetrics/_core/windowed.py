"""A metric of the most recent updates."""

from __future__ import annotations

from .._base.errors import InputError
from .._inputs.arrays import whole_number
from .._storage.store import Store
from .._storage.window import Window
from .metric import built_in
from .part import plan_of
from .wrapper import T, Wrapper, byte_limit, holds, is_window

MOST_UPDATES = 10_000_000


@built_in
class Windowed(Wrapper[T]):
    """The figures of a metric or a scope over each rank's last `size` updates. An empty batch is an update too.

    Each update is kept apart, so the figures cannot drift. Windows merge with their newest updates aligned.

    Args:
        metric: A metric or a scope. An empty copy of it is kept.
        size: The number of updates.
        max_bytes: The most memory on one rank. The default is 8 GiB.

    Example:
        >>> recent = fm.Windowed(fm.Mean(), 2)
        >>> for loss in (9.0, 4.0, 2.0):
        ...     recent.update(loss)
        >>> recent.compute_local()["mean"]
        3.0
    """

    _is_final = True

    def __init__(self, metric: T, size: int, *, max_bytes: int | None = None) -> None:
        self._options["size"] = size = whole_number(size, "size", 1, MOST_UPDATES)
        self._max_bytes, inner = byte_limit(max_bytes), self._inner_layout(metric)
        if holds(inner, is_window):
            raise InputError("Windowed cannot wrap Windowed. Use one window, or two side by side in a Scope.")
        spec, inner = {"kind": "Windowed", "options": {"size": size}, "metric": inner.spec}, inner.regrouped()
        windows: list[Store] = [
            Window(store, path, size, self._max_bytes)
            for store, path in zip(inner.stores, inner.paths, strict=True)
        ]
        self._wrap(
            inner._replace(stores=windows, paths=["window"] * len(windows)).as_one(spec, inner.signature)
        )

    def recent(self) -> T:
        """Give the metric of the updates in the window, as a copy."""
        first, *others = plan_of(self).copies()
        return self._unwrapped(first.total(), [store.total() for store in others], first.origin.marks)

    def _constructor_options(self) -> dict[str, object]:
        return {**super()._constructor_options(), "max_bytes": self._max_bytes}
