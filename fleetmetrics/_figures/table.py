"""The figures of one call. Their flat names are made last, and nothing parses one back."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np

from .._base.errors import InputError
from .._base.paths import join
from .._base.types import Array, Figures
from .reasons import Why, first_reasons, sentences, unknown
from .selection import EVERYTHING, Selection


class Block(NamedTuple):
    """The figures of one metric: for each name, a value for each slot. None is no figure."""

    columns: dict[str, list[Any]]
    #: The path of the metric, or of the `Sliced` that holds it.
    path: str = ""
    #: The key of each slot, and the metric's path within a slice.
    keys: list[Any] | None = None
    inner: str = ""
    why: Why = unknown
    #: Under error bars, a function for each estimate, which gives its `Jackknife`.
    jackknives: dict[str, Callable[[], Any]] | None = None

    def names(self) -> list[str]:
        if self.keys is None:
            return [join(self.path, name) for name in self.columns]
        start, ends = f"{self.path}/" if self.path else "", [join(self.inner, name) for name in self.columns]
        return [f"{start}{key}/{end}" for key in map(key_text, self.keys) for end in ends]

    def values(self) -> list[Any]:
        return list(chain.from_iterable(zip(*self.columns.values(), strict=True)))


class Figure(NamedTuple):
    #: The flat name.
    name: str
    metric: str
    #: The slice's key as text, or None for a figure of all rows.
    slice: str | None
    #: The name within the metric. It is empty for a counter of one number.
    figure: str
    value: int | float


def columns_of(name: str, values: Array) -> dict[str, list[Any]]:
    """Give a column for each index after the axis of slots. It takes the place of "{}" in the name, or follows it."""
    if values.ndim == 1:
        return {name: values.tolist()}
    indices = ["/".join(map(str, index)) for index in np.ndindex(values.shape[1:])]
    names = [name.replace("{}", index) if "{}" in name else join(name, index) for index in indices]
    return dict(zip(names, values.reshape(len(values), len(names)).T.tolist(), strict=True))


def key_text(key: Any) -> str:
    return "/".join(map(str, key)) if type(key) is tuple else str(key)


def natural_order(key: str) -> list[str | int]:
    """Sorts the keys of slices with "9" before "10"."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d{1,30})", key))]


class Table:
    def __init__(self, blocks: list[Block], selection: Selection = EVERYTHING) -> None:
        self.blocks, self.selection = blocks, selection

    def __iter__(self) -> Iterator[Figure]:
        for block in self.blocks:
            metric, keys = (
                join(block.path, block.inner),
                [None] if block.keys is None else map(key_text, block.keys),
            )
            places = ((key, figure) for key in keys for figure in block.columns)
            for name, (key, figure), value in zip(block.names(), places, block.values(), strict=True):
                if value is not None and self.selection.matches(name):
                    yield Figure(name, metric, key, figure, value)

    def notes(self) -> list[str]:
        """Say why figures are NaN, where that is known."""
        return sentences(self._undefined())

    def _undefined(self) -> Iterator[tuple[str, str | None, str, str]]:
        for block in self.blocks:
            keys = [None] if block.keys is None else list(map(key_text, block.keys))
            for figure, values in block.columns.items():
                if all(value == value for value in values):
                    continue
                with np.errstate(all="ignore"):
                    reasons = first_reasons(block.why(figure), len(keys))
                names = block._replace(columns={figure: values}).names()
                for name, key, value, reason in zip(names, keys, values, reasons, strict=True):
                    if reason and value != value and self.selection.matches(name):
                        yield join(block.path, block.inner), key, figure, reason

    def flat(self) -> Figures:
        names, values, wanted, regex = list[str](), list[Any](), list[bool](), self.selection.regex
        for block in self.blocks:
            if block.keys is None:
                own, is_wanted = _chosen_of_all_rows(block.path, tuple(block.columns), regex)
                values += chain.from_iterable(block.columns.values())
            else:
                own, is_wanted = _chosen(block.names(), regex)
                values += block.values()
            names += own
            wanted += is_wanted
        values = list(compress(values, wanted))
        if None in values:
            names = [name for name, value in zip(names, values, strict=True) if value is not None]
            values = [value for value in values if value is not None]
        figures = dict(zip(names, values, strict=True))
        if len(figures) != len(names):
            _refuse_repeats([figure.name for figure in self])
        return figures


def _chosen(names: list[str], regex: re.Pattern[str]) -> tuple[list[str], list[bool]]:
    wanted = list(map(bool, map(regex.match, names))) if regex.pattern else [True] * len(names)
    return list(compress(names, wanted)), wanted


@lru_cache(maxsize=4096)
def _chosen_of_all_rows(
    path: str, figures: tuple[str, ...], regex: re.Pattern[str]
) -> tuple[list[str], list[bool]]:
    return _chosen([join(path, figure) for figure in figures], regex)


def _refuse_repeats(names: list[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise InputError(
                f"Two figures would be named {name!r}. Rename the entry or key that has a '/'. If a slice's key is "
                "also a class, give the keys as text, such as 'site3', or leave out the figures per class."
            )
        seen.add(name)


def combine(*groups: Figures) -> Figures:
    _refuse_repeats([name for group in groups for name in group])
    return {name: value for group in groups for name, value in group.items()}
