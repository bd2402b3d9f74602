"""A metric of the most recent updates."""

from __future__ import annotations

import math
from typing import Any

from .._errors import InputError
from .._inputs.arrays import to_array, whole_number
from .._state.part import LOCK, export, fields, holds
from .._state.window import Window
from .._types import Figures, Spec
from .base import Metric
from .sliced import Sliced, empty_copy

MOST_UPDATES = 10_000_000
#: A state up to this size is always cheap enough to keep for each update.
_SMALL_STATE = 4096


class _Replay:
    """An update kept as its rows, where those are smaller than the state that they would make."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.args = [None if value is None else to_array(value, "An argument").copy() for value in args]
        self.kwargs = {name: None if v is None else to_array(v, name).copy() for name, v in kwargs.items()}

    def __call__(self, metric: Metric) -> None:
        metric.update(*self.args, **self.kwargs)


def _cost_of_state(template: Metric) -> float:
    """The bytes that keeping an update as a state would take, or 0 if it must be kept so."""
    if isinstance(template, Sliced):  # Each row may bring a slice of its own.
        return math.inf if template._overall._built_in else 0
    return template._nbytes() if template._built_in else 0  # A user's update might not give the same twice.


class Windowed(Metric):
    """The figures of `metric` over each rank's last `size` updates."""

    _final = True

    def __init__(self, metric: Metric, size: int) -> None:
        template = empty_copy(metric, "Windowed")
        if holds(template, Window):
            raise InputError("Windowed cannot wrap Windowed. Use one window, or two side by side in a Scope.")
        self._options["size"] = size = whole_number(size, "size", 1, MOST_UPDATES)
        self._nan_policy = template._nan_policy
        self._window = self._parts["window"] = Window(template, size)
        self._state_bytes = _cost_of_state(template)

    def update(self, *args: Any, **kwargs: Any) -> None:
        """Add one update, as the metric takes it. An empty batch is an update too."""
        window = self._window
        if self._state_bytes > _SMALL_STATE and self._rows_are_smaller([*args, *kwargs.values()]):
            with LOCK:
                window.checker().update(*args, **kwargs)
                window.updates.append(_Replay(args, kwargs))
        else:
            alone = window.template._clone(empty=True)
            alone.update(*args, **kwargs)
            with LOCK:
                window.updates.append(export(alone))

    def _rows_are_smaller(self, values: list[Any]) -> bool:
        return sum(to_array(v, "An argument").nbytes for v in values if v is not None) < self._state_bytes

    def recent(self) -> Metric:
        """Give the metric of the updates in the window, as a copy."""
        window = self._snapshot()._window
        total = window.total()
        for field in fields(total):
            field._is_global = window._is_global
        return total

    def calculate(self) -> Figures:
        return self._window.total()._figures("")

    def _describe(self) -> Spec:
        return {**super()._describe(), "metric": self._window.template._describe()}
