"""A process's side of a run. Every rank refuses a step that would hide another, and rank 0 writes."""

from __future__ import annotations

import errno
import os
import time
import weakref
from collections import deque
from contextlib import suppress
from pathlib import Path

from .._base.errors import InputError, StatFileError, tell
from .._base.signals import reentrant_lock
from .._runs import claims
from .._runs.config import Config
from .._runs.format import FigureName, Kind, RunEntry
from .._runs.reader import Reader
from .._runs.writer import RunWriter
from .._statfile.paths import NO_OBJECT_STORE, PASSING
from .._transport import world
from .._transport.agreement import plain_call
from .._transport.link import LEFT_IN_GOOD_ORDER, Link
from . import futures

Kinds = frozenset[Kind]
#: Training goes on after these, since a later entry may well be written.
_MAY_MEND = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, *PASSING)

#: By each run's real path, and by each absolute path that it was given as.
_recorders: dict[str, Recorder] = {}
_by_given_path: dict[str, Recorder] = {}
os.register_at_fork(after_in_child=_recorders.clear)
os.register_at_fork(after_in_child=_by_given_path.clear)


class Recorder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        #: The last step of each set of figures, and the step and figures of each call that is in flight.
        self._last_steps: dict[Kinds, int] = {}
        self.in_flight: dict[object, tuple[Kinds, int]] = {}
        #: The names in the last entry, with its figures and their kinds. The next usually has the same.
        self.last_figures: tuple[object, list[FigureName], Kinds] | None = None
        #: The metrics that are recorded here, and what each gives under each `only`.
        self.metrics: dict[tuple[int, str], tuple[weakref.ref[object], Kinds]] = {}
        #: The ranks that record, from the first call until the run is finished.
        self.link: Link | None = None
        self._writer, self._reader, self._lock = RunWriter(folder), Reader(folder), reentrant_lock()
        self._waiting: deque[RunEntry] = deque()
        self._is_writing = self._is_left = self._listens = False
        self._lost = 0

    def admit(self, kinds: Kinds, step: int | None, config: Config, link: Link) -> None:
        """At the call. `kinds` are the figures that it is expected to give, and `step` is None if it is bad."""
        if step is not None:
            if self._is_removed(step):
                self.restart()
            self._refuse_repeat(kinds, step, [*self.in_flight.values(), *self._last_steps.items()])
        if link.rank == 0:
            self._writer.config = self._writer.config | config
            self._claim(kinds, step or 0)
            if not self._listens:
                self._listens = True
                world.WORLD.hooks.on_end(self._at_exit)
        self.link, self._is_left = link, False

    def confirm(self, kinds: Kinds, step: int) -> None:
        """On rank 0, once the figures are known. They may be more than were expected."""
        self._refuse_repeat(kinds, step, list(self._last_steps.items()))
        self._claim(kinds, step)

    def note(self, kinds: Kinds, step: int) -> None:
        self._last_steps[kinds] = step

    def restart(self) -> None:
        self._last_steps.clear()

    def _is_removed(self, step: int) -> bool:
        """Ranks that are recording must not ask, since rank 0 may have made the folder again by the time they do."""
        if self.link is not None and (
            self.link.size > 1 or step > max([*self._last_steps.values(), step - 1])
        ):
            return False
        return not self.folder.exists()

    def _refuse_repeat(self, kinds: Kinds, step: int, earlier: list[tuple[Kinds, int]]) -> None:
        for other, last in earlier:
            if step <= last and not kinds.isdisjoint(other):
                raise InputError(
                    f"{self.folder} has {claims.names_of(kinds & other)} at step {last} already, which step {step} "
                    f"would hide. Count steps upwards through all epochs. For two metrics, {claims.APART}."
                )

    def _claim(self, kinds: Kinds, step: int) -> None:
        held = self._writer.kinds
        if held is not None and kinds <= held:
            return
        with self._lock:
            if (
                self._is_writing
            ):  # A signal handler has interrupted a write, so the next call makes the claim.
                return
            try:
                self._is_writing = True
                claims.claim(self._writer, self._reader, kinds, step)
            except OSError as error:
                if error.errno not in _MAY_MEND and held is None:
                    self._writer.discard()
                    raise StatFileError(
                        f"The run {self.folder} cannot be written: {error.strerror}. {NO_OBJECT_STORE}"
                    ) from error
            finally:
                self._is_writing = False

    def append(self, entry: RunEntry) -> None:
        with self._lock:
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

    def _write(self, entry: RunEntry) -> None:
        try:
            self._writer.append(entry)
        except OSError as error:
            if not self._lost:
                tell(
                    f"fleet.record could not write step {entry.step} to {self.folder}: {error.strerror}. "
                    "The job goes on, and each later step is tried."
                )
            self._lost += 1
        else:
            self._own_up()

    def _own_up(self) -> None:
        if self._lost:
            tell(f"{self._lost} of the entries of {self.folder} could not be written.")
        self._lost = 0

    def wait(self) -> None:
        if self.in_flight and self.link is not None and self.link.backlog is not None:
            self.link.backlog.finish()

    def sync(self) -> None:
        with self._lock, suppress(OSError):  # A full disk has been reported, and must not stop a checkpoint.
            self._writer.sync()

    def is_done_with(self, x: object) -> bool:
        """Whether each metric of this run has been dropped, or is `x`, which goes on to another run."""
        metrics = [each() for each, _ in list(self.metrics.values())]
        return self.link is not None and not self._is_left and all(m is None or m is x for m in metrics)

    def leave(self) -> None:
        """Show the run as finished, until it gets another entry."""
        if not self.in_flight:
            self._end(None)

    def _end(self, error: str | None) -> None:
        if not self._lock.acquire(timeout=1):  # The disk does not answer.
            return
        try:
            self._write_waiting()
            self._own_up()
            with suppress(OSError):
                self._writer.end(error)
            self._is_left = True
        finally:
            self._lock.release()

    def _at_exit(self, failure: str | None) -> None:
        self._listens = False
        if self.link is not None and (self.in_flight or not self._is_left):
            self._end(failure or (None if self.link.failure == LEFT_IN_GOOD_ORDER else self.link.failure))

    def finish(self, error: str | None) -> None:
        if (link := self.link) is None:
            return
        if error is None:
            with link:  # The run has finished only if every rank gets here.
                link.meet(plain_call("fleet.finish"))
        elif link.backlog is not None:
            link.backlog.finish_while_moving(time.monotonic())
        self._end(error or futures.unread_failure())
        self.sync()
        self._writer.release()
        self.link, self._reader = None, Reader(self.folder)
        if link.rank:  # Only rank 0 is sure to see whether the folder is then removed.
            self.restart()
        if error is None:
            with link:  # Any rank may now read the run as it has ended, or start a job that adds to it.
                link.meet(plain_call("the end of fleet.finish"))
            futures.raise_unread()


def recorder_of(folder: str) -> Recorder:
    """`folder` is absolute. Only the first call for it asks the file system."""
    if (found := _by_given_path.get(folder)) is None or found.link is None:
        real = os.path.realpath(folder)
        found = _by_given_path[folder] = _recorders.get(real) or _recorders.setdefault(
            real, Recorder(Path(real))
        )
    return found


def all_recorders() -> list[Recorder]:
    return list(_recorders.values())


def finish(folder: str, error: str | None) -> None:
    if recorder := _recorders.get(folder):
        recorder.finish(error)


def make_durable() -> None:
    """Before a checkpoint: a job that resumes from it will not record the steps so far again."""
    for recorder in all_recorders():
        recorder.wait()
    futures.raise_unread(even_if_kept=True)
    for recorder in all_recorders():
        recorder.sync()


def note_resume() -> None:
    """The job does its steps again, and their entries supersede those of the attempt before."""
    for recorder in all_recorders():
        recorder.wait()
        recorder.restart()
