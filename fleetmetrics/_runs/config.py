"""A run's settings, as plain JSON."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from .._base.errors import InputError

Setting = str | int | float | bool | None | list["Setting"] | dict[str, "Setting"]
Config = dict[str, Setting]


def _plain(value: object) -> Setting:
    if isinstance(value, (np.generic, np.ndarray)):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(name): _plain(each) for name, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(each) for each in value]
    if value is None or isinstance(value, (str, int)) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value)


def config_of(given: object) -> Config:
    """A copy, in which what JSON cannot hold, such as a path or a NaN, is text."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise InputError(
            f"config is a {type(given).__name__}. It must be a dict of settings, such as vars(args)."
        )
    return {str(name): _plain(value) for name, value in given.items()}
