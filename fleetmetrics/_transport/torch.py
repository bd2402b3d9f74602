"""The link over torch.distributed: a private Gloo group, whatever the job's own backend is.

Notes about absent ranks go through the job's key-value store.
"""

from __future__ import annotations

import ctypes
import json
import time
import weakref
from contextlib import suppress
from datetime import timedelta
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from .._errors import InputError, LaunchError, name_ranks
from .._launch.patience import PATIENCE
from .._types import Array
from .link import Link
from .peers import ROLL_CALL_SECONDS, Done, Peers
from .single import ALONE

#: Gloo's own time-out must never come before ours.
_FOREVER = timedelta(days=365)
_LISTEN_EVERY_SECONDS = 0.1


class TorchLink(Peers):
    def __init__(self, rank: int, size: int, store: Any) -> None:
        super().__init__(rank, size)
        # A store can outlive a group, so each link that is made on it gets keys of its own.
        generation = store.add(f"fleetmetrics/links/{rank}", 1)
        self._store = dist.PrefixStore(f"fleetmetrics/{generation}", store)
        self._group: Any = None
        self._listened = time.monotonic()
        self._reported_step = 0

    def connect(self) -> None:
        # Making the group blocks, and names nobody. So first wait for everyone, in our own way.
        self._store.add("arrived", 1)
        self.wait(self._guarded(lambda: bool(self._store.add("arrived", 0) == self.size)), None)
        self._read_failure()  # A late rank completes the count after the others have given up.
        if self.failure is not None:
            raise self._error()
        limit = timedelta(seconds=min(max(PATIENCE.timeout, 10), 300))
        try:
            self._group = dist.ProcessGroupGloo(self._store, self.rank, self.size, limit)
        except RuntimeError as error:
            self.fail(f"rank {self.rank} could not connect over Gloo")
            raise LaunchError(
                f"Gloo could not connect the ranks. Check GLOO_SOCKET_IFNAME. {error}"
            ) from error

    def _guarded(self, done: Done) -> Done:
        """A rank that exits closes its sockets, which the others see as an error."""

        def guarded() -> bool:
            try:
                return done()
            except RuntimeError as error:
                absent = self._roll_call(lambda: False)
                who = name_ranks(absent) if absent else "a rank (rank 0, if it holds the store)"
                self.fail(f"{who} exited, or lost its connection, without making this call")
                raise self._error() from error

        return guarded

    def _started(self, work: Any) -> Done:
        return self._guarded(lambda: work.is_completed() and (work.wait() or True))

    @staticmethod
    def _options(kind: Any, **values: Any) -> Any:
        options = kind()
        for name, value in {"timeout": _FOREVER, **values}.items():
            setattr(options, name, value)
        return options

    def _start_reduce(self, values: Array, rule: str) -> Done:
        options = self._options(dist.AllreduceOptions, reduceOp=getattr(dist.ReduceOp, rule.upper()))
        return self._started(self._group.allreduce([torch.from_numpy(values)], options))

    def _start_gather(self, block: Array, blocks: Array) -> Done:
        options = self._options(dist.distributed_c10d.AllgatherOptions)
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
            if self.failure is None and self._store.check(["failure"]):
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

    def _never_destroy_group(self) -> None:
        """Its destructor would wait for the operation that was given up."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._group))


_links: weakref.WeakKeyDictionary[Any, TorchLink] = weakref.WeakKeyDictionary()


def link_for(group: Any) -> Link:
    if group.size() == 1:
        return ALONE
    link = _links.get(group)
    if link is None:
        try:
            store = dist.distributed_c10d._get_process_group_store(group)
        except KeyError:
            raise InputError("comm is a torch process group that has been destroyed.") from None
        link = _links[group] = TorchLink(group.rank(), group.size(), store)
        link.connect()
    return link
