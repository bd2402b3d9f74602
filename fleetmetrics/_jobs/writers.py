"""Tells a rerun, which may replace a dump, from a second writer, whose rows would push out the first one's."""

from __future__ import annotations

import errno
import fcntl
import os
import sys
import time
import traceback
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from .._errors import StatFileError, warn
from .._launch import processes, variables
from .._statfile import format as statfile
from .._statfile.manifest import Header, Writer, writer_of
from .birth import BIRTH

_POOLS = ("multiprocessing.pool", "concurrent.futures.process", "joblib.externals.loky.process_executor")
_LOCK_SECONDS = 10
#: A process that imports this package later than this, as a notebook does, began its job only then.
_IMPORT_SECONDS = 5

#: When this process last restored from each folder. It carries on the rows of what was there by then.
_restored: dict[str, float] = {}
#: In a worker of a pool, what it last dumped to each path. Its tasks share a process, but not their metrics.
_dumped: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()


def _pool() -> int:
    multiprocessing = sys.modules.get("multiprocessing")
    if not multiprocessing or (parent := multiprocessing.parent_process()) is None:
        return 0
    callers = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(sys._getframe()))
    return int(parent.pid) if any(name in _POOLS for name in callers) else 0


@lru_cache(maxsize=1)
def _lineage(process: str) -> list[int]:
    return list(processes.lineage())


def _running_since(me: Writer) -> float:
    """Of two short jobs that start together, one may dump while the other is still importing."""
    with suppress(OSError):
        ticks = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19])  # starttime
        since_boot = (ticks + 1) / os.sysconf("SC_CLK_TCK")
        spawned = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + since_boot
        if 0 < me.started - spawned < _IMPORT_SECONDS:
            return spawned
    return me.started


def this_writer(chose_rank: bool) -> Writer:
    host, ancestors = os.uname().nodename, _lineage(BIRTH.mark)
    return Writer(host, BIRTH.mark, BIRTH.time, chose_rank, *variables.array_task(), ancestors, _pool(), 0.0)


def note_restore(directory: Path) -> None:
    _restored[os.path.realpath(directory)] = time.time()


def note_dump(x: Any, path: Path, me: Writer) -> None:
    if me.pool:
        _dumped[os.path.realpath(path)] = x


def readable_header(path: Path) -> Header | None:
    try:
        return statfile.read_header(path)
    except StatFileError:
        return None


@contextmanager
def held(path: Path) -> Iterator[Header | None]:
    """Give the header at `path`, and keep other processes from replacing that file meanwhile.

    Where files cannot be locked, or the holder is stuck, this goes on without the lock.
    """
    deadline = time.monotonic() + _LOCK_SECONDS
    while True:
        with ExitStack() as stack:
            try:
                stream = stack.enter_context(open(path, "r+b", buffering=0))
            except OSError:
                stream = None
            header = readable_header(path)  # Before the lock, which closing any handle of the file drops.
            if stream is None or _lock(stream.fileno(), path) or time.monotonic() > deadline:
                yield header
                return
        time.sleep(0.005)


def _lock(handle: int, path: Path) -> bool:
    """Whether there is no more to wait for. The lock is the process's, so a signal handler cannot block on it."""
    try:
        fcntl.lockf(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return os.path.samestat(os.fstat(handle), path.stat())
    except OSError as error:
        return error.errno not in (errno.EAGAIN, errno.EACCES, errno.ESTALE)


def _second_writer(
    x: Any, old: Header, them: Writer, me: Writer, step: int | None
) -> tuple[str, bool] | None:
    """Say who else wrote `old`, and whether that is surely no rerun. None if it is a rerun, or this writer."""
    is_later = step is not None and old.step is not None and step > old.step
    in_one_pool = me.pool != 0 and (me.pool, me.host) == (them.pool, them.host)
    if me.task and them.task and me.array == them.array and me.task != them.task:
        return f"task {them.task} of this job array, and this is task {me.task}", not is_later
    if in_one_pool and me.chose_rank:
        return None
    if me.process == them.process:
        is_new_task = in_one_pool and not is_later and _dumped.get(os.path.realpath(old.path)) is not x
        return ("another task of this pool", True) if is_new_task else None
    written = old.time or 0
    if _running_since(me) + me.skew(them) < written <= time.time() + me.skew(them):
        if me.host == them.host and os.getpid() in them.ancestors:
            # A shell may exec its last command, which then seems to have started those before it.
            return ("a process that this one started", False) if written > me.started else None
        who = "another worker of this pool" if in_one_pool else f"another process, on {them.host}"
        return f"{who}, while this one was running", not (is_later or me.chose_rank)
    return ("an earlier worker of a pool of the same program", False) if in_one_pool else None


def refuse_second_writer(x: Any, old: Header, new: Header, me: Writer, directory: Path, cure: str) -> None:
    """Raise if putting `new` in the place of `old` would lose another writer's rows. Warn if it may be meant."""
    them = writer_of(old)
    if them is None or (found := _second_writer(x, old, them, me, new.step)) is None:
        return
    if (old.time or 0) <= _restored.get(os.path.realpath(directory), 0):
        return
    if old.origins and all(
        set(marks) <= set(new.origins.get(name, ())) for name, marks in old.origins.items()
    ):
        return
    who, is_sure = found
    if is_sure:
        raise StatFileError(f"{old.path} was written by {who}. Replacing it would lose its rows. {cure}")
    warn(
        f"{old.path} was written by {who}. It is replaced, and its rows are lost. If that is not meant: {cure}"
    )


def after(me: Writer, old: Header | None) -> Writer:
    """Note which earlier job's file is replaced. Readers then see if some ranks' files are still that job's."""
    if old is None or old.time is None or (them := writer_of(old)) is None:
        return me
    if "RANK" in os.environ and "TORCHELASTIC_RUN_ID" not in os.environ:
        return me  # Shards that a script numbers may well be run again one by one.
    if them.process == me.process:
        return me._replace(replaced=them.replaced)
    return me._replace(replaced=old.time) if old.time < me.started else me
