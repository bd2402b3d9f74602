"""What the layers above may ask of a set of ranks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from types import TracebackType
from typing import TYPE_CHECKING

from .._base.errors import RankError
from .._base.types import Array, Arrays

if TYPE_CHECKING:
    from .agreement import Call
    from .backlog import Backlog

Numbers = tuple[float, float, float, float]
NO_NUMBERS: Numbers = (0.0, 0.0, 0.0, 0.0)
#: The `failure` of a link after a clean goodbye.
LEFT_IN_GOOD_ORDER = "this rank has left"


class Link(ABC):
    """A call is `with link:`, then `meet` or `refuse`, then any collectives."""

    rank: int
    size: int
    is_connected = True
    #: Why this link cannot be used. It is for good: a late payload could meet another call's header.
    failure: str | None = None
    #: The calls in flight, once there have been any.
    backlog: Backlog | None = None
    #: Whether a thread may use this link while another makes the job's own collectives.
    allows_threads = True
    #: For each rank, the first of those that hold the same rows. It is empty unless the job has named replicas.
    firsts: tuple[int, ...] = ()
    #: Whether this rank is a later replica, and so adds to no sum.
    is_spare = False

    def require_alive(self) -> None:
        if self.failure is not None:
            raise RankError(f"The ranks can no longer communicate: {self.failure}. Restart the job.")

    def connect(self) -> None:
        """Join the other ranks, unless that has been done."""
        return None

    def end(self, failure: str) -> None:
        """Between calls, fail for good and tell the other ranks, if there are any."""
        return None

    def watch_end(self) -> None:
        """Called on every rank, it lets rank 0 hear at exit how the others end, for `ExitHooks.on_end`."""
        return None

    def __enter__(self) -> None:
        if self.backlog is not None:
            self.backlog.finish()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        return None

    @abstractmethod
    def meet(self, call: Call, numbers: Numbers = NO_NUMBERS) -> Numbers:
        """Wait for every rank, and check that all make this call. Gives the sums of their numbers."""

    @abstractmethod
    def refuse(self, call: str, error: Exception) -> None:
        """Meet the other ranks only to say that this one cannot make the call."""

    @abstractmethod
    def all_reduce(self, values: Array, rule: str) -> None:
        """Reduce a flat array in place: "sum" for float64 or int64, and "max" for int64."""

    @abstractmethod
    def all_gather(self, parcel: Arrays, sizes: Sequence[int] | None = None) -> list[Arrays]:
        """Give every rank's parcel. If all know each rank's `wire.packed_size`, `sizes` saves a collective."""

    @abstractmethod
    def all_to_all(self, parcels: list[Arrays]) -> list[Arrays]:
        """Send each rank its parcel, and give the one that each sent here."""
