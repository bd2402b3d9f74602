"""Writes a rank's stat file, unless that would push out the rows of another writer."""

from __future__ import annotations

import json
import os
import sys
import traceback
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import blake2b
from pathlib import Path

from .._base.errors import StatFileError
from .._base.types import Arrays
from .._launch import variables
from .._statfile import format as statfile
from .._statfile import locks
from .._statfile.manifest import Header, Writer, writer_of
from .birth import BIRTH

_POOLS = ("multiprocessing.pool", "concurrent.futures.process", "joblib.externals.loky.process_executor")

#: The ids of the files that this process has restored from. It carries on their rows.
_restored: set[int] = set()
#: In a worker of a pool, what it last wrote to each path. Its tasks share a process, but not their metrics.
_written: weakref.WeakValueDictionary[str, object] = weakref.WeakValueDictionary()


def _pool() -> int:
    """In a task of a pool, a mark that all the workers of one program share. Otherwise 0."""
    multiprocessing = sys.modules.get("multiprocessing")
    if not multiprocessing or multiprocessing.parent_process() is None:
        return 0
    callers = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(sys._getframe()))
    if not any(name in _POOLS for name in callers):
        return 0
    # The key is random for each program, and its workers inherit it. The digest does not give it away.
    return int(blake2b(multiprocessing.current_process().authkey, digest_size=6).hexdigest(), 16)


def this_writer(chose_rank: bool) -> Writer:
    host, pid, job, restarts = locks.this_process()
    array, task = variables.array_task()
    return Writer(host, BIRTH.mark, BIRTH.time, chose_rank, array, task, _pool(), 0.0, pid, job, restarts, 1)


def note_restore(headers: list[Header]) -> None:
    _restored.update(mark for header in headers for mark in header.ids)


def readable_header(path: Path) -> Header | None:
    try:
        return statfile.read_header(path)
    except StatFileError:
        return None


def refuse_holder(path: Path, me: Writer, cure: str) -> None:
    """Another process holds `path`. Raise, unless it is known to have done with it."""
    them = writer_of(old) if (old := readable_header(path)) else None
    owner = them and locks.LockOwner(them.host, them.pid, them.job, them.restarts)
    # Any worker of a pool may be given a numbered task that an idle one ran before.
    is_numbered_task = them is not None and me.chose_rank and me.pool != 0 and me.pool == them.pool
    if not is_numbered_task and not (owner and owner.is_replaced()):
        raise locks.LockedError(path, owner, cure)


def refuse_other_task(x: object, old: Header, new: Header, me: Writer, cure: str) -> None:
    """Tasks of one array or pool are one job. That one of them has ended does not make the next its rerun."""
    them = writer_of(old)
    if them is None or _restored.issuperset(old.ids):
        return
    if me.task and them.task and me.array == them.array and me.task != them.task:
        who = f"task {them.task} of this job array, and this is task {me.task}"
    elif me.pool and me.pool == them.pool and not me.chose_rank:
        is_later = new.step is not None and old.step is not None and new.step > old.step
        if me.process == them.process and (is_later or _written.get(os.path.realpath(old.path)) is x):
            return
        who = "another task of this pool"
    else:
        return
    is_merged = all(set(marks) <= set(new.origins.get(name, ())) for name, marks in old.origins.items())
    if not (old.origins and is_merged):
        raise StatFileError(f"{old.path} was written by {who}. Replacing it would lose its rows. {cure}")


def _after(me: Writer, old: Header | None) -> Writer:
    """Note what is replaced. Readers then see if some ranks' files are from an earlier turn, or an earlier job."""
    if old is None or old.time is None or (them := writer_of(old)) is None:
        return me
    if them.process == me.process:
        return me._replace(replaced=them.replaced, turn=them.turn + 1)
    if "RANK" in os.environ and "TORCHELASTIC_RUN_ID" not in os.environ:
        return me  # Shards that a script numbers may well be run again one by one.
    return me._replace(replaced=old.time) if old.time < me.started else me


def _publish(x: object, header: Header, arrays: Arrays, me: Writer, overwrite: bool) -> int | None:
    handles: list[int | None] = [None]
    try:
        # The draft is locked, so the file is held from the moment that it has its name.
        statfile.write(
            header._replace(writer=json.dumps(me)),
            arrays,
            overwrite,
            lambda draft: handles.append(locks.lock(draft)),
        )
    except BaseException:
        locks.unlock(handles[-1])
        raise
    if me.pool:
        _written[os.path.realpath(header.path)] = x
    return handles[-1]


@contextmanager
def replacing(path: Path, x: object, new: Header, me: Writer, cure: str) -> Iterator[Header | None]:
    """Hold a file that is to go, and give its header. Raise if its rows are another writer's."""
    handle = None
    try:
        handle = locks.lock(path)
    except BlockingIOError:
        refuse_holder(path, me, cure)
    try:
        if (old := readable_header(path)) is not None:
            refuse_other_task(x, old, new, me, cure)
        yield old
    finally:
        locks.unlock(handle)


def write(x: object, header: Header, arrays: Arrays, me: Writer, overwrite: bool, cure: str) -> int | None:
    """Give the handle that holds the new file. `cure` is what to tell a second writer."""
    path = Path(header.path)
    if not (overwrite and os.path.lexists(path)):
        try:
            return _publish(x, header, arrays, me, overwrite=False)
        except StatFileError:
            if not (overwrite and os.path.lexists(path)):  # Otherwise another writer has just come first.
                raise
    with replacing(path, x, header, me, cure) as old:
        return _publish(x, header, arrays, _after(me, old), overwrite=True)
