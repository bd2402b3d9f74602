"""Rows that are kept as they came, for figures that no fixed summary can give."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, cast

import numpy as np

from .._base.errors import InputError, MismatchError
from .._base.paths import join
from .._base.types import INT64_MAX, Array, Arrays
from .._inputs.folds import numbers_of
from .._inputs.keys import Keys
from .accumulator import Accumulator, KeyUse
from .change import NOW, Change
from .packing import END_OF_TEXT, Stack, pack_texts, take_stacked, unpack_texts
from .texts import Texts, numbered_alike

#: Small batches are joined this many at a time, so that the arrays' own overhead stays small.
_LOOSE_CHUNKS = 512
_SMALL_CHUNK = 4096
#: What a column holds in the rows that came without it.
_DEFAULTS = {"weight": np.float64(1), "unsigned": np.False_, "slot": np.int64(0)}
#: A row's key is `text`, or the bits `id`, which are marked `unsigned` if they stand for a number past int64.
KEY_COLUMNS = {"id": "i", "unsigned": "b", "text": "u"}
RESERVED = ("weight", "slot", *KEY_COLUMNS)
_DTYPES = {"i": np.int64, "b": np.bool_}

MIXED_GROUPS = (
    "Some groups are integers and some are strings, so 7 and '7' may or may not be one group. "
    "Pass the same kind in every update and on every rank."
)


def length(chunk: Arrays) -> int:
    return len(next(iter(chunk.values())))


def concatenate(chunks: list[Arrays]) -> Arrays:
    """Give new arrays that hold the chunks' rows."""

    def joined(name: str) -> Any:
        if name == "text":
            columns = numbered_alike([texts_of(chunk) for chunk in chunks])
            return Texts(np.concatenate([column.codes for column in columns]), columns[0].distinct)
        return np.concatenate(
            [chunk[name] if name in chunk else np.full(length(chunk), _DEFAULTS[name]) for chunk in chunks]
        )

    return {name: joined(name) for name in {name: None for chunk in chunks for name in chunk}}


def texts_of(chunk: Arrays) -> Texts:
    return cast(Texts, chunk["text"])


def picked(chunk: Arrays, rows: Array | slice) -> Arrays:
    return {name: values[rows] for name, values in chunk.items()}


def key_columns(keys: Keys) -> Arrays:
    if keys.distinct is None:
        return {"id": keys.codes.copy()}
    if keys.distinct and isinstance(keys.distinct[0], str):
        return {"text": cast(Array, Texts(keys.codes.copy(), keys.distinct))}
    bits = np.array([key % 2**64 for key in keys.distinct], np.uint64).view(np.int64)
    unsigned = np.array([key > INT64_MAX for key in keys.distinct], bool)
    return {"id": bits[keys.codes], **({"unsigned": unsigned[keys.codes]} if unsigned.any() else {})}


def group_numbers(chunk: Arrays) -> Array:
    """Give each row's group the number that it would have as a unit, in a new array."""
    if "text" in chunk:
        return numbers_of(Keys(texts_of(chunk).codes, texts_of(chunk).distinct))
    return chunk["id"].copy()


def kind_of_keys(chunk: Arrays, path: str) -> Iterator[KeyUse]:
    """Any number of groups fit together, if all are of one kind."""
    for column, example in (("id", 7), ("text", "7")):
        if len(chunk.get(column, ())):
            yield KeyUse(path, Keys(np.zeros(1, np.int64), [example]), 1)


def to_parcel(chunk: Arrays, prefix: str) -> Arrays:
    if "text" in chunk:
        texts = texts_of(chunk).trimmed()
        chunk = {**chunk, "text": texts.codes, "text:distinct": pack_texts(texts.distinct)}
    return {f"{prefix}/{name}": values for name, values in chunk.items()}


def from_parcel(parcel: Arrays, prefix: str) -> Arrays:
    """Give what `to_parcel` packed, or no columns."""
    chunk = {n.removeprefix(f"{prefix}/"): v for n, v in parcel.items() if n.startswith(f"{prefix}/")}
    if "text" in chunk:
        chunk["text"] = cast(Array, Texts(chunk["text"], unpack_texts(chunk.pop("text:distinct"))))
    return chunk


class KeptRows(Accumulator):
    """Columns that only grow. Chunks never change, so copies share them."""

    def __init__(self, columns: dict[str, str], has_keys: bool, slots: int = 1) -> None:
        #: The dtype kind of each column that the metric gives.
        self.columns, self.has_keys, self.slots = columns, has_keys, slots
        self.chunks: list[Arrays] = []
        self.version = [0]
        self._small_chunks = self._nbytes = 0

    @property
    def has_text(self) -> bool | None:
        return "text" in self.chunks[0] if self.chunks else None

    def table(self) -> Arrays:
        """Give all the rows, as new arrays."""
        return concatenate(self.chunks or [{next(iter(self.columns)): np.empty(0, np.float32)}])

    def append(self, chunks: list[Arrays], change: Change, error: type[Exception] = InputError) -> None:
        chunks = [chunk for chunk in chunks if length(chunk)]
        if not chunks:
            return
        change.reads(self.version)
        if len({"text" in chunk for chunk in (*self.chunks[:1], *chunks)}) > 1:
            raise error(MIXED_GROUPS)
        nbytes = self._nbytes + sum(values.nbytes for chunk in chunks for values in chunk.values())
        small = self._small_chunks + 1 if len(chunks) == 1 and length(chunks[0]) < _SMALL_CHUNK else 0
        start = len(self.chunks)
        if small == _LOOSE_CHUNKS:
            start -= small - 1
            chunks, small = [concatenate([*self.chunks[start:], *chunks])], 0
        change.do(self.chunks.__setitem__, slice(start, None), chunks)
        change.do(self.__dict__.update, {"_small_chunks": small, "_nbytes": nbytes})
        change.writes(self.version)

    def copy(self, change: Change = NOW, slots: int | None = None) -> KeptRows:
        change.reads(self.version)
        twin = self.empty()
        twin.become(self, NOW)
        twin.slots = self.slots if slots is None else slots
        return twin

    def empty(self, slots: int | None = None) -> KeptRows:
        return KeptRows(self.columns, self.has_keys, 1 if slots is None else slots)

    def add(self, other: KeptRows, into: Array | None, change: Change) -> None:
        chunks = other.chunks
        if into is not None and chunks:
            rows = other.table()
            rows["slot"] = into[rows.get("slot", np.zeros(length(rows), np.int64))]
            rows = rows if (into >= 0).all() else picked(rows, rows["slot"] >= 0)
            if self.slots == 1:
                del rows["slot"]
            chunks = [rows]
        self.append(chunks, change, MismatchError)

    def regrouped(self, into: Array | None, slots: int) -> KeptRows:
        total = self.empty(slots)
        total.add(self, into, NOW)
        return total

    def become(self, other: KeptRows, change: Change) -> None:
        contents = {"chunks": list(other.chunks), "_small_chunks": 0, "_nbytes": other.nbytes()}
        change.do(self.__dict__.update, {**contents, "slots": other.slots})
        change.writes(self.version)

    def is_empty(self) -> bool:
        return not self.chunks

    def nbytes(self) -> int:
        return self._nbytes

    def by_slot(self) -> tuple[Arrays, Array]:
        """Give the rows in the order of their slots, and where each slot's start."""
        rows = self.table()
        slot = rows.pop("slot", None)
        if slot is None:
            return rows, np.r_[0, np.full(self.slots, length(rows))]
        order = np.argsort(slot, kind="stable")
        return picked(rows, order), slot[order].searchsorted(np.arange(self.slots + 1))

    def split(self) -> Iterator[KeptRows]:
        rows, starts = self.by_slot()
        for start, end in pairwise(starts.tolist()):
            one = self.empty()
            one.append([picked(rows, slice(start, end))], NOW)
            yield one

    def key_uses(self, path: str) -> Iterator[KeyUse]:
        return kind_of_keys(self.chunks[0] if self.chunks else {}, path)

    def to_stack(self, path: str) -> Stack:
        rows, starts = self.by_slot()
        stack = {join(path, name): (values, np.diff(starts)) for name, values in rows.items()}
        if "text" in rows:
            packed = pack_texts(rows["text"])
            ends = np.r_[0, np.flatnonzero(packed == END_OF_TEXT[0]) + 1]
            stack[join(path, "text")] = packed, np.diff(ends[starts])
        return stack

    def from_stack(self, stack: Stack, path: str, slots: int) -> KeptRows:
        loaded = self.empty(slots)
        lengths = np.maximum(take_stacked(stack, join(path, next(iter(self.columns))), "bif")[1], 0)
        if not lengths.any():
            return loaded
        optional = {"weight": "f", **(KEY_COLUMNS if self.has_keys else {})}
        kinds = {
            **self.columns,
            **{name: kind for name, kind in optional.items() if join(path, name) in stack},
        }
        chunk = {name: _column(stack, path, name, kind, lengths) for name, kind in kinds.items()}
        if self.has_keys and ("id" in chunk) == ("text" in chunk):
            raise MismatchError("The state's rows lack their groups.")
        if slots > 1:
            chunk["slot"] = np.repeat(np.arange(slots), lengths)
        loaded.append([chunk], NOW)
        return loaded


def _column(stack: Stack, path: str, name: str, kind: str, lengths: Array) -> Array:
    values, own_lengths = take_stacked(stack, join(path, name), kind)
    if name == "text":
        values = cast(Array, Texts.of(unpack_texts(values)))
    else:
        values = values.astype(np.float64 if name == "weight" else _DTYPES.get(kind, values.dtype))
    present = own_lengths >= 0 if name in _DEFAULTS else np.ones(len(lengths), bool)
    if len(values) != lengths[present].sum():
        raise MismatchError(f"The state's column {join(path, name)!r} is not as long as the others.")
    if present.all():
        return values
    filled = np.full(lengths.sum(), _DEFAULTS[name])
    filled[np.repeat(present, lengths)] = values
    return filled
