"""Appends to a run. Each writer has a file of its own, so none ever writes after another's torn entry."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from pathlib import Path

from .._statfile import locks
from .._statfile.archive import sync_directory
from .config import Config
from .encoder import Encoder
from .format import CONFIG, END, HOLD, OPENING, SUFFIX, Kind, RunEntry, json_frame, numbered_files

_HOLDS = locks.Holds()


class RunWriter:
    """After an OSError the run is as it was, and the next call may succeed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path: Path | None = None
        #: The kinds of figure that no other process may record meanwhile, once it has said which.
        self.kinds: frozenset[Kind] | None = None
        #: These settings go into the file with the next frame, unless they are there.
        self.config: Config = {}
        self._written_config: Config = {}
        self._encoder = Encoder()
        self._size = self._synced = 0

    def hold(self, kinds: frozenset[Kind]) -> None:
        # Files count in order, so figures that another has recorded since must go on in a later one.
        if self.path is not None and self.path not in [path for _, path in numbered_files(self.folder)[-1:]]:
            self.sync()
            self.path = None
        if self.path is None:
            # The file is then opened again to be added to, so a file system that cannot do that fails now.
            self._write(self._open(), b"")
        self._write(self._open(), self._hold_frame(kinds))
        self.kinds = kinds

    def append(self, entry: RunEntry) -> None:
        descriptor = self._open()
        try:
            self._write(descriptor, self._encoder.encode(entry))
        except BaseException:
            self._encoder.take_back()
            raise

    def end(self, error: str | None = None) -> None:
        """Note that the job is over, so that it does not look stalled."""
        if self.path is not None and self._size:
            note = json_frame(END, {"time": time.time(), "error": error})
            self._write(os.open(self.path, os.O_WRONLY), note)

    def sync(self) -> None:
        """Let what has been written outlast a loss of power."""
        if self.path is not None and self._synced != (size := self._size):
            descriptor = os.open(self.path, os.O_WRONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
            if not self._synced:
                sync_directory(self.folder)
                sync_directory(self.folder.parent)
            self._synced = size

    def release(self) -> None:
        """Let others record the same figures. A later entry starts a new file."""
        self.path = self.kinds = None
        _HOLDS.release(str(self.folder))

    def discard(self) -> None:
        """Release the run, and leave nothing in it if there is no entry."""
        if self.path is not None and not self._encoder.has_encoded:
            with suppress(OSError):
                self.path.unlink()
        self.release()

    def _hold_frame(self, kinds: frozenset[Kind]) -> bytes:
        note = {"time": time.time(), "kinds": sorted(kinds), **locks.this_process()._asdict()}
        return json_frame(HOLD, note | {"locked": self._lock()})

    def _lock(self) -> bool:
        if self.path is not None and not _HOLDS.renew(str(self.folder), None):
            with suppress(BlockingIOError):  # Another process is looking, and the next write tries again.
                _HOLDS.keep(str(self.folder), None, locks.lock(self.path))
        return _HOLDS.renew(str(self.folder), None)

    def _open(self) -> int:
        # The file is opened anew each time: NFS shows other hosts what was written once it is closed.
        if self.path is not None:
            with suppress(FileNotFoundError):  # Someone has removed the run, so it starts again.
                return os.open(self.path, os.O_WRONLY)
        self.folder.mkdir(parents=True, exist_ok=True)
        number = max((number for number, _ in numbered_files(self.folder)), default=0) + 1
        path = self.folder / f"{number:06d}-{os.urandom(4).hex()}{SUFFIX}"
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        self.path, self._encoder, self._written_config = path, Encoder(), {}
        self._size = self._synced = 0
        _HOLDS.release(str(self.folder))
        return descriptor

    def _write(self, descriptor: int, frames: bytes) -> None:
        config, written = self.config, 0
        try:
            if config != self._written_config:
                frames = json_frame(CONFIG, config) + frames
            if not self._size:
                frames = OPENING + (b"" if self.kinds is None else self._hold_frame(self.kinds)) + frames
            elif self.kinds is not None:
                self._lock()
            data = memoryview(frames)
            while written < len(data):
                written += os.pwrite(descriptor, data[written:], self._size + written)
        except BaseException:
            with suppress(OSError):  # Failing that, the next entry overwrites the torn one.
                os.ftruncate(descriptor, self._size)
            raise
        finally:
            os.close(descriptor)
        self._size, self._written_config = self._size + written, config
