"""Turns cells that name a class into numbers. A missing or unknown class becomes NaN."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from .._base.types import Array
from .arrays import spread

_MISSING = ("", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n")


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


def class_name(text: str) -> str:
    """1, 1.0 and 1,0 are one class. So are true and True."""
    name = normalize("NFC", text).strip()
    if name.casefold() in ("true", "false"):
        return name.casefold()
    try:
        number = float(name.replace(",", "."))
    except ValueError:
        return name
    return str(int(number)) if number.is_integer() and abs(number) < 2**53 and "_" not in name else name


def _loosely(name: str) -> float | str:
    word = name.casefold()
    try:
        return float({"true": "1", "false": "0"}.get(word, word.replace(",", ".")))
    except ValueError:
        return word


def is_same_class(one: str, other: str) -> bool:
    """As --positive compares: in any case, and with true as 1."""
    return _loosely(class_name(one)) == _loosely(class_name(other))


def short_names(classes: Sequence[str]) -> list[str]:
    """Give the classes that columns such as `prob_1`, `prob_2` or `.pred_cat`, `.pred_dog` are named after."""
    start = re.sub(r"-?\d*$", "", os.path.commonprefix([*classes]))  # noqa: RUF071
    if not all(name[len(start) :].lstrip("-").isdecimal() for name in classes):
        start = re.sub(r"[^\W_]*$", "", start)
    # A file with no header has its columns' numbers for names.
    return [*classes] if start == "column " else [class_name(name[len(start) :]) for name in classes]


def as_labelled(classes: list[str], labels: set[str]) -> list[str]:
    """Give the names that the labels use, where those are words such as `cat` for the column `prob_cat`."""
    short = short_names(classes)
    words = {label.casefold() for label in labels if not label.lstrip("-").isdecimal()}
    uses_short, uses_whole = (not words.isdisjoint(map(str.casefold, names)) for names in (short, classes))
    return short if uses_short and not uses_whole and all(short) else classes


def are_places(classes: Sequence[str]) -> bool:
    """Whether a number in a cell stands for a place among these classes, since none of them is a number."""
    return not any(name.lstrip("-").isdecimal() for name in (*classes, *short_names(classes)))


class Named:
    """A column of classes, by its distinct values."""

    def __init__(self, cells: pa.Array) -> None:
        cells = pa.nulls(len(cells), pa.string()) if pa.types.is_nested(cells.type) else cells
        self._encoded = cells if pa.types.is_dictionary(cells.type) else cells.dictionary_encode()
        distinct = self._encoded.dictionary
        texts = (distinct if distinct.type == pa.string() else distinct.cast(pa.string())).to_pylist()
        self._names = [class_name(text or "") for text in texts]

    def present(self) -> set[str]:
        """A file's dictionary may list values that no row has."""
        codes = spread(np.arange(len(self._names)), self._encoded, len(self._names))
        counts = np.bincount(codes, minlength=len(self._names))
        names = (name for name, count in zip(self._names, counts, strict=False) if count)
        return {name for name in names if name.casefold() not in _MISSING}

    def equal_to(self, positive: str) -> Array:
        """Give 1 for the positive class, and 0 for any other."""
        found = [
            1 if name and is_same_class(name, positive) else np.nan if name.casefold() in _MISSING else 0
            for name in self._names
        ]
        return spread(np.array(found, np.float32), self._encoded, np.nan)

    def ids(self, classes: Sequence[str]) -> Array:
        """Give each class's place in `classes`. If none of those is a number, a number is a place already."""
        exact = {name: place for names in (short_names(classes), classes) for place, name in enumerate(names)}
        folded = {name.casefold(): place for name, place in exact.items()}
        folded = folded if len(folded) == len(exact) else {}
        if are_places(classes):
            exact.update({str(place): place for place in range(len(classes))})
        found = [exact.get(name, folded.get(name.casefold(), np.nan)) for name in self._names]
        return spread(np.array(found, np.float64), self._encoded, np.nan)


def in_order(names: set[str]) -> list[str]:
    """Numbers by value, and then words."""
    return sorted(
        names, key=lambda name: (0, int(name), "") if name.removeprefix("-").isdecimal() else (1, 0, name)
    )
