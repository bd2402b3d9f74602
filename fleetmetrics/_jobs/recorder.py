"""Rank 0's side of `fleet.record`: it appends, and reports what it cannot write without ending the job."""

from __future__ import annotations

import os
from collections import deque
from contextlib import suppress
from pathlib import Path

from .._runs.format import Entry
from .._runs.writer import Writer
from .._signals import reentrant_lock
from .._transport.link import LEFT_IN_GOOD_ORDER, Link
from .futures import tell

_recorders: dict[str, Recorder] = {}
os.register_at_fork(after_in_child=_recorders.clear)


class Recorder:
    def __init__(self, folder: Path) -> None:
        self._writer, self._lock = Writer(folder), reentrant_lock()
        self._waiting: deque[Entry] = deque()
        self._is_writing = False
        self._link: Link | None = None
        self._lost = 0

    def append(self, entry: Entry, link: Link) -> None:
        with self._lock:
            self._link = link
            self._waiting.append(entry)
            self._write_waiting()

    def _write_waiting(self) -> None:
        if self._is_writing:  # A signal handler has interrupted a write, and its entry follows that one.
            return
        try:
            self._is_writing = True
            while self._waiting:
                self._write(self._waiting.popleft())
        finally:
            self._is_writing = False

    def _write(self, entry: Entry) -> None:
        try:
            self._writer.append(entry)
        except OSError as error:
            if not self._lost:
                tell(
                    f"fleet.record could not write step {entry.step} to {self._writer.folder}: {error.strerror}. "
                    "The job goes on, and each later step is tried."
                )
            self._lost += 1
        else:
            self._own_up()

    def _own_up(self) -> None:
        if self._lost:
            tell(f"{self._lost} of the entries of {self._writer.folder} could not be written.")
        self._lost = 0

    def end(self, crash: str | None) -> None:
        if not self._lock.acquire(timeout=1):  # The disk does not answer.
            return
        try:
            self._write_waiting()
            self._own_up()
            if self._link is not None:
                failure = None if self._link.failure == LEFT_IN_GOOD_ORDER else self._link.failure
                with suppress(OSError):
                    self._writer.end(crash or failure)
                self._link = None
        finally:
            self._lock.release()


def recorder_of(folder: str) -> Recorder:
    real = os.path.realpath(folder)
    return _recorders.get(real) or _recorders.setdefault(real, Recorder(Path(real)))


def end_all(crash: str | None) -> None:
    for recorder in list(_recorders.values()):
        recorder.end(crash)
