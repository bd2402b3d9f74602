"""A stand-in for a CUDA device, which counts every wait and every byte that comes to the host.

Its tensors compute at once, which is how a stream's order looks from that stream. A non-blocking copy to the host
lands only when an event behind it is waited for, and only while the device is not stalled.

It is GPU 1. As with CUDA, each thread starts on GPU 0 and in the global capture mode. Waiting for an event makes a
context on the thread's GPU, and in that mode it breaks any graph that is being captured.
"""

import ctypes
import threading
from collections import deque
from contextlib import contextmanager
from types import SimpleNamespace

import torch
from torch.utils._pytree import tree_flatten, tree_map

CUDA = torch.device("cuda", 1)
_TO_HOST = {"cpu", "item", "tolist", "__bool__", "__int__", "__float__", "__index__"}
#: These wait on a real device, since the shape of their result depends on the data.
_WAITING = {"nonzero", "masked_select", "unique", "bincount", "repeat_interleave", "equal"}


class _OfThread(threading.local):
    gpu, capture_mode = 0, 0


class Device:
    def __init__(self, monkeypatch):
        #: The name of the thread of each wait, and the bytes of each copy to the host.
        self.waits, self.copies = [], []
        self.pinned, self.is_capturing, self.failure = [], False, None
        self._stream, self._running, self._lock = deque(), threading.Event(), threading.Lock()
        self._running.set()
        self.contexts, self.broke_a_capture, self.thread = {CUDA.index}, False, _OfThread()
        self.thread.gpu, load = CUDA.index, ctypes.CDLL
        empty, arange, to, device = torch.empty, torch.arange, torch.Tensor.to, self

        def pinning_empty(*args, pin_memory=False, **kwargs):
            tensor = empty(*args, **kwargs)
            self.pinned += [tensor] if pin_memory else []
            return tensor

        def placing_arange(*args, device=None, **kwargs):
            return on_device(arange(*args, **kwargs)) if device == CUDA else arange(*args, **kwargs)

        def moving_to(tensor, *args, **kwargs):
            if args[:1] != (CUDA,):
                return to(tensor, *args, **kwargs)
            if not kwargs.get("non_blocking"):
                self.wait()
            return tensor if isinstance(tensor, OnDevice) else on_device(tensor)

        @contextmanager
        def on_gpu(gpu):
            before, self.thread.gpu = self.thread.gpu, gpu.index
            try:
                yield
            finally:
                self.thread.gpu = before

        def exchange_mode(mode):
            mode[0], self.thread.capture_mode = self.thread.capture_mode, mode[0]

        def loading(name, *args, **kwargs):
            driver = SimpleNamespace(cuThreadExchangeStreamCaptureMode=exchange_mode)
            return driver if name == "libcuda.so.1" else load(name, *args, **kwargs)

        class Event:
            def __init__(self, blocking=False):
                self._behind = []

            def record(self, stream):
                self._behind = list(stream)

            def synchronize(self):
                device.contexts.add(device.thread.gpu)
                device.wait(self._behind)
                if device.is_capturing and device.thread.capture_mode == 0:
                    device.broke_a_capture = True
                    raise RuntimeError("operation not permitted when stream is capturing")

        monkeypatch.setattr(OnDevice, "host", self)
        monkeypatch.setattr(torch, "empty", pinning_empty)
        monkeypatch.setattr(torch, "arange", placing_arange)
        monkeypatch.setattr(torch.Tensor, "to", moving_to)
        monkeypatch.setattr(ctypes, "CDLL", loading)
        monkeypatch.setattr(torch.cuda, "device", on_gpu)
        monkeypatch.setattr(torch.cuda, "Event", Event)
        monkeypatch.setattr(torch.cuda, "current_stream", lambda device=None: self._stream)
        monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: self.is_capturing)

    @property
    def own_waits(self):
        return self.waits.count(threading.current_thread().name)

    @contextmanager
    def stalled(self):
        self._running.clear()
        try:
            yield
        finally:
            self._running.set()

    def wait(self, copies=None):
        self.waits.append(threading.current_thread().name)
        assert self._running.wait(10), "something waits for the stalled device"
        if self.failure:
            raise self.failure
        with self._lock:
            while self._stream and (copies is None or any(each is self._stream[0] for each in copies)):
                target, values = self._stream.popleft()
                target[...] = values

    def copy(self, target, source, non_blocking):
        self.copies.append(source.nbytes)
        target.fill_(0xAB)  # What is read too early is wrong. This also raises where the real copy would.
        self._stream.append((target.numpy(), source.numpy().copy()))
        storage = target.untyped_storage().data_ptr()
        if not (non_blocking and any(storage == each.data_ptr() for each in self.pinned)):
            self.wait()


class OnDevice(torch.Tensor):
    host = None
    is_cpu, is_cuda, device = False, True, CUDA

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        with torch._C.DisableTorchFunctionSubclass():
            if name in ("numpy", "__array__", "__dlpack__"):
                raise TypeError("can't convert cuda:1 device type tensor to numpy")
            if name == "copy_" and not isinstance(args[0], cls):
                return cls.host.copy(args[0], args[1].as_subclass(torch.Tensor), kwargs.get("non_blocking"))
            tensors = [each for each in tree_flatten((args, kwargs))[0] if isinstance(each, torch.Tensor)]
            assert all(isinstance(each, cls) or not each.ndim for each in tensors), f"{name} mixes devices"
            assert not (name == "to" and "cpu" in map(str, [*args[1:], *kwargs.values()])), "use cpu()"
            if name in _TO_HOST | _WAITING:
                cls.host.wait()
            if name in _TO_HOST:
                cls.host.copies.append(args[0].nbytes)
                return function(args[0].as_subclass(torch.Tensor).clone())
            result = function(*args, **kwargs)
            if isinstance(result, torch.Size):
                return result
            return tree_map(
                lambda each: each.as_subclass(cls) if type(each) is torch.Tensor else each, result
            )


def on_device(values):
    return torch.as_tensor(values).clone().as_subclass(OnDevice)
