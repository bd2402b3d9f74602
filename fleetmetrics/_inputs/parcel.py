"""A private copy of a batch's columns, made without waiting for a CUDA device. The job may then overwrite its own."""

from __future__ import annotations

import copy
import pickle
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sized
from typing import TYPE_CHECKING, Any

import numpy as np

from .arrays import read
from .class_scores import ReducedAhead, is_on_device
from .cuda import Transfer
from .frames import library_of

if TYPE_CHECKING:
    from torch import Tensor
    from torch import device as Device

_UNCHANGING = (int, float, str, bytes, type(None), np.number, np.bool_)


class _OnItsWay:
    def __init__(self, device: Device, place: int) -> None:
        self.device, self.place = device, place


def _is_flat(items: Iterable[object]) -> bool:
    return all(issubclass(kind, _UNCHANGING) for kind in set(map(type, items)))


def _mapped(value: object, change: Callable[[object], object]) -> Any:
    """Give the same containers anew, with `change` applied to all else in them that could be changed."""
    if type(value) is dict:
        return {name: _mapped(each, change) for name, each in value.items()}
    if type(value) is list or type(value) is tuple:
        return type(value)(value if _is_flat(value) else [_mapped(each, change) for each in value])
    if type(value) is ReducedAhead:
        return ReducedAhead(value.shape, _mapped(value.found, change))
    return value if isinstance(value, _UNCHANGING) else change(value)


def _host_copy(value: object) -> object:
    if isinstance(value, np.ndarray):
        return value.copy() if value.dtype != object or _is_flat(value.flat) else copy.deepcopy(value)
    torch, paddle, library = sys.modules.get("torch"), sys.modules.get("paddle"), library_of(value)
    if torch and isinstance(value, torch.Tensor):
        return value.detach().clone() if value.is_cpu else value.detach().cpu()
    if paddle and isinstance(value, paddle.Tensor):
        return value.detach().cpu().clone()
    if library.startswith("jax") or isinstance(
        value, memoryview
    ):  # JAX may be given the array's memory to reuse.
        return read(value, "A column").values.copy()
    # These two may share a numpy array's memory. A deep copy of a slice of Arrow's would copy the whole.
    if library == "pyarrow" and isinstance(value, Sized) and hasattr(value, "take"):
        return value.take(np.arange(len(value)))
    return pickle.loads(pickle.dumps(value)) if library == "polars" else copy.deepcopy(value)


class Parcel:
    def __init__(self, given: dict[str, object]) -> None:
        leaving: defaultdict[Device, list[Tensor]] = defaultdict(list)
        copies: dict[int, tuple[object, object]] = {}  # One label may serve several tasks.

        def private(value: object) -> object:
            if not (is_on_device(value) and value.is_cuda) or value.is_quantized:
                return _host_copy(value)
            leaving[value.device].append(value.detach())
            return _OnItsWay(value.device, len(leaving[value.device]) - 1)

        def once(value: object) -> object:
            if id(value) not in copies:
                copies[id(value)] = value, private(value)
            return copies[id(value)][1]

        self._given: dict[str, object] = _mapped(given, once)
        self._transfers = {device: Transfer(tensors) for device, tensors in leaving.items()}

    def wait(self) -> dict[Device, list[Tensor]]:
        return {device: transfer.landed() for device, transfer in self._transfers.items()}

    def columns(self) -> dict[str, object]:
        """Wait for the devices, and give the columns. A tensor is still a tensor, on the host."""
        if not (landed := self.wait()):
            return self._given
        given: dict[str, object] = _mapped(
            self._given, lambda each: landed[each.device][each.place] if type(each) is _OnItsWay else each
        )
        return given
