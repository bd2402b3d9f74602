"""Turns a column's cells into numbers, labels or keys. What cannot be read becomes NaN or None."""

from __future__ import annotations

from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._types import Array

NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[iI]nf(?:inity)?)"
_WITH_COMMA = r"^[-+]?\d+,\d+(?:[eE][-+]?\d+)?$"
#: 1,234 or 1.234, which is a thousand times larger in the other convention.
THOUSANDS = r"^[-+]?[1-9]\d{{0,2}}[{}]\d{{3}}$"


def _is_text(cells: Any) -> bool:
    kinds = pa.types
    return not any(test(cells.type) for test in (kinds.is_integer, kinds.is_floating, kinds.is_boolean))


def as_text(cells: Any) -> Any:
    return pc.utf8_trim_whitespace(cells.cast(pa.string()))


def floats(array: Any) -> Array:
    """Through DLPack, since to_numpy imports pandas if it is there, which takes longer than most files do."""
    array = array if array.type == pa.float32() else array.cast(pa.float64(), safe=False)
    return np.from_dlpack(array.fill_null(np.nan) if array.null_count else array)


def flags(array: Any) -> Array:
    return floats(array) == 1


class Numbers:
    """Reads one file's numbers, which use one decimal mark throughout."""

    def __init__(self) -> None:
        self._decimal_comma = False

    def read(self, columns: dict[str, Any]) -> dict[str, Array]:
        values, texts = {}, {}
        for role, cells in columns.items():
            try:
                if self._decimal_comma and _is_text(cells):
                    raise pa.ArrowInvalid
                values[role] = floats(cells)
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
                texts[role] = as_text(cells)
        was_comma = self._decimal_comma
        self._decimal_comma |= any(self._shows_decimal_comma(text) for text in texts.values())
        if self._decimal_comma and not was_comma:
            return self.read(columns)
        return {**values, **{role: self._read_slowly(text, role) for role, text in texts.items()}}

    @staticmethod
    def _shows_decimal_comma(text: Any) -> bool:
        return bool((_matching(text, _WITH_COMMA) & ~_matching(text, THOUSANDS.format(","))).any())

    def _read_slowly(self, text: Any, role: str) -> Array:
        readable = np.ones(len(text), bool)
        if self._decimal_comma:
            readable = ~_matching(text, THOUSANDS.format("."))
            text = pc.replace_substring(text, ",", ".")
        if role != "score":
            for word, digit in (("true", "1"), ("false", "0")):
                text = pc.replace_substring_regex(text, f"(?i)^{word}$", digit)
        readable &= _matching(text, f"^{NUMBER}$")
        values = np.full(len(text), np.nan)
        values[readable] = floats(text.filter(pa.array(readable)))
        return values


def _matching(text: Any, pattern: str) -> Array:
    return flags(pc.match_substring_regex(text, pattern))


def _each_distinct(cells: Any) -> tuple[list[str | None], Array]:
    encoded = as_text(cells).dictionary_encode(null_encoding="encode")
    return [
        normalize("NFC", text) if text else None for text in encoded.dictionary.to_pylist()
    ], np.from_dlpack(encoded.indices)


def keys(cells: Any) -> tuple[Array, Array]:
    """Give the cells as text, so that 007 is not 7 and all files agree, and which of them are filled."""
    distinct, codes = _each_distinct(cells)
    return np.array(distinct, object)[codes], np.array([text is not None for text in distinct], bool)[codes]


def _canonical(label: str) -> float | str:
    word = normalize("NFC", label).strip().casefold()
    try:
        return float({"true": "1", "false": "0"}.get(word, word.replace(",", ".")))
    except ValueError:
        return word


def equal_to(cells: Any, positive: str) -> Array:
    """Give 1 for the positive label, 0 for any other, and NaN for a missing one."""
    distinct, codes = _each_distinct(cells)
    wanted, missing = _canonical(positive), ("na", "n/a", "#n/a", "nan", "null", "\\n")
    labels = [
        1.0
        if text and _canonical(text) == wanted
        else np.nan
        if not text or text.casefold() in missing
        else 0.0
        for text in distinct
    ]
    return np.array(labels, np.float64)[codes]
