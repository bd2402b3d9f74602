"""Turns entries into frames. Each figure is named once in a file, and is then known by its number."""

from __future__ import annotations

import struct
from collections.abc import Sequence

from .._base.types import INT64_MAX, INT64_MIN
from .format import ENTRY, ENTRY_HEAD, FLAGS, NAMES, RESET, WORD, FigureName, RunEntry, frame, json_frame


class Encoder:
    def __init__(self) -> None:
        self._numbers: dict[tuple[FigureName, str], int] = {}
        #: The figures, codes and spans of the last entry, which the next one usually shares.
        self._last: tuple[Sequence[FigureName], str, bytes] = ((), "", b"")
        self._known = 0
        self.has_encoded = False

    def encode(self, entry: RunEntry) -> bytes:
        codes = "".join(
            ["q" if isinstance(v, int) and INT64_MIN <= v <= INT64_MAX else "d" for v in entry.values]
        )
        self.has_encoded = True
        self._known, names = len(self._numbers), b""
        if (entry.figures, codes) != self._last[:2]:
            names = self._learn(entry.figures, codes)
        spans, ranks = self._last[2], len(entry.rows)
        head = ENTRY_HEAD.pack(entry.step, entry.time, len(spans) // WORD, ranks)
        numbers = struct.pack(f"<{codes}{2 * ranks}d", *entry.values, *entry.rows, *entry.lateness)
        return names + frame(ENTRY, head + spans + numbers + FLAGS.pack(RESET * entry.reset))

    def take_back(self) -> None:
        """Forget the names in the last frames, which did not reach the file."""
        while len(self._numbers) > self._known:
            self._numbers.popitem()
        self._last = ((), "", b"")

    def _learn(self, figures: Sequence[FigureName], codes: str) -> bytes:
        spans: list[int] = []
        new = []
        for figure, code in zip(figures, codes, strict=True):
            number = self._numbers.get((figure, code))
            if number is None:
                number = self._numbers[figure, code] = len(self._numbers)
                new.append([*figure, "int" if code == "q" else "float"])
            if spans and spans[-2] + spans[-1] == number:
                spans[-1] += 1
            else:
                spans += (number, 1)
        self._last = (figures, codes, struct.pack(f"<{len(spans)}I", *spans))
        return json_frame(NAMES, {"first": self._known, "figures": new}) if new else b""
