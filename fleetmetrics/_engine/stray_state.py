"""Warns when a user's metric keeps rows' results in a plain attribute, which no other rank ever sees."""

from __future__ import annotations

import numbers
from collections import deque
from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np

from .._errors import warn
from .holder import Holder

_GROWING = (list, deque, set, bytearray)
#: Of a large attribute, only about this many elements are compared.
_SAMPLE = 4096


def _fingerprint(value: Any, depth: int = 2) -> Any:
    """Give something that differs once the value has changed, or None if it can hold no results."""
    if value is None or isinstance(value, (bool, str, Holder)):
        return None
    if isinstance(value, numbers.Number):
        return repr(value)
    if isinstance(value, np.ndarray):
        return value.shape, value.flat[:: max(value.size // _SAMPLE, 1)].tobytes()
    if isinstance(value, (*_GROWING, tuple, Mapping)):
        items = islice(value.values() if isinstance(value, Mapping) else value, _SAMPLE if depth else 0)
        return len(value), [_fingerprint(item, depth - 1) for item in items]
    # PyTorch counts the changes that are made to a tensor in place.
    return (id(value), getattr(value, "_version", 0)) if hasattr(type(value), "__array__") else None


def fingerprints(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _fingerprint(value) for name, value in attributes.items()}


def warn_of_changes(kind: type, before: dict[str, Any], attributes: Mapping[str, Any]) -> None:
    for name, now in fingerprints(attributes).items():
        if before.get(name) not in (None, now):
            field = (
                "To keep rows, declare a RowsBy field, and to count values a Counts field, in a fm.RowMetric."
                if isinstance(attributes[name], (*_GROWING, Mapping))
                else f"Declare it with self.counter({name!r}), or as a Sum field of a fm.RowMetric."
            )
            warn(
                f"{kind.__name__}.{name} changes in an update, but is no state: it holds only this rank's rows, "
                f"and is never reduced, reset, sliced or dumped. {field}"
            )
