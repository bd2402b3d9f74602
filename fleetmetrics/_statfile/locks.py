"""One writer at a time: a process keeps a `flock` on the file that it wrote, and the system frees it at its death.

The lock is on the data file itself, so a folder holds nothing else. It belongs to one handle, so reading or copying
the file in the same process does not drop it, as it would a POSIX lock.
"""

from __future__ import annotations

import errno
import fcntl
import os
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

from .._base.errors import StatFileError, tell
from .._base.signals import reentrant_lock

T = TypeVar("T")

#: A host that goes down keeps its locks until the file server gives up on it, which takes NFS 4 about 90 s.
SECONDS_FOR_A_DEAD_HOST = 300.0
#: Each lock takes an open file, and a process is often allowed only 1,024.
MOST_HELD = 100

#: The device and inode of each handle of this module.
_handles: dict[int, tuple[int, int]] = {}
_no_fork = reentrant_lock()


class LockOwner(NamedTuple):
    host: str
    pid: int
    #: Slurm's job, and how often it has been requeued.
    job: str
    restarts: int

    def is_replaced(self) -> bool:
        """Whether this process is the owner's job, requeued. Over NFS 3, a dead host's lock may last for ever."""
        me = this_process()
        return self.job != "" and self.job == me.job and self.restarts < me.restarts


def this_process() -> LockOwner:
    restarts = os.environ.get("SLURM_RESTART_COUNT", "")
    job = os.environ.get("SLURM_JOB_ID", "")
    return LockOwner(os.uname().nodename, os.getpid(), job, int(restarts) if restarts.isdecimal() else 0)


class LockedError(StatFileError):
    """Another process holds a file, and is still running."""

    def __init__(self, path: Path, owner: LockOwner | None, cure: str) -> None:
        who = f"process {owner.pid} on {owner.host}" if owner else "another process"
        super().__init__(f"{path} is held by {who}, which is still running. {cure}")
        self.path, self.owner, self.written = path, owner, _written(path)
        #: Set by a writer that came at the same moment as the holder and has stepped back, as the holder may too.
        self.is_tie = False

    def __reduce__(self) -> tuple[type[StatFileError], tuple[str]]:
        return StatFileError, (str(self),)  # A pool sends its workers' errors back as pickles.


def _written(path: Path) -> int | None:
    with suppress(OSError):
        return path.stat().st_mtime_ns
    return None


def patiently(attempt: Callable[[], T]) -> T:
    """Repeat `attempt` while it meets a lock that a dead host may have left, or until a tie is broken."""
    start, first = time.monotonic(), None
    while True:
        try:
            return attempt()
        except LockedError as error:
            if error.is_tie:
                time.sleep(os.urandom(1)[0] / 5000)
                continue
            waited, first = time.monotonic() - start, first or error
            is_remote = error.owner is not None and error.owner.host != os.uname().nodename
            has_moved_on = error.owner == first.owner and error.path != first.path
            if not is_remote or has_moved_on or waited >= SECONDS_FOR_A_DEAD_HOST:
                raise
            _say_once(
                f"{error.path} is held by a process on another host. In case that host is down, this waits up to "
                f"{SECONDS_FOR_A_DEAD_HOST:g} s for the file system to free it."
            )
            time.sleep(min(0.05 + waited / 10, 2))
            if _written(error.path) != error.written:  # Its holder is alive.
                raise


_say_once = cache(tell)


def lock(path: Path, kind: int = fcntl.LOCK_EX) -> int | None:
    """Give a handle that holds the lock. Raises BlockingIOError if another process has it.

    Gives None if this process has it already, if there is no such file, or if the file system has no locks.
    """
    with _no_fork:
        try:
            # NFS gives an exclusive lock only to a handle that may write.
            can_write = kind == fcntl.LOCK_EX and os.access(path, os.W_OK)
            handle = os.open(path, os.O_RDWR if can_write else os.O_RDONLY)
        except OSError:
            return None
        _handles[handle] = (0, 0)
    try:
        status = os.fstat(handle)
        if (file := (status.st_dev, status.st_ino)) not in _handles.values():
            fcntl.flock(handle, kind | fcntl.LOCK_NB)
            if not os.path.samestat(status, path.stat()):
                raise BlockingIOError(errno.EAGAIN, "Another process has just replaced it")
            if kind == fcntl.LOCK_EX:
                with open(path, "rb", buffering=0) as reader:
                    reader.read(1)  # Over SMB this may fail, since a lock there keeps readers out too.
            _handles[handle] = file
            return handle
    except BlockingIOError:
        unlock(handle)
        raise
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ESTALE):
            _say_once(
                f"Files cannot be locked on this file system ({error.strerror}), so a second job that writes to "
                "the same folder will not be refused."
            )
    unlock(handle)
    return None


def unlock(handle: int | None) -> None:
    with _no_fork:
        if handle is not None and _handles.pop(handle, None) is not None:
            with suppress(OSError):
                fcntl.flock(
                    handle, fcntl.LOCK_UN
                )  # A child that was just forked may not have closed its copy.
            with suppress(OSError):
                os.close(handle)


def is_held_by_another(path: Path) -> bool:
    try:
        unlock(lock(path, fcntl.LOCK_SH))
    except BlockingIOError:
        return True
    return False


def is_held_here(path: Path) -> bool:
    with suppress(OSError):
        status = path.stat()
        return (status.st_dev, status.st_ino) in _handles.values()
    return False


class Holds:
    """The locks that outlast a call: one for each slot of a folder, for the slots that were written last."""

    def __init__(self) -> None:
        self._kept: dict[tuple[str, Hashable], int] = {}
        os.register_at_fork(after_in_child=self._kept.clear)

    def keep(self, folder: str, slot: Hashable, handle: int | None) -> None:
        """Keep `handle` in the place of the slot's last one."""
        with _no_fork:
            unlock(self._kept.pop((folder, slot), None))
            if handle is not None:
                self._kept[folder, slot] = handle
            if len(self._kept) > MOST_HELD:
                unlock(self._kept.pop(next(iter(self._kept))))

    def renew(self, folder: str, slot: Hashable) -> bool:
        """Note that a slot is in use, and give whether it is held."""
        with _no_fork:
            if (handle := self._kept.pop((folder, slot), None)) is not None:
                self._kept[folder, slot] = handle
        return handle is not None

    def release(self, folder: str) -> None:
        for each in [each for each in list(self._kept) if each[0] == folder]:
            self.keep(*each, None)


def _after_fork() -> None:
    """A copy of a handle would keep the lock for as long as the child lives, as a data loader's worker may."""
    global _no_fork
    _no_fork = reentrant_lock()
    while _handles:
        with suppress(OSError):
            os.close(_handles.popitem()[0])


os.register_at_fork(
    before=lambda: _no_fork.acquire(), after_in_parent=lambda: _no_fork.release(), after_in_child=_after_fork
)
