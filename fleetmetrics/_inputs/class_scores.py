"""Reduces class scores to a few numbers a row, where the scores lie: in place on the host, or on their device.

| number | is |
| --- | --- |
| rank | how many classes are ahead of the label. Ties go to the lower class. |
| best | the class with the highest score |
| top, least, own | the highest score, the lowest, and the label's |
| exps, squared_exps | the sum of exp(score - top), and of its square. logsumexp is top + log(exps). |
| total, squares | the sum of the scores, and of their squares |
| mass | the sum of scores that may be probabilities: none below 0, and at most 2 in all. Otherwise 0. |

Every number of a row that holds a NaN is NaN. Those of a row whose label is no class mean nothing.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from .. import _kernels
from .._base.types import Array
from .._kernels.twin_scores import NUMBERS
from .arrays import packed

if TYPE_CHECKING:
    from torch import Tensor

#: A device works on about this many scores at a time, which bounds its temporaries.
_DEVICE_BLOCK = 2**25
_SIGNS_READ = 256


class ReducedAhead:
    """Stands in a batch for scores that have been reduced already."""

    def __init__(
        self, shape: tuple[int, ...], found: dict[int, tuple[tuple[str, ...], Array | Tensor]]
    ) -> None:
        #: For each axis of classes, `found` has the names of the numbers, and what `reduce_scores` gave.
        self.shape, self.found = shape, found


def in_order(wanted: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in NUMBERS if name in wanted)


def _is_plain_tensor(value: object) -> TypeGuard[Tensor]:
    """Whether it is a torch tensor with ordinary strides and no mask, all of which lies in this process."""
    torch = sys.modules.get("torch")
    if not (torch and isinstance(value, torch.Tensor)):
        return False
    is_special = value.is_nested or hasattr(value, "placements") or hasattr(value, "get_mask")
    return value.layout == torch.strided and not is_special


def is_on_device(value: object) -> TypeGuard[Tensor]:
    return _is_plain_tensor(value) and not value.is_cpu


def in_place(value: object) -> Array | Tensor | ReducedAhead | None:
    """Give scores that any conversion would copy as `reduce_scores` takes them, and all others as None.

    Those are floats on a device, and half precision on the host. bfloat16 is given as its bits, in uint16.
    """
    if type(value) is ReducedAhead:
        return value
    dtype = getattr(value, "dtype", None)
    if dtype is None or (type(value) is np.ndarray and dtype.itemsize != 2):
        return None
    if _is_plain_tensor(value):
        torch = sys.modules["torch"]
        if not value.is_cpu:
            return value.detach() if dtype.is_floating_point and dtype.itemsize > 1 else None
        if dtype not in (torch.bfloat16, torch.float16) or value.is_neg():
            return None
        bits = value.detach().view(torch.int16).numpy()
        return bits.view(np.uint16 if dtype == torch.bfloat16 else np.float16)
    if (type(value) is np.ndarray or type(value).__module__.startswith("jax")) and dtype.isnative:
        kind = {"bfloat16": np.uint16, "float16": np.float16}.get(dtype.name)
        return None if kind is None else np.asarray(value).view(kind)
    return None


def reduce_scores(scores: Array | Tensor, labels: Array | Tensor, wanted: tuple[str, ...]) -> Array | Tensor:
    """Give the wanted numbers of each row, with shape (rows, numbers), in the order that `in_order` gives.

    `scores` is floats, or what `in_place` gave. Its last axis is the classes, and it has at least one more.
    `labels` has a number for each row. For scores on a device, the result is a tensor there, and nothing waits.
    """
    wanted = in_order(wanted)
    if not isinstance(scores, np.ndarray):
        return reduce_on_device(scores, labels, wanted)
    if labels.dtype.kind == "f":
        labels = np.where(np.abs(labels) < 2**31, labels, -1)
    out = np.empty((labels.size, len(wanted)))
    bits = sum(1 << NUMBERS.index(name) for name in wanted)
    _kernels.active.reduce_scores(scores, packed(labels.reshape(-1), np.int64), bits, out)
    return out


def reduce_on_device(scores: Tensor, labels: Array | Tensor, wanted: tuple[str, ...]) -> Tensor:
    torch = sys.modules["torch"]
    if not isinstance(labels, torch.Tensor):
        labels = torch.from_numpy(np.array(labels, np.float64).clip(-1, 2**31)).nan_to_num().long()
    labels = labels.detach().to(scores.device, non_blocking=True).long().clamp(0, scores.shape[-1] - 1)
    return _in_blocks(scores.detach(), labels.reshape(*scores.shape[:-1], 1), wanted, torch).reshape(
        -1, len(wanted)
    )


def _in_blocks(scores: Tensor, labels: Tensor, wanted: tuple[str, ...], torch: ModuleType) -> Tensor:
    shape = tuple(scores.shape[:-1])
    if scores.numel() <= _DEVICE_BLOCK or max(shape) == 1:
        return _of_block(scores, labels, wanted, torch)
    axis, count = shape.index(max(shape)), math.ceil(scores.numel() / _DEVICE_BLOCK)
    pieces = zip(scores.chunk(count, axis), labels.chunk(count, axis), strict=True)
    return torch.cat([_in_blocks(*piece, wanted, torch) for piece in pieces], axis)


def _of_block(scores: Tensor, labels: Tensor, wanted: tuple[str, ...], torch: ModuleType) -> Tensor:
    # Not every device has float64, and float32 holds any class up to 2**24.
    classes = scores.shape[-1]
    wide = torch.float64 if scores.dtype == torch.float64 or classes > 2**24 else torch.float32
    own, top = scores.gather(-1, labels), scores.amax(-1, keepdim=True)

    def rank() -> Tensor:
        is_lower = torch.arange(classes, device=scores.device) < labels
        return torch.where(is_lower, scores >= own, scores > own).sum(-1, dtype=torch.int32)

    def mass() -> Tensor:
        # The signs of a few classes rule out logits as well as all would, and spare a pass over the scores.
        total = scores.sum(-1, dtype=wide)
        return total.where((scores[..., :_SIGNS_READ].amin(-1) >= 0) & (total <= 2), 0)

    ways: dict[str, Callable[[], Tensor]] = {
        "rank": rank,
        "best": lambda: scores.argmax(-1),
        "top": lambda: top[..., 0],
        "own": lambda: own[..., 0],
        "exps": lambda: (scores - top.to(wide)).exp_().sum(-1),
        "squared_exps": lambda: (scores - top.to(wide)).mul_(2).exp_().sum(-1),
        "least": lambda: scores.amin(-1),
        "total": lambda: scores.sum(-1, dtype=wide),
        "squares": lambda: scores.to(wide).square().sum(-1),
        "mass": mass,
    }
    return torch.stack([ways[name]().to(wide) for name in wanted], -1).masked_fill(top.isnan(), math.nan)
