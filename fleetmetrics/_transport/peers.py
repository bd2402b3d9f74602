"""A link to other processes: agreement before every payload, and a time-out on every wait."""

from __future__ import annotations

import ctypes
import math
import os
import sys
import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from threading import get_ident
from types import TracebackType
from typing import Any

import numpy as np

from .._base.errors import FleetMetricsError, RankError, name_ranks, warn
from .._base.signals import is_interruption
from .._base.types import Array, Arrays
from .._launch import launchers, slurm
from .._launch.patience import LOOK_EVERY_SECONDS, PATIENCE
from . import threads, wire
from .agreement import HEADER, Call, plain_call, verdict
from .link import NO_NUMBERS, Link, Numbers

#: Says whether an operation has finished, and lets it progress.
Done = Callable[[], bool]

#: MPI counts in 32-bit integers, so larger payloads go in pieces.
PIECE_BYTES = 2**30
ROLL_CALL_SECONDS = 0.5
_BUSY_SECONDS, _BUSY_SECONDS_A_BYTE = 0.002, 2e-8


def keep_for_ever(thing: object) -> None:
    """Even Python's exit does not free it."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


class Peers(Link):
    def __init__(self, rank: int, size: int) -> None:
        self.rank, self.size = rank, size
        self.is_connected = False
        self.is_in_a_call = False
        self._caller = 0
        self.timed_out = False
        #: Whether the job has used other communicators too.
        self.has_siblings: Callable[[], bool] = lambda: False
        # Re-entrant, so that a signal handler that interrupts a call gets an error and not a deadlock.
        self._lock = threading.RLock()
        self._waiting_threads: set[int] = set()
        self._main_thread = threading.main_thread().ident
        self._threads_crossed = False
        self._refused_at = -1
        #: Operations started, which is the same on all ranks that have come equally far.
        self.step = 0
        self._call = "fleet.init"
        self._last_call = time.monotonic()
        self._header: Any = np.zeros(HEADER.size // 8)

    @abstractmethod
    def _start_reduce(self, values: Array, rule: str) -> Done: ...

    @abstractmethod
    def _start_gather(self, block: Array, blocks: Array) -> Done: ...

    @abstractmethod
    def _start_transpose(self, sent: Array, received: Array) -> Done:
        """Send element r to rank r."""

    @abstractmethod
    def _exchange(self, buffers: list[Array], sizes: list[int]) -> list[Array]:
        """Send buffer r to rank r, and give what each sends, which has the given size."""

    def _connect(self) -> None:
        """Make what the collectives need. It may wait for the other ranks."""

    def _listen(self) -> None:
        """Let the others know that this rank waits, and set `failure` if one has announced it."""

    def _absent(self, occasion: int, done: Done) -> list[int] | None:
        """Give the ranks that are not waiting, or None if another rank is already finding that out."""
        return []

    def _announce(self) -> None:
        """Tell every rank of `failure`."""

    def _ranks_of_tasks(self, tasks: list[int], step_size: int | None) -> list[int]:
        """Give this link's ranks among these tasks of srun."""
        return tasks if step_size == self.size else []

    def _is_in_background(self) -> bool:
        return self.backlog is not None and self.backlog.is_own_thread

    def start_connecting(self) -> None:
        """Do the part of `connect` that must keep its place among the job's own collectives. It does not wait."""

    def connect(self) -> None:
        if self.is_connected:
            return
        with self:
            if not self.is_connected:
                self._connect()
                self.is_connected = True

    def _listen_until(self, done: Done, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not done() and time.monotonic() < deadline:
            self._listen()
            time.sleep(0.002)

    def fail(self, failure: str, timed_out: bool = False) -> None:
        if self.failure is None:
            self.failure, self.timed_out = failure, timed_out
            self._announce()

    def end(self, failure: str) -> None:
        if self._is_held_here():  # An interruption at the very start of __exit__ leaves it so.
            self.fail(failure)
            return
        with self:  # After the calls in flight, which were made in step.
            self.fail(failure)

    def _is_held_here(self) -> bool:
        return self.is_in_a_call and self._caller == get_ident()

    def __enter__(self) -> None:
        if self.backlog is not None:
            self.backlog.give_way()
        if self.failure is not None:  # Before the lock, which an interrupted call may never give back.
            self.require_alive()
        try:
            if not self._lock.acquire(False):
                self._await_turn()
        except BaseException:
            with suppress(RuntimeError):  # An interruption may come just before or just after it is taken.
                self._lock.release()
            raise
        if self.is_in_a_call:
            self._lock.release()
            raise FleetMetricsError(
                f"A collective call was made while {self._call} was in progress in the same thread, as by a "
                "signal handler. Let the handler set a flag, and make the call once this one has returned."
            )
        try:
            now = time.monotonic()
            if now - self._last_call > PATIENCE.timeout and self.failure is None:
                # The others may have given up on this rank, and then their last header must not be answered.
                self._listen_until(lambda: self.failure is not None, 0.05)
            self._last_call, self._caller = now, get_ident()
            if self.failure is not None:
                self.require_alive()
        except BaseException:
            self._lock.release()
            raise
        self.is_in_a_call = True

    def require_alive(self) -> None:
        super().require_alive()
        if self._is_held_here():
            # This raises. A call in flight would wait for this thread, and for ever if it left that call in __exit__.
            self.__enter__()

    def _await_turn(self) -> None:
        try:
            self._waiting_threads.add(get_ident())
            self._lock.acquire()
        finally:
            self._waiting_threads.discard(get_ident())

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            # The package's own errors are raised on all ranks at one point. Any other leaves them out of step,
            # and so does one from a signal handler, unless the others have just been told of it.
            if error is not None and (
                not isinstance(error, FleetMetricsError)
                or (is_interruption(error) and self.step != self._refused_at)
            ):
                self.fail(f"rank {self.rank} raised {error!r} inside {self._call}")
        finally:
            self.is_in_a_call = False
            self._lock.release()

    def meet(self, call: Call, numbers: Numbers = NO_NUMBERS) -> Numbers:
        sums = self._sum_headers(call, 0, numbers)
        first, second = call.digest
        if sums[2] or sums[0] != first * self.size or sums[1] != second * self.size:
            if sums[5]:  # The next pair of calls may be the other half of a crossing, and look alike.
                self._compare_threads()
            raise verdict(self._compare({"name": call.name, "spec": call.spec}))
        if sums[5] and self._compare_threads():
            raise threads.crossed(call.name)
        return sums[6:]

    def _compare_threads(self) -> bool:
        """Whether threads have ever crossed here. Once they have, their later calls are out of order too."""
        if not self._threads_crossed:
            calls = self.backlog
            callers = calls.callers() if calls and calls.is_own_thread else [threads.this_caller()]
            reports = self._compare(threads.report(callers, self._waiting_threads, self.has_siblings()))
            self._threads_crossed = threads.may_be_crossed(reports)
        return self._threads_crossed

    def refuse(self, call: str, error: Exception) -> None:
        if self._sum_headers(plain_call(call), 1, NO_NUMBERS)[5]:
            self._compare_threads()
        self._compare({"name": call, "error": str(error)[:1000]})
        self._refused_at = self.step

    def _sum_headers(self, call: Call, refuses: int, numbers: Numbers) -> Any:
        header, self._call = self._header, call.name
        in_a_thread = get_ident() != self._main_thread
        if in_a_thread and self.backlog is not None and self.backlog.is_own_thread:
            in_a_thread = not self.backlog.caller.is_main
        HEADER.pack_into(header, 0, *call.digest, refuses, 0, 0, in_a_thread, *numbers)
        self.wait(self._start_reduce(header, "sum"), header)
        sums = HEADER.unpack_from(header)
        if sums[3]:
            who = f"rank {sums[4]:.0f}" if sums[3] == 1 else f"{sums[3]:.0f} ranks"
            self.failure = f"{who} left without making this call"
            raise self._error(int(sums[3]))
        return sums

    def _compare(self, report: Mapping[str, object]) -> list[dict[str, Any]]:
        return [wire.to_json(parcel) for parcel in self.all_gather(wire.from_json(report))]

    def all_reduce(self, values: Array, rule: str) -> None:
        for start in range(0, len(values), PIECE_BYTES // 8):
            piece = values[start : start + PIECE_BYTES // 8]
            self.wait(self._start_reduce(piece, rule), piece, piece.nbytes)

    def all_gather(self, parcel: Arrays, sizes: Sequence[int] | None = None) -> list[Arrays]:
        buffer = wire.pack(parcel)
        if sizes is None:
            sizes = self._gather(np.array([len(buffer)], np.int64))[:, 0].tolist()
        sizes = [int(size) for size in sizes]
        if len(sizes) != self.size or sizes[self.rank] != len(buffer):
            raise ValueError(f"rank {self.rank} packed {len(buffer)} bytes, but the sizes are {sizes}")
        if max(sizes) * self.size > PIECE_BYTES:
            return [wire.unpack(each) for each in self._exchange([buffer] * self.size, sizes)]
        blocks = self._gather(np.pad(buffer, (0, max(*sizes, 8) - len(buffer))))
        return [wire.unpack(block[:size]) for block, size in zip(blocks, sizes, strict=True)]

    def _gather(self, block: Array) -> Array:
        blocks = np.empty((self.size, len(block)), block.dtype)
        self.wait(self._start_gather(block, blocks), (block, blocks), blocks.nbytes)
        return blocks

    def all_to_all(self, parcels: list[Arrays]) -> list[Arrays]:
        buffers = [wire.pack({} if rank == self.rank else parcel) for rank, parcel in enumerate(parcels)]
        sent, sizes = np.array([len(buffer) for buffer in buffers], np.int64), np.empty(self.size, np.int64)
        self.wait(self._start_transpose(sent, sizes), (sent, sizes))
        received = [wire.unpack(buffer) for buffer in self._exchange(buffers, sizes.tolist())]
        received[self.rank] = parcels[self.rank]
        return received

    def wait(self, done: Done, buffers: object, nbytes: int = 0) -> None:
        self.step += 1
        try:
            for _ in range(16):
                if done():
                    return
            busy = 0 if self._is_in_background() else _BUSY_SECONDS  # The job needs the core, and the GIL.
            self._wait_long(done, busy + nbytes * _BUSY_SECONDS_A_BYTE)
        except BaseException as error:
            keep_for_ever((done, buffers))  # The library may still write to them.
            self.fail(f"rank {self.rank} raised {error!r} while it waited in {self._call}")
            raise

    def _wait_long(self, done: Done, busy: float) -> None:
        start = time.monotonic()
        while time.monotonic() - start < busy:
            if done():
                return
            os.sched_yield()  # With more ranks than cores, the one that we wait for needs this core.
        # The first rank to wake asks who is absent. Staggering keeps most others from asking too.
        start += 0.005 * self.rank
        warn_at, give_up_at, occasion = PATIENCE.warn_after, PATIENCE.timeout, 0
        look_at = LOOK_EVERY_SECONDS
        ended: list[int] = []
        while not done():
            self._listen()
            if self.failure is not None:
                raise self._error()
            waited = time.monotonic() - start
            if waited >= give_up_at:
                if not self._give_up(self._absent(-1 if give_up_at == PATIENCE.timeout else -2, done), done):
                    give_up_at = waited + 4 * ROLL_CALL_SECONDS
            elif warn_at <= waited < PATIENCE.timeout:
                occasion, warn_at = occasion + 1, 2 * warn_at
                if (absent := self._absent(occasion, done)) and not done():
                    self._warn(absent, waited)
            elif waited >= look_at:
                if ended:  # Since the last look, so whatever they had sent has arrived.
                    self.fail(f"{name_ranks(ended)} exited or was killed without making this call")
                look_at, ended = waited + LOOK_EVERY_SECONDS, self.ended_ranks()
            else:
                time.sleep(min(max(waited / 50, 1e-4), 0.004))

    def ended_ranks(self) -> list[int]:
        """Give the ranks that have died, of those that srun started on this host."""
        started = launchers.detect()
        tasks = slurm.ended_tasks() if slurm.started(started) else []
        return self._ranks_of_tasks(tasks, started.size) if started and tasks else []

    def _give_up(self, absent: list[int] | None, done: Done) -> bool:
        if absent is None or done():
            return False
        who = f"{name_ranks(absent)} did not come to" if absent else "the ranks did not finish"
        self.fail(f"{who} {self._call} within the time-out of {PATIENCE.timeout:g} s", timed_out=True)
        return True

    def _warn(self, absent: list[int], waited: float) -> None:
        limit = "" if math.isinf(PATIENCE.timeout) else f" It gives up at {PATIENCE.timeout:g} s."
        limit += f" {slurm.USE_KILL_ON_BAD_EXIT}" if slurm.started(launchers.detect()) else ""
        try:
            warn(
                f"{self._call} on rank {self.rank} has waited {waited:.0f} s for {name_ranks(absent)}.{limit}"
            )
        except RuntimeWarning as warning:  # A filter that makes warnings errors must not end a slow job.
            print(warning, file=sys.stderr)

    def _error(self, leavers: int = 0) -> RankError:
        cure = (
            "Look at what is holding that up, or raise the limit with fleet.init(timeout=...)."
            if self.timed_out
            else "Look at that rank's output. Every rank must make the same fleet calls."
        )
        return RankError(f"{self._call} failed on rank {self.rank}: {self.failure}. {cure}")
