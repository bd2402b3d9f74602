"""Brings CUDA tensors to the host in one copy, for which the caller does not wait.

Everything goes on the caller's current stream. So the copy follows the work that makes the tensors, and precedes
any that overwrites them or reuses their memory. A second stream would need `wait_stream` and `record_stream`.
"""

from __future__ import annotations

import ctypes
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING

from .._base.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor
    from torch import device as Device

_LEAST_BYTES = 4096
_RELAXED_CAPTURE_MODE = 2

#: Pinned buffers that are free, by their size, a power of two. They are never given up: pinning memory is slow and
#: may stall the device, and a forked child may not call CUDA, even to free one.
_free: defaultdict[int, list[Tensor]] = defaultdict(list)


def _pinned(length: int, torch: ModuleType) -> Tensor:
    size = max(1 << (length - 1).bit_length(), _LEAST_BYTES)
    try:
        return _free[size].pop()
    except IndexError:
        with torch.inference_mode(False):  # Or no later batch outside that mode could be copied into it.
            return torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True)


def _bytes_of(tensor: Tensor, torch: ModuleType) -> Tensor:
    # A contiguous tensor of one element may have any stride, and `view` needs 1.
    return tensor.contiguous().as_strided((tensor.numel(),), (1,)).view(torch.uint8)


@cache
def _mode_exchange() -> Callable[[object], int]:
    """Give the driver's call that swaps this thread's capture mode, which torch does not offer."""
    try:
        if sys.modules["torch"].version.hip:
            return ctypes.CDLL("libamdhip64.so").hipThreadExchangeStreamCaptureMode
        return ctypes.CDLL("libcuda.so.1").cuThreadExchangeStreamCaptureMode
    except OSError:  # Another vendor's device passes for CUDA.
        return lambda mode: 0


@contextmanager
def _beside_the_job(device: Device) -> Iterator[None]:
    """Let this thread wait for an event, and disturb nothing.

    A new thread's device is 0, and torch waits without setting it, which would make a context there. And while any
    thread captures a graph, a wait in the default mode fails and breaks the capture.
    """
    mode = ctypes.pointer(ctypes.c_int(_RELAXED_CAPTURE_MODE))
    with sys.modules["torch"].cuda.device(device):
        _mode_exchange()(mode)
        try:
            yield
        finally:
            _mode_exchange()(mode)


class Transfer:
    def __init__(self, tensors: list[Tensor]) -> None:
        """Start the copy of detached tensors that lie on one device."""
        torch = sys.modules["torch"]
        if torch.cuda.is_current_stream_capturing():
            raise InputError(
                "A CUDA graph is being captured, and its replays would add no rows. Update after each replay."
            )
        self._kinds = [(tensor.shape, tensor.dtype) for tensor in tensors]
        self._landed: dict[None, list[Tensor]] = {}
        packed = torch.cat([_bytes_of(tensor.resolve_conj().resolve_neg(), torch) for tensor in tensors])
        self._buffer = _pinned(len(packed), torch)
        self._buffer[: len(packed)].copy_(packed, non_blocking=True)
        self._event = torch.cuda.Event(blocking=True)  # Whoever waits for it sleeps, and does not spin.
        self._device = packed.device
        self._event.record(torch.cuda.current_stream(self._device))

    def landed(self) -> list[Tensor]:
        """Wait for the copy, and give the tensors in ordinary host memory. Several threads may call it at once."""
        if not self._landed:
            with _beside_the_job(self._device):
                self._event.synchronize()
            own = self._copied_out()
            # Only the first result counts. A slower thread may have read a buffer that was in use again.
            if self._landed.setdefault(None, own) is own:
                _free[len(self._buffer)].append(self._buffer)
        return self._landed[None]

    def _copied_out(self) -> list[Tensor]:
        torch, source, start = sys.modules["torch"], self._buffer.numpy(), 0
        tensors = [torch.empty(shape, dtype=dtype, device="cpu") for shape, dtype in self._kinds]
        for tensor in tensors:
            target = _bytes_of(tensor, torch).numpy()
            target[:] = source[start : start + len(target)]
            start += len(target)
        return tensors
