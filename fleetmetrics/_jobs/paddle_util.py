"""`fleet.util`, with the methods of Paddle's."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .._base.errors import InputError
from .._base.types import Array
from .._reduce import values
from .._transport import world
from .._transport.agreement import Call, describe, plain_call
from .checking import checked
from .paddle_functions import contribution, read_values

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_RAGGED_GATHER = plain_call("fleet.util.all_gather(ragged=True)")


def _gather_of(shape: tuple[int, ...]) -> Call:
    return describe("fleet.util.all_gather", {"shape (pass ragged=True if it may differ)": str(shape)})


def _require_workers(comm_world: str) -> None:
    if comm_world not in ("worker", "all"):
        raise InputError(
            f"comm_world is {comm_world!r}. There are no servers, so it must be 'worker' or 'all'."
        )


def _read(input: ArrayLike, mode: str, comm_world: str) -> Array:
    _require_workers(comm_world)
    if mode not in ("sum", "max", "min"):
        raise InputError(f"mode is {mode!r}. It must be 'sum', 'max' or 'min'.")
    return read_values(input, None, mode)


class Util:
    """The collective calls of Paddle's `fleet.util`, over the job's ranks.

    Example:
        >>> int(fleet.util.all_reduce(3))
        3
    """

    @world.collective
    def all_reduce(self, input: ArrayLike, mode: str = "sum", comm_world: str = "worker") -> Array:
        """Give what `fleet.sum`, `fleet.max` or `fleet.min` gives.

        Args:
            input: A number or an array, of one shape on all ranks.
            mode: "sum", "max" or "min".
            comm_world: "worker" or "all", which are the same here.

        Example:
            >>> fleet.util.all_reduce([1, 2], "max").tolist()
            [1, 2]
        """
        link = world.link()
        with link:
            array = checked(link, "fleet.util.all_reduce", _read, input, mode, comm_world)
            return values.reduce(
                link, plain_call(f"fleet.{mode}", array.shape), contribution(array, mode, link), mode
            )

    @world.collective
    def barrier(self, comm_world: str = "worker") -> None:
        """Wait for every rank.

        Args:
            comm_world: "worker" or "all", which are the same here.

        Example:
            >>> fleet.util.barrier()
        """
        if world.awaits_trainer():  # The first process passed this point alone, before it started this one.
            return _require_workers(comm_world)
        link = world.link()
        with link:
            checked(link, "fleet.barrier_worker", _require_workers, comm_world)
            link.meet(plain_call("fleet.barrier_worker"))

    @world.collective
    def all_gather(self, input: ArrayLike, comm_world: str = "worker", *, ragged: bool = False) -> list[Any]:
        """Give every rank's `input`, in rank order: Python numbers for numbers, and otherwise arrays.

        Args:
            input: A number or an array, of one shape on all ranks.
            comm_world: "worker" or "all", which are the same here.
            ragged: Let the shapes differ. A rank that skips a gather then pairs unseen with any other.

        >>> from fleetmetrics import fleet
        >>> fleet.util.all_gather(3)
        [3]
        """
        link = world.link()
        with link:
            array = checked(link, "fleet.util.all_gather", _read, input, "sum", comm_world)
            link.meet(_RAGGED_GATHER if ragged else _gather_of(array.shape))
            arrays = [parcel["input"] for parcel in link.all_gather({"input": array})]
        return [each.copy() if each.ndim else each.item() for each in arrays]
