"""Figures of each class, and their means. An array's axes are the slots and then the classes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from .._types import Array


def macro(values: Array) -> Array:
    """The mean over the classes that have a figure."""
    has_one = ~np.isnan(values)
    mean: Array = np.where(has_one, values, 0).sum(axis=1) / has_one.sum(axis=1)
    return mean


def class_figures(found: Mapping[str, Callable[[], Array]], per_class: bool) -> dict[str, Any]:
    """Give the macro mean of each figure, and perhaps each class's own. None is found unless it is wanted."""
    means = {name: partial(lambda find: macro(find()), find) for name, find in found.items()}
    return {**means, **({f"{{}}/{name}": find for name, find in found.items()} if per_class else {})}
