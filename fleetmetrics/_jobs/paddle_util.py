"""`fleet.util`, with the methods of Paddle's."""

from __future__ import annotations

from typing import Any

from .._errors import InputError
from .._reduce import values
from .._transport import world
from .._transport.agreement import plain_call
from .._types import Array
from .checking import checked
from .paddle_functions import read_values


def _require_workers(comm_world: str) -> None:
    if comm_world not in ("worker", "all"):
        raise InputError(
            f"comm_world is {comm_world!r}. There are no servers, so it must be 'worker' or 'all'."
        )


def _read(input: Any, mode: str, comm_world: str) -> Array:
    _require_workers(comm_world)
    if mode not in ("sum", "max", "min"):
        raise InputError(f"mode is {mode!r}. It must be 'sum', 'max' or 'min'.")
    return read_values(input, None, mode)


class Util:
    def all_reduce(self, input: Any, mode: str = "sum", comm_world: str = "worker") -> Array:
        """Reduce `input` over the ranks by "sum", "max" or "min"."""
        link = world.link()
        with link:
            array = checked(link, "fleet.util.all_reduce", _read, input, mode, comm_world)
            return values.reduce(link, plain_call(f"fleet.{mode}", array.shape), array, mode)

    def barrier(self, comm_world: str = "worker") -> None:
        """Wait for every rank."""
        if world.awaits_trainer():  # The first process passed this point alone, before it started this one.
            return _require_workers(comm_world)
        link = world.link()
        with link:
            checked(link, "fleet.barrier_worker", _require_workers, comm_world)
            link.meet(plain_call("fleet.barrier_worker"))

    def all_gather(self, input: Any, comm_world: str = "worker") -> list[Any]:
        """Give every rank's `input`, in rank order: Python numbers for numbers, and otherwise arrays."""
        link = world.link()
        with link:
            array = checked(link, "fleet.util.all_gather", _read, input, "sum", comm_world)
            link.meet(plain_call("fleet.util.all_gather"))
            arrays = [parcel["input"] for parcel in link.all_gather({"input": array})]
        return [each.copy() if each.ndim else each.item() for each in arrays]
