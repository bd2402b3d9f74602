"""One writer's file. Memory holds an index of its entries, and their values are read when asked for."""

from __future__ import annotations

import io
import json
import os
import struct
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from .._base.errors import StatFileError
from .._base.types import Array
from .._statfile.locks import LockOwner
from .config import Config
from .encoder import Encoder
from .format import (
    ANY_OPENING,
    CONFIG,
    END,
    ENTRY,
    ENTRY_HEAD,
    FLAGS,
    FRAME,
    HOLD,
    NAMES,
    OPENING,
    RESET,
    VERSION,
    WORD,
    FigureName,
    Kind,
    RunEntry,
)
from .frames import is_unfinished, whole_frames

_BATCH_BYTES = 2**22
_MALFORMED = (ValueError, KeyError, TypeError, IndexError, RecursionError, struct.error)


class EntryLayout(NamedTuple):
    """Which figures an entry holds."""

    #: Rows of a first number and a count.
    spans: Array
    size: int
    kinds: frozenset[Kind]


class Hold(NamedTuple):
    """Who writes the file, and which kinds of figure no other process may record meanwhile."""

    time: float
    owner: LockOwner
    kinds: frozenset[Kind]
    #: False on a file system that has no locks.
    is_locked: bool


def _hold(payload: bytes) -> Hold:
    note = json.loads(payload)
    owner = LockOwner(str(note["host"]), int(note["pid"]), str(note["job"]), int(note["restarts"]))
    kinds = frozenset((str(metric), str(figure)) for metric, figure in note["kinds"])
    return Hold(float(note["time"]), owner, kinds, bool(note["locked"]))


class Ending(NamedTuple):
    time: float
    error: str | None


def _numbers(spans: Array) -> Array:
    first, count = spans.astype(np.int64).T
    return np.repeat(first - np.cumsum(count) + count, count) + np.arange(count.sum())


class Segment:
    """It only ever grows, so other threads may read the entries that they know of during a `refresh`."""

    def __init__(self, path: Path, content: bytes | None = None) -> None:
        self.path, self._content = path, content
        self.steps, self.times, self.layout_of = array("q"), array("d"), array("q")
        #: 1 for an entry that was recorded with `reset=True`, 0 for another, and -1 if the file does not say.
        self.resets = array("b")
        self.config: Config = {}
        self.layouts: list[EntryLayout] = []
        self.figures: dict[int, FigureName] = {}
        self.hold: Hold | None = None
        self.ending: Ending | None = None
        #: Bytes that have been taken in, or given up as damaged.
        self.consumed = 0
        self._starts, self._ranks = array("q"), array("q")
        self._layout_numbers: dict[bytes, int] = {}
        self._kinds: dict[frozenset[Kind], frozenset[Kind]] = {}
        self._named: dict[str, list[int]] = {}
        self._integers: set[int] = set()
        self._lost_bytes = self._bad_tail = 0
        self._refusal: str | None = None
        self._seen: tuple[int, int] | None = None

    @classmethod
    def of_entries(cls, path: Path, entries: Sequence[RunEntry]) -> Segment:
        segment = cls(path, OPENING + b"".join(map(Encoder().encode, entries)))
        with segment._opened() as stream:
            segment._scan(stream, stream.seek(0, os.SEEK_END))
        return segment

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        try:
            with io.BytesIO(self._content) if self._content else open(self.path, "rb") as stream:
                yield stream
        except OSError as error:
            raise StatFileError(f"{self.path} cannot be read: {error.strerror}.") from error

    @property
    def size(self) -> int:
        """The bytes that the file had when it was last read."""
        return self._seen[0] if self._seen else 0

    @property
    def problem(self) -> str | None:
        if lost := self._lost_bytes + self._bad_tail:
            return f"{self.path} is damaged: the entries in {lost:,} of its bytes are left out."
        return self._refusal

    def refresh(self) -> bool:
        """Take in what has been appended. Gives False if the file has shrunk, and must be read anew."""
        try:
            with self._opened() as stream:
                status = os.fstat(stream.fileno())
                if status.st_size < self.consumed:
                    return False
                if self._seen != (status.st_size, status.st_mtime_ns):
                    self._scan(stream, status.st_size)
                    self._seen = (status.st_size, status.st_mtime_ns)
        except StatFileError as error:
            self._refusal, self._seen = str(error), None
        return True

    def _scan(self, stream: BinaryIO, end: int) -> None:
        self._refusal = None
        if not self.consumed and not self._check_opening(stream):
            return
        for offset, kind, payload in whole_frames(stream, self.consumed, end):
            self._lost_bytes += offset - self.consumed
            self.consumed = offset + FRAME.size + len(payload)
            try:
                if kind == ENTRY:
                    self._add_entry(offset + FRAME.size, payload)
                elif kind == NAMES:
                    self._add_names(payload)
                elif kind == HOLD:
                    self.hold = _hold(payload)
                elif kind == CONFIG:
                    self.config = {**self.config, **json.loads(payload)}
                elif kind == END:
                    note = json.loads(payload)
                    self.ending = Ending(float(note["time"]), note["error"] and str(note["error"]))
            except _MALFORMED:
                self._lost_bytes += self.consumed - offset
        is_sound = self.consumed == end or is_unfinished(stream, self.consumed, end)
        self._bad_tail = 0 if is_sound else end - self.consumed

    def _check_opening(self, stream: BinaryIO) -> bool:
        stream.seek(0)
        opening = stream.read(len(OPENING))
        if opening == OPENING:
            self.consumed = len(OPENING)
        elif match := ANY_OPENING.fullmatch(opening):
            raise StatFileError(
                f"{self.path} has format version {int(match[1])}, and this release reads {VERSION}. "
                "Upgrade fleetmetrics."
            )
        elif not OPENING.startswith(opening):
            raise StatFileError(f"{self.path} is damaged: it does not start as a run's file does.")
        return opening == OPENING

    def _add_names(self, payload: bytes) -> None:
        names = json.loads(payload)
        for number, (name, metric, key, figure, kind, *_) in enumerate(names["figures"], names["first"]):
            self.figures[number] = FigureName(
                str(name), str(metric), key if key is None else str(key), str(figure)
            )
            self._named.setdefault(name, []).append(number)
            if kind == "int":
                self._integers.add(number)

    def _add_entry(self, offset: int, payload: bytes) -> None:
        step, time, spans, ranks = ENTRY_HEAD.unpack_from(payload)
        start = ENTRY_HEAD.size + WORD * spans
        words, key = (len(payload) - start) // WORD - 2 * ranks, payload[ENTRY_HEAD.size : start]
        number = self._layout_numbers.get(key)
        if number is None:
            number = self._add_layout(key, words)
        if (spare := words - self.layouts[number].size) < 0:
            raise ValueError("the entry is shorter than its figures")
        self.resets.append(
            FLAGS.unpack_from(payload, len(payload) - WORD * spare)[0] & RESET if spare else -1
        )
        self.steps.append(step)
        self.times.append(time)
        self.layout_of.append(number)
        self._starts.append(offset + start)
        self._ranks.append(ranks)
        self.ending = None

    def _add_layout(self, key: bytes, words: int) -> int:
        spans = np.frombuffer(key, "<u4").reshape(-1, 2)
        if (size := int(spans[:, 1].sum())) > words:
            raise ValueError("the entry is shorter than its figures")
        kinds = frozenset(self.figures[number].kind for number in _numbers(spans).tolist())
        self.layouts.append(EntryLayout(spans, size, self._kinds.setdefault(kinds, kinds)))
        return self._layout_numbers.setdefault(key, len(self.layouts) - 1)

    def _read(self, stream: BinaryIO, entry: int, first_word: int, words: int) -> bytes:
        stream.seek(self._starts[entry] + WORD * first_word)
        if len(data := stream.read(WORD * words)) < WORD * words:
            raise StatFileError(f"{self.path} was cut short while it was being read.")
        return data

    def entries(self, chosen: Sequence[int]) -> Iterator[RunEntry]:
        """Entries with the same figures share one list of them."""
        last = None
        with self._opened() as stream:
            for entry in chosen:
                if (layout := self.layouts[self.layout_of[entry]]) is not last:
                    last, numbers = layout, _numbers(layout.spans).tolist()
                    figures = [self.figures[number] for number in numbers]
                    codes = struct.Struct("<" + "".join("dq"[number in self._integers] for number in numbers))
                values = codes.unpack(self._read(stream, entry, 0, layout.size))
                yield RunEntry(self.steps[entry], self.times[entry], figures, values)

    def ranks(self, entry: int) -> Array:
        """Two rows: each rank's rows, and its lateness."""
        with self._opened() as stream:
            data = self._read(stream, entry, self.layouts[self.layout_of[entry]].size, 2 * self._ranks[entry])
        return np.frombuffer(data, "<f8").reshape(2, -1)

    def values(self, names: Sequence[str], chosen: Array) -> Array:
        """A row for each name and a column for each entry, with NaN where the entry lacks the figure."""
        table = np.full((len(names), len(chosen)), np.nan)
        wanted = sorted(
            (number, row) for row, name in enumerate(names) for number in self._named.get(name, ())
        )
        if not wanted or not len(chosen):
            return table
        numbers, rows = np.array(wanted).T
        is_integer = np.array([number in self._integers for number, _ in wanted])
        layouts = np.array([self.layout_of[entry] for entry in chosen.tolist()])
        order = np.argsort(layouts, kind="stable")
        with self._opened() as stream:
            for columns in np.split(order, np.flatnonzero(np.diff(layouts[order])) + 1):
                held = _numbers(self.layouts[layouts[columns[0]]].spans)
                nearest = np.searchsorted(numbers, held).clip(max=len(numbers) - 1)
                if not len(places := np.flatnonzero(numbers[nearest] == held)):
                    continue
                which, first, words = nearest[places], int(places[0]), int(places[-1] - places[0]) + 1
                for batch in np.array_split(columns, -(-len(columns) * words * WORD // _BATCH_BYTES)):
                    data = b"".join(
                        [self._read(stream, entry, first, words) for entry in chosen[batch].tolist()]
                    )
                    found = np.frombuffer(data, "<f8").reshape(-1, words)[:, places - first]
                    table[np.ix_(rows[which], batch)] = np.where(
                        is_integer[which], found.view("<i8"), found
                    ).T
        return table
