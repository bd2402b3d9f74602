"""The link over torch.distributed: a private Gloo group, whatever the job's own backend is.

Notes about absent ranks go through the job's key-value store. Flags there are counters, since older releases
of torch have no other read that does not wait.
"""

from __future__ import annotations

import json
import os
import threading
import time
import uuid
import weakref
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from hashlib import blake2b
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from .._base.errors import InputError, LaunchError, name_ranks
from .._base.types import Array
from .._launch.exits import ExitHooks
from .._launch.patience import PATIENCE
from . import backlog
from .peers import ROLL_CALL_SECONDS, Done, Peers, keep_for_ever

#: Gloo's own time-out must never come before ours. Sockets count theirs in 32 bits of milliseconds.
_FOREVER = timedelta(days=24)
_LISTEN_EVERY_SECONDS = 0.1
#: How long rank 0 waits at exit to hear how the others end. They may be waiting for it in the job's own collective.
_PARTING_SECONDS = 10.0


def _own_client(store: dist.Store) -> dist.Store:
    """Give a way to the same store that no other thread holds up. A TCPStore's client waits under its one lock."""
    while isinstance(store, dist.PrefixStore):
        store = store.underlying_store
    if isinstance(store, dist.TCPStore):
        return dist.TCPStore(store.host, store.port, timeout=store.timeout, wait_for_workers=False)
    return store


class TorchLink(Peers):
    def __init__(self, group: dist.ProcessGroup, hooks: ExitHooks) -> None:
        super().__init__(group.rank(), group.size())
        try:
            _, store = dist.distributed_c10d._world.pg_map[group]  # noqa: SLF001 (torch has no public call for it)
            members = dist.get_process_group_ranks(group)
        except KeyError:
            raise InputError("comm is a torch process group that has been destroyed.") from None
        # Sibling groups may share a store and its prefix.
        name = blake2b(ascii(members).encode(), digest_size=8).hexdigest()
        # Our client lacks the prefixes of the job's, which torch does not show. So the ranks agree on one.
        self._prefix = (
            f"fleetmetrics/{store.compare_set(f'fleetmetrics/{name}', '', uuid.uuid4().hex).decode()}"
        )
        self._jobs_store = store  # On rank 0 it may hold the server.
        self._lobby = dist.PrefixStore(self._prefix, _own_client(store))
        # Until the ranks have met, their notes go where those of an earlier group or attempt are least likely
        # to be. They cannot meet there too: after a restart, each host of torchrun has its own count.
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        generation = self._lobby.add(f"links/{attempt}/{self.rank}", 1)
        self._store = dist.PrefixStore(f"early/{attempt}/{generation}", self._lobby)
        self._meeting, self._was_counted = 0, False
        self._group: Any = None
        self._listened = time.monotonic()
        self._reported_step = 0
        self._hooks, self._watches_end = hooks, False
        part = weakref.WeakMethod(self._part)  # A link that nobody watches goes with its group.
        hooks.farewells.append(lambda: (part() or (lambda: None))())

    def _have_met(self) -> bool:
        """Rank 0 opens a new meeting, and closes it once all have signed in. The others follow the newest.

        A store outlives a group, and an attempt of torchrun. But a meeting that is left over from one is either
        full, and so does not count this rank, or will never be closed.
        """
        lobby = self._lobby
        if self.rank or not self._meeting:
            newest = lobby.add("meetings", int(self.rank == 0))
            if self._was_counted and lobby.add(f"{self._meeting}/closed", 0):
                return True
            if newest != self._meeting:
                self._meeting, self._was_counted = newest, lobby.add(f"{newest}/present", 1) <= self.size
        elif lobby.add(f"{self._meeting}/present", 0) >= self.size:
            lobby.add(f"{self._meeting}/closed", 1)
            return True
        return False

    def _connect(self) -> None:
        # Making the group blocks, and names nobody. So first wait for everyone, in our own way.
        met = False

        def have_met() -> bool:
            nonlocal met
            met = met or self._have_met()
            return met

        self.wait(self._guarded(have_met), None)
        self._read_failure()  # A late rank completes the count after the others have given up.
        if self.failure is not None:
            raise self._error()
        self._store, self._reported_step = dist.PrefixStore(f"{self._meeting}/link", self._lobby), 0
        self._make_group()

    def _make_group(self) -> None:
        """Before torch 2.9, the time-out for connecting is also that of every operation. So we time this ourselves."""
        limit, store, errors = min(max(PATIENCE.timeout, 10), 300), self._store, []

        def make() -> None:
            try:
                self._group = dist.ProcessGroupGloo(store, self.rank, self.size, _FOREVER)
            except RuntimeError as error:
                errors.append(str(error))

        try:
            try:
                (maker := threading.Thread(target=make, name="fleetmetrics", daemon=True)).start()
            except RuntimeError:  # Python is exiting.
                make()
            else:
                maker.join(limit)
        finally:
            if self._group is None:  # Gloo may hold the client for ever.
                with suppress(RuntimeError):
                    prefix = f"{self._prefix}/{self._meeting}/link"
                    self._store = dist.PrefixStore(prefix, _own_client(self._jobs_store))
        if self._group is None:
            self.fail(f"rank {self.rank} could not connect over Gloo")
            cause = errors[0] if errors else f"It took more than {limit:g} s."
            raise LaunchError(f"Gloo could not connect the ranks. Check GLOO_SOCKET_IFNAME. {cause}")

    def _guarded(self, done: Done) -> Done:
        """A rank that exits closes its sockets, which the others see as an error."""

        def guarded() -> bool:
            try:
                return done()
            except RuntimeError as error:
                absent = self._roll_call(lambda: False)
                who = name_ranks(absent) if absent else "a rank (rank 0, if it holds the store)"
                self.fail(
                    self._failing_rank() or f"{who} exited, or lost its connection, without making this call"
                )
                raise self._error() from error

        return guarded

    def _started(self, work: dist.Work) -> Done:
        return self._guarded(lambda: work.is_completed() and (work.wait() or True))

    @staticmethod
    def _options(kind: Callable[[], object], **values: object) -> object:
        options = kind()
        for name, value in {"timeout": _FOREVER, **values}.items():
            setattr(options, name, value)
        return options

    def _start_reduce(self, values: Array, rule: str) -> Done:
        options = self._options(dist.AllreduceOptions, reduceOp=getattr(dist.ReduceOp, rule.upper()))
        return self._started(self._group.allreduce([torch.from_numpy(values)], options))

    def _start_gather(self, block: Array, blocks: Array) -> Done:
        options = self._options(torch._C._distributed_c10d.AllgatherOptions)  # noqa: SLF001
        rows = list(torch.from_numpy(blocks))
        return self._started(self._group.allgather([rows], [torch.from_numpy(block)], options))

    def _start_all_to_all(self, sent: Array, received: Array, out: list[int], back: list[int]) -> Done:
        tensors = torch.from_numpy(received), torch.from_numpy(sent)
        return self._started(
            self._group.alltoall_base(*tensors, back, out, self._options(dist.AllToAllOptions))
        )

    def _start_transpose(self, sent: Array, received: Array) -> Done:
        return self._start_all_to_all(sent, received, [], [])

    def _exchange(self, buffers: list[Array], sizes: list[int]) -> list[Array]:
        sent, received = np.concatenate(buffers), np.empty(sum(sizes), np.uint8)
        # No busy wait: Gloo's threads move the bytes.
        self.wait(self._start_all_to_all(sent, received, list(map(len, buffers)), sizes), (sent, received))
        return np.split(received, np.cumsum(sizes)[:-1])

    def _listen(self) -> None:
        if time.monotonic() - self._listened < _LISTEN_EVERY_SECONDS:
            return
        self._listened = time.monotonic()
        self._read_failure()

    def _read_failure(self) -> None:
        with suppress(RuntimeError):  # If the store has gone with its rank, Gloo says so too.
            self._report_step()
            if self.failure is None and self._store.add("has-failed", 0):
                self.failure, self.timed_out = json.loads(self._store.get("failure"))
                self._never_destroy_group()

    def _report_step(self) -> None:
        self._store.add(f"step/{self.rank}", self.step - self._reported_step)
        self._reported_step = self.step

    def _roll_call(self, done: Done) -> list[int]:
        try:
            self._report_step()
            self._listen_until(done, ROLL_CALL_SECONDS)
            return [rank for rank in range(self.size) if self._store.add(f"step/{rank}", 0) < self.step]
        except RuntimeError:
            return []

    def _absent(self, occasion: int, done: Done) -> list[int] | None:
        with suppress(RuntimeError):
            if occasion != -2 and self._store.add(f"asked/{self.step}/{occasion}", 1) > 1:
                return None
        return self._roll_call(done)

    def _announce(self) -> None:
        self._never_destroy_group()
        with suppress(RuntimeError):  # The first to announce is the cause, and the rest adopt its words.
            agreed = self._store.compare_set("failure", "", json.dumps([self.failure, self.timed_out]))
            self.failure, self.timed_out = json.loads(agreed)
            self._store.add("has-failed", 1)

    def watch_end(self) -> None:
        if not self._watches_end:
            self._watches_end = True
            self._hooks.farewells.append(self._part)  # It now outlives its group.

    def _failing_rank(self) -> str | None:
        with suppress(RuntimeError):
            if self._store.add("some-rank-fails", 0):
                return str(self._store.get("failing-rank").decode())
        return None

    def _part(self) -> None:
        """At exit, leave word of how this rank ends. Rank 0 waits for the others' words, if it is watching."""
        hooks, is_watched, self._watches_end = self._hooks, self._watches_end, False
        if is_watched:
            backlog.finish_all(has_crashed=bool(hooks.crash()))
        failure, store = hooks.failure(), self._store
        if self.failure is not None and is_watched:
            hooks.note_peer_failure(self.failure)
        if self.failure is not None or not self.is_connected:
            return
        with suppress(RuntimeError):  # The store has gone with its rank.
            if failure:
                store.compare_set("failing-rank", "", f"rank {self.rank} {failure}")
                store.add("some-rank-fails", 1)
            if is_watched and self.rank == 0:
                self._listen_until(
                    lambda: bool(self._failing_rank()) or store.add("left", 0) == self.size - 1,
                    _PARTING_SECONDS,
                )
                if cause := self._failing_rank():
                    hooks.note_peer_failure(cause)
                store.add("heard", 1)
            elif is_watched:
                store.add("left", 1)
                if failure:  # The launcher ends rank 0 as soon as this rank has gone.
                    self._listen_until(lambda: bool(store.add("heard", 0)), hooks.grace())

    def _never_destroy_group(self) -> None:
        """Its destructor would wait for the operation that was given up."""
        keep_for_ever(self._group)
