"""Rows that are kept as they came, for figures that no fixed summary can give."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar, TypeVar

import numpy as np

from .._errors import MismatchError
from .._types import Array, Arrays, Figures
from .packing import pack_texts, unpack_texts
from .part import Field, join, put, take

#: Small batches are joined this many at a time, so that the arrays' own overhead stays small.
_LOOSE_CHUNKS = 512
_SMALL_CHUNK = 4096
#: What a column holds in the rows that came without it.
_DEFAULTS = {"weight": np.float64(1), "unsigned": np.False_}


def concatenate(chunks: list[Arrays]) -> Arrays:
    """Give new arrays that hold the chunks' rows."""
    return {
        name: np.concatenate(
            [
                chunk[name] if name in chunk else np.full(len(chunk["score"]), _DEFAULTS[name])
                for chunk in chunks
            ]
        )
        for name in {name: None for chunk in chunks for name in chunk}
    }


class Table:
    """Columns that only grow. Chunks never change, so copies share them."""

    def __init__(self, chunks: list[Arrays] | None = None) -> None:
        self.chunks = chunks or []
        self._loose = 0

    def __len__(self) -> int:
        return sum(len(chunk["score"]) for chunk in self.chunks)

    def append(self, chunk: Arrays) -> None:
        if not len(chunk["score"]):
            return
        self.chunks.append(chunk)
        self._loose = self._loose + 1 if len(chunk["score"]) < _SMALL_CHUNK else 0
        if self._loose == _LOOSE_CHUNKS:
            self.chunks[-self._loose :] = [concatenate(self.chunks[-self._loose :])]
            self._loose = 0

    def columns(self) -> Arrays:
        return concatenate(self.chunks) if self.chunks else {"score": np.empty(0, np.float32)}


R = TypeVar("R", bound="Rows")


class Rows(Field):
    TABLES: ClassVar[tuple[str, ...]]
    #: Each column's dtype, or "text".
    COLUMNS: ClassVar[dict[str, str]]

    #: Set on a private copy, once the ranks have exchanged their rows.
    global_figures: Figures | None = None

    def __init__(self) -> None:
        self.tables = {name: Table() for name in self.TABLES}

    def _clone(self: R, empty: bool = False) -> R:
        twin = type(self)()
        if not empty:
            twin.tables = {name: Table(list(table.chunks)) for name, table in self.tables.items()}
            twin._is_global = self._is_global
        return twin

    def _clear(self) -> None:
        self._adopt(type(self)())

    def _is_empty(self) -> bool:
        return not any(table.chunks for table in self.tables.values())

    def _export(self, arrays: Arrays, path: str, sparse: bool) -> None:
        for name, table in self.tables.items():
            for column, values in self.flatten(table.columns()).items():
                put(arrays, join(join(path, name), column), values)

    def _absorb(self, arrays: Mapping[str, Array], path: str) -> None:
        for name in self.TABLES:
            chunk = self.unflatten(arrays, join(path, name))
            if len(chunk["score"]):
                self.append(name, chunk)

    def append(self, table: str, chunk: Arrays) -> None:
        self.tables[table].append(chunk)

    @classmethod
    def flatten(cls, chunk: Arrays) -> Arrays:
        return {name: pack_texts(v) if cls.COLUMNS.get(name) == "text" else v for name, v in chunk.items()}

    @classmethod
    def unflatten(cls, arrays: Mapping[str, Array], path: str) -> Arrays:
        chunk = {"score": take(arrays, join(path, "score"), "f").copy()}
        for column, dtype in cls.COLUMNS.items():
            name = join(path, column)
            if name not in arrays:
                continue
            if dtype == "text":
                chunk[column] = np.array(unpack_texts(take(arrays, name, "u")), object)
            else:
                chunk[column] = take(arrays, name, np.dtype(dtype).kind).astype(dtype)
            if len(chunk[column]) != len(chunk["score"]):
                raise MismatchError(f"The state's column {name!r} is not as long as its scores.")
        return chunk


class ScoreRows(Rows):
    """Scores, with each class in a table of its own, so that no label is stored."""

    TABLES = ("pos", "neg")
    COLUMNS: ClassVar = {"weight": "float64"}


class GroupRows(Rows):
    """Scores with labels and groups. A group is `text`, or the bits `id`, marked if they are past int64."""

    TABLES = ("all",)
    COLUMNS: ClassVar = {
        "label": "bool",
        "weight": "float64",
        "id": "int64",
        "unsigned": "bool",
        "text": "text",
    }

    @property
    def has_text(self) -> bool | None:
        chunks = self.tables["all"].chunks
        return "text" in chunks[0] if chunks else None

    def append(self, table: str, chunk: Arrays) -> None:
        if "label" not in chunk or ("id" in chunk) == ("text" in chunk):
            raise MismatchError("The state's rows lack their labels or their groups.")
        if self.has_text not in (None, "text" in chunk):
            raise MismatchError(MIXED_GROUPS)
        super().append(table, chunk)


MIXED_GROUPS = (
    "Some groups are integers and some are strings, so 7 and '7' may or may not be one group. "
    "Pass the same kind in every update and on every rank."
)
