"""Turns cells into keys, which are equal when their text is: 007 is not 7, and every kind of file agrees.

Keys are a pyarrow array of strings, of strings by dictionary, or of int64 that stand for their text. A missing one
is null.
"""

from __future__ import annotations

from unicodedata import normalize

import numpy as np
import pyarrow as pa

from .._base.types import Array
from .arrays import filled, from_numpy, matching, text_bytes, trimmed, values


class UnusableKeysError(Exception):
    """The whole column is unfit, so skipping rows would not help."""


def keys(cells: pa.Array) -> pa.Array:
    kind, types = cells.type, pa.types
    if types.is_dictionary(kind):
        distinct = keys(cells.dictionary)
        if not distinct.null_count and distinct.type == pa.string() and distinct.equals(cells.dictionary):
            return cells
        return distinct.take(cells.indices)
    if types.is_nested(kind):
        raise UnusableKeysError(f"holds {kind}, and a key is one value. Write a row for each key.")
    if types.is_integer(kind) and kind != pa.uint64():
        return from_numpy(
            values(cells).astype(np.int64, copy=False), filled(cells) if cells.null_count else None
        )
    if types.is_floating(kind):
        return _of_floats(cells)
    if types.is_binary(kind) or types.is_large_binary(kind) or types.is_fixed_size_binary(kind):
        is_id = types.is_fixed_size_binary(kind)
        cells = pa.array([_of_bytes(cell, is_id) for cell in cells.to_pylist()], pa.string())
    return _of_text(cells if cells.type == pa.string() else cells.cast(pa.string()))


def _of_floats(cells: pa.Array) -> pa.Array:
    """An integer column turns to floats as soon as one of its cells is missing, and must stay the same keys."""
    found = values(cells)
    present = filled(cells) & np.isfinite(found)
    found = np.where(present, found, 0)
    digits = np.finfo(found.dtype).nmant + 1
    if (too_large := np.abs(found) >= 2.0**digits).any():
        raise UnusableKeysError(
            f"holds floats as large as {found[too_large][0]:.0f}. From 2^{digits} up, different ids round to "
            "one float. Write the ids again from their source, as integers or as text."
        )
    whole = from_numpy(found.astype(np.int64), present)
    if (is_whole := found == np.trunc(found)).all():
        return whole
    import pyarrow.compute as pc

    return pc.if_else(from_numpy(is_whole), whole.cast(pa.string()), cells.cast(pa.string()))


def _of_bytes(cell: bytes | None, is_id: bool) -> str | None:
    if cell is None:
        return None
    text = cell.decode(errors="surrogateescape")
    return text if text.isprintable() and not (is_id and text != text.strip()) else "0x" + cell.hex()


def _of_text(text: pa.Array) -> pa.Array:
    data, starts = text_bytes(text)
    lengths = np.diff(starts)
    if len(data) and not (ord(" ") < data.min() <= data.max() < 128):
        text = trimmed(text)
        if data.max() >= 128:
            encoded = text.dictionary_encode()
            composed = [normalize("NFC", each) for each in encoded.dictionary.to_pylist()]
            text = pa.array(composed, pa.string()).take(encoded.indices)
        data, starts = text_bytes(text)
        lengths = np.diff(starts)
    threes = starts[:-1][lengths == 3]
    if lengths.all() and not ((data[threes] | 32) == ord("n")).any():
        return text
    import pyarrow.compute as pc

    # Not NA, which is Namibia.
    return pc.if_else(from_numpy(matching(text, "^(|nan|NaN)$")), pa.nulls(len(text), pa.string()), text)


def as_strings(found: pa.Array) -> pa.Array:
    return found if found.type == pa.string() else found.cast(pa.string())


def as_dictionary(found: pa.Array) -> pa.DictionaryArray:
    if pa.types.is_dictionary(found.type):
        return found
    encoded = found.dictionary_encode()
    return pa.DictionaryArray.from_arrays(encoded.indices, as_strings(encoded.dictionary))


def as_integers(found: pa.Array) -> Array | None:
    """Give int64, if every key is the plain text of one. A missing key is 0."""
    if found.type != pa.int64():
        text = as_strings(found)
        data, starts = text_bytes(text)
        lengths = np.diff(starts)
        starts = starts[:-1][lengths > 1]
        first_digits = data[starts + (data[starts] == ord("-"))]
        if (first_digits < ord("1")).any():  # pyarrow would also read 007, -0 and 0x7.
            return None
        try:
            found = text.cast(pa.int64())
        except pa.ArrowInvalid:
            return None
    return np.where(filled(found), values(found), 0) if found.null_count else values(found)


def without_zero_fraction(found: pa.Array) -> pa.Array:
    """pandas writes 7 as 7.0 once its column has a gap. As a unit it must still pair with another file's 7."""
    if found.type == pa.int64() or not (text_bytes(text := as_strings(found))[0] == ord(".")).any():
        return found
    import pyarrow.compute as pc

    return pc.replace_substring_regex(text, r"^(-?\d+)\.0+$", r"\1")


def joined(columns: list[pa.Array]) -> pa.Array:
    """Give one key for each row of several columns."""
    if len(columns) == 1:
        return columns[0]
    import pyarrow.compute as pc

    return pc.binary_join_element_wise(*map(as_strings, columns), "\x1f")


def spellings(found: pa.Array) -> dict[str, str]:
    """Give an example of each way in which whole numbers are written: "plain", "point" and "rounded"."""
    found = found.dictionary if pa.types.is_dictionary(found.type) else found
    if found.null_count == len(found):
        return {}
    if found.type != pa.string():
        return {"plain": str(values(found)[filled(found).argmax()])}
    data, _ = text_bytes(found)
    if not (data == ord(".")).any():  # Then a look at the first few is enough.
        whole = [key for key in found[:16].to_pylist() if key and key.lstrip("-").isdecimal()]
        return {"plain": whole[0]} if whole else {}
    patterns = {"plain": r"^-?\d+$", "point": r"^-?\d+\.0+$", "rounded": r"^-?\d\.\d+[eE]\+?[1-9]\d+$"}
    hits = {name: matching(found, pattern) for name, pattern in patterns.items()}
    return {name: found[int(rows.argmax())].as_py() for name, rows in hits.items() if rows.any()}
