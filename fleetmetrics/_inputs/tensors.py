"""Reads PyTorch's and Paddle's tensors, in place where that is possible."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from .given import Given, if_any

if TYPE_CHECKING:
    from paddle import Tensor as PaddleTensor
    from torch import Tensor

#: Paddle's own copy is cheaper than a view of a tensor up to this many elements.
_PADDLE_COPIES_UP_TO = 4096


def from_torch(tensor: Tensor, torch: ModuleType) -> Given:
    if type(tensor) is not torch.Tensor:
        if hasattr(tensor, "placements"):
            raise ValueError(_cure(tensor, "its .to_local()", "its .full_tensor()"))
        if isinstance(tensor, torch.masked.MaskedTensor):
            data, is_valid = (
                from_torch(each, torch).values for each in (tensor.get_data(), tensor.get_mask())
            )
            return Given(data, masked=if_any(~is_valid))
    try:
        return Given((tensor.detach() if tensor.requires_grad else tensor).numpy())
    except (TypeError, RuntimeError):  # It is on a device, it is sparse, or numpy lacks its dtype.
        if tensor.is_nested:
            raise ValueError(
                "its rows differ in length. Pass its .values(), which has all their elements"
            ) from None
    tensor = tensor.detach().cpu()
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    if tensor.is_floating_point() and tensor.dtype != torch.float64:
        tensor = tensor.float()
    return Given(tensor.numpy(force=True))


def from_paddle(tensor: PaddleTensor) -> Given:
    if tensor.is_dist():
        raise ValueError(_cure(tensor, "its ._local_value()", "paddle.distributed.unshard_dtensor(it)"))
    if tensor.is_sparse():  # Its numpy() ends the process.
        tensor = tensor.to_dense()
    kind = str(tensor.dtype).lower()
    if (
        "bfloat" in kind or "bf16" in kind or "float8" in kind or "fp8" in kind
    ):  # Its numpy() gives the raw bits.
        tensor = tensor.astype("float32")
    if tensor.size > _PADDLE_COPIES_UP_TO and tensor.place.is_cpu_place():
        return Given(np.from_dlpack(tensor.detach()))
    return Given(np.asarray(tensor.numpy()))


def _cure(tensor: Tensor | PaddleTensor, own_part: str, whole: str) -> str:
    if all(each.is_shard(0) for each in tensor.placements):
        return f"its rows are spread over ranks. Pass {own_part}, which has this rank's rows"
    return (
        f"several ranks share its rows, and each would count them. Take {whole} on every rank, and update with "
        "that on only one rank of its mesh"
    )
