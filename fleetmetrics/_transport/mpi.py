"""The link over MPI: two private duplicates of a communicator, one for payloads and one for notes."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
from mpi4py import MPI

from .._base.errors import RankError, listed, name_ranks
from .._base.types import Array
from .._launch.patience import PATIENCE
from .agreement import HEADER
from .link import LEFT_IN_GOOD_ORDER, NO_NUMBERS
from .peers import PIECE_BYTES, ROLL_CALL_SECONDS, Done, Peers

_RULES = {"sum": MPI.SUM, "max": MPI.MAX}
_TYPES = {"f": MPI.DOUBLE, "i": MPI.INT64_T}


def _who_did_what(deeds: dict[int, str]) -> str:
    return listed(
        f"{name_ranks(rank for rank, its in deeds.items() if its == deed)} {deed}"
        for deed in dict.fromkeys(deeds.values())
    )


class MpiLink(Peers):
    def __init__(self, comm: MPI.Comm) -> None:
        super().__init__(comm.rank, comm.size)
        self.allows_threads = MPI.Query_thread() == MPI.THREAD_MULTIPLE
        self._comm = comm
        self._joining: tuple[MPI.Comm, MPI.Request] | None = None
        self._payloads: MPI.Comm = MPI.COMM_NULL
        self._notes: MPI.Comm = MPI.COMM_NULL
        self._sending: list[MPI.Request] = []
        self._present: set[int] = set()
        #: The other ranks that have asked who is absent, as (step, occasion, rank).
        self._asked: set[tuple[int, int, int]] = set()
        self._gone: dict[int, str] = {}
        #: The ranks that will end with a status other than 0, and why.
        self._failing: dict[int, str] = {}
        #: How this rank left, once it has.
        self._parting: str | None = None
        self._goodbye: MPI.Request | None = None
        self._crashes = np.zeros(1)

    def start_connecting(self) -> None:
        if MPI.get_vendor()[0] == "MPICH":
            self._joining = self._joining or self._comm.Idup()
        else:
            # Open MPI's Idup goes on to make collectives on the job's communicator. They would pair with the job's
            # own non-blocking ones and its splits.
            self.connect()

    def _connect(self) -> None:
        self._payloads = self._await_duplicate(*self._joining or self._comm.Idup())
        self._notes = self._await_duplicate(*self._payloads.Idup())

    def _await_duplicate(self, duplicate: MPI.Comm, request: MPI.Request) -> MPI.Comm:
        self.wait(request.Test, duplicate)
        return duplicate

    def _start_reduce(self, values: Array, rule: str) -> Done:
        return self._payloads.Iallreduce(MPI.IN_PLACE, (values, _TYPES[values.dtype.kind]), _RULES[rule]).Test

    def _start_gather(self, block: Array, blocks: Array) -> Done:
        return self._payloads.Iallgather(block, blocks).Test

    def _start_transpose(self, sent: Array, received: Array) -> Done:
        return self._payloads.Ialltoall(sent, received).Test

    def _exchange(self, buffers: list[Array], sizes: list[int]) -> list[Array]:
        received = [np.empty(size, np.uint8) for size in sizes]
        peers = [(self.rank + offset) % self.size for offset in range(self.size)]  # Not all to rank 0 first.
        requests = [
            start(arrays[peer][offset : offset + PIECE_BYTES], peer, 0)
            for start, arrays in ((self._payloads.Irecv, received), (self._payloads.Isend, buffers))
            for peer in peers
            for offset in range(0, len(arrays[peer]), PIECE_BYTES)
        ]
        nbytes = sum(sizes) + sum(map(len, buffers))
        self.wait(lambda: MPI.Request.Testall(requests), (buffers, received), nbytes)
        return received

    def _send(self, note: list[object], ranks: list[int] | None = None) -> None:
        if not self._notes:
            return
        text = json.dumps(note).encode()
        self._sending = [request for request in self._sending if not request.Test()]
        others = (rank for rank in ranks or range(self.size) if rank != self.rank)
        self._sending += [self._notes.Isend(text, rank) for rank in others]

    def _listen(self) -> None:
        status = MPI.Status()
        # One probe may only fetch a note, which the next then finds.
        while self._notes and (
            message := self._notes.Improbe(status=status) or self._notes.Improbe(status=status)
        ):
            text = bytearray(status.Get_count())
            message.Recv(text)
            self._hear(status.source, *json.loads(text))

    def _hear(self, sender: int, kind: str, *words: Any) -> None:
        if kind == "who" and self._parting is not None:
            if words[0] > self.step and self.failure is None:  # It waits in a call that we will never make.
                self._say_gone()
        elif kind == "who":
            if words[0] == self.step:
                self._asked.add((self.step, words[1], sender))
            self._send(["here", words[0]], [sender])
        elif kind == "here" and words[0] == self.step:
            self._present.add(sender)
        elif kind == "gone":
            self._gone[sender] = words[0]
            if self._parting is not None and self.failure is None:
                self._say_gone()
            self.failure = self.failure or f"rank {sender} {words[0]}"
        elif kind == "failing":
            self._failing[sender] = words[0]
        elif kind == "failed":
            self.failure, self.timed_out = self.failure or words[0], self.timed_out or words[1]

    def _absent(self, occasion: int, done: Done) -> list[int] | None:
        if not self._notes:
            if occasion < 0:
                self.fail(f"some rank did not come to its first call within {PATIENCE.timeout:g} s", True)
            return None
        self._asked = {asked for asked in self._asked if asked[0] == self.step}
        if self._askers(occasion) and occasion != -2:
            return None
        self._present = {self.rank}
        self._send(["who", self.step, occasion])
        self._listen_until(done, ROLL_CALL_SECONDS + 0.001 * self.size)
        if occasion > 0 and any(rank < self.rank for rank in self._askers(occasion)):
            return None  # The questions crossed, and the lowest rank warns.
        return [rank for rank in range(self.size) if rank not in self._present]

    def _askers(self, occasion: int) -> list[int]:
        return [rank for _, its_occasion, rank in self._asked if its_occasion == occasion]

    def _ranks_of_tasks(self, tasks: list[int], step_size: int | None) -> list[int]:
        world, own = MPI.COMM_WORLD.Get_group(), (self._payloads or self._comm).Get_group()
        ranks = world.Translate_ranks(tasks, own) if world.size == step_size else []
        world.Free()
        own.Free()
        return [rank for rank in ranks if rank != MPI.UNDEFINED]

    def _announce(self) -> None:
        self._send(["failed", self.failure, self.timed_out])

    def _error(self, leavers: int = 0) -> RankError:
        if (leavers or self._gone) and not self.timed_out:  # Their notes say who they are, and why they left.
            self._listen_until(lambda: 0 < leavers <= len(self._gone), 1.0 if leavers else 0.2)
            if len(self._gone) >= leavers:
                self.failure = _who_did_what(self._gone)
        return super()._error()

    def _say_gone(self) -> None:
        self.failure = f"rank {self.rank} {self._parting}"
        self._send(["gone", self._parting])

    def leave(self, how: str, at_once: bool = False, is_failing: bool = False) -> None:
        """Post a last header, which meets either the others' last one or a call that can never finish."""
        if is_failing and self.failure is None and self._parting is None:
            self._failing[self.rank] = how
            self._send(["failing", how], [0])
        if self.failure is None and (at_once or not self.is_connected):
            self._parting = how
            self._say_gone()
        elif self.failure is None and self._parting is None:
            self._parting = how
            HEADER.pack_into(self._header, 0, 0, 0, is_failing, 1, self.rank, 0, *NO_NUMBERS)
            self._goodbye = self._payloads.Iallreduce(MPI.IN_PLACE, self._header)

    def has_left(self) -> bool:
        self._listen()
        if self.failure is None and self._goodbye is not None and self._goodbye.Test():
            if HEADER.unpack_from(self._header)[3] == self.size:
                return True
            self._say_gone()
        return self.failure is not None

    def bad_ending(self) -> str | None:
        """After the goodbye, say what failed, if anything did. Only rank 0 is told why a rank did."""
        count = 0 if self.failure else int(HEADER.unpack_from(self._header)[2])
        if self.rank == 0:
            self._listen_until(lambda: len(self._failing) >= count, 1.0)
        if self._failing:
            return _who_did_what(self._failing)
        return "another rank failed" if count else self.failure

    def free(self) -> None:
        """Only after a clean goodbye: otherwise operations may still be pending."""
        MPI.Request.Waitall(self._sending)
        self._payloads.Free()
        self._notes.Free()
        self.failure = LEFT_IN_GOOD_ORDER

    def start_last_barrier(self, crashed: bool) -> Done:
        """After a failure, learn whether every rank reaches its exit, and whether any has crashed."""
        self._crashes[0] = crashed
        return self._notes.Iallreduce(MPI.IN_PLACE, self._crashes).Test if self._notes else lambda: False

    def saw_a_crash(self) -> bool:
        """Only after the last barrier."""
        return bool(self._crashes[0])
