"""Appends to a run. Each writer has a file of its own, so none ever writes after another's torn entry."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from pathlib import Path

from .encoder import Encoder
from .format import END, OPENING, SUFFIX, Entry, json_frame, numbered_files


class Writer:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._path: Path | None = None
        self._encoder = Encoder()
        self._size = 0

    def append(self, entry: Entry) -> None:
        """After an OSError the run is as it was, and the next entry may succeed."""
        # The file is opened anew each time: NFS shows other hosts what was written once it is closed.
        descriptor = self._open()
        try:
            self._write(descriptor, self._encoder.encode(entry))
        except BaseException:
            self._encoder.take_back()
            raise

    def end(self, error: str | None = None) -> None:
        """Note that the job is over, so that it does not look stalled."""
        if self._path is not None and self._size:
            note = json_frame(END, {"time": time.time(), "error": error})
            self._write(os.open(self._path, os.O_WRONLY), note)

    def _open(self) -> int:
        if self._path is not None:
            with suppress(FileNotFoundError):  # Someone has removed the run, so it starts again.
                return os.open(self._path, os.O_WRONLY)
        self.folder.mkdir(parents=True, exist_ok=True)
        number = max((number for number, _ in numbered_files(self.folder)), default=0) + 1
        path = self.folder / f"{number:06d}-{os.urandom(4).hex()}{SUFFIX}"
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        self._path, self._encoder, self._size = path, Encoder(), 0
        return descriptor

    def _write(self, descriptor: int, frames: bytes) -> None:
        data, written = memoryview(frames if self._size else OPENING + frames), 0
        try:
            while written < len(data):
                written += os.pwrite(descriptor, data[written:], self._size + written)
        except BaseException:
            with suppress(OSError):  # Failing that, the next entry overwrites the torn one.
                os.ftruncate(descriptor, self._size)
            raise
        finally:
            os.close(descriptor)
        self._size += written
