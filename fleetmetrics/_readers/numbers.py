"""Turns cells into numbers. What cannot be read becomes NaN."""

from __future__ import annotations

import re

import numpy as np
import pyarrow as pa

from .._base.types import Array
from .arrays import filled, from_numpy, matching, spread, trimmed, values

NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[iI]nf(?:inity)?)"
_WITH_COMMA = r"^[-+]?\d+,\d+(?:[eE][-+]?\d+)?$"
#: 1,234 or 1.234, which is a thousand times larger in the other convention.
THOUSANDS = r"^[-+]?[1-9]\d{{0,2}}[{}]\d{{3}}$"


def shows_decimal_comma(cell: str) -> bool:
    return bool(re.match(_WITH_COMMA, cell.strip()) and not re.match(THOUSANDS.format(","), cell.strip()))


def has_decimal_commas(cells: pa.Array) -> bool:
    cells = cells.dictionary if pa.types.is_dictionary(cells.type) else cells
    if cells.type != pa.string() or b"," not in (cells.buffers()[2] or pa.py_buffer(b"")).to_pybytes():
        return False
    text = trimmed(cells)
    return bool((matching(text, _WITH_COMMA) & ~matching(text, THOUSANDS.format(","))).any())


def is_numeric(cells: pa.Array) -> bool:
    return any(test(cells.type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean))


def numbers(cells: pa.Array, decimal_comma: bool = False, words: bool = False) -> Array:
    """Give floats, or integers as the file holds them. With `words`, true is 1 and false is 0."""
    if pa.types.is_dictionary(cells.type):
        return spread(floats(numbers(cells.dictionary, decimal_comma, words)), cells, np.nan)
    if is_numeric(cells):
        found = values(cells)
        return np.where(filled(cells), floats(found), np.nan) if cells.null_count else found
    if pa.types.is_nested(cells.type):
        return np.full(len(cells), np.nan)
    if not decimal_comma or pa.types.is_decimal(cells.type):
        try:
            return numbers(cells.cast(pa.float64(), safe=False))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            pass
    return _from_text(trimmed(cells), decimal_comma, words)


def floats(found: Array) -> Array:
    return found if found.dtype in (np.float32, np.float64) else found.astype(np.float64)


def _from_text(text: pa.Array, decimal_comma: bool, words: bool) -> Array:
    import pyarrow.compute as pc

    readable = np.ones(len(text), bool)
    if decimal_comma:
        readable = ~matching(text, THOUSANDS.format("."))
        text = pc.replace_substring(text, ",", ".")
    for word, digit in (("true", "1"), ("false", "0")) if words else ():
        text = pc.replace_substring_regex(text, f"(?i)^{word}$", digit)
    readable &= matching(text, f"^{NUMBER}$")
    found = np.full(len(text), np.nan)
    found[readable] = values(text.filter(from_numpy(readable)).cast(pa.float64()))
    return found
