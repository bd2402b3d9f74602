"""Reduces a DTensor of class scores to a few numbers a row where its shards lie. Only those numbers travel."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

from .class_scores import in_order, reduce_on_device

if TYPE_CHECKING:
    from torch.distributed.device_mesh import DeviceMesh
    from torch.distributed.tensor import Placement

#: Scores are compared about this many at a time, which bounds the temporaries.
_BLOCK = 2**25


def span(length: int, mesh: DeviceMesh, mesh_axes: Sequence[int]) -> slice:
    """Give this rank's part of an axis that is sharded over these dimensions of a mesh, as torch.chunk deals it."""
    start = 0
    for axis in mesh_axes:
        most = -(-length // mesh.size(axis))
        before = min(most * mesh.get_coordinate()[axis], length)
        start, length = start + before, min(most, length - before)
    return slice(start, start + length)


def _spread(
    local: Tensor, mesh: DeviceMesh, placements: Sequence[Placement], shape: Sequence[int]
) -> DTensor:
    stride = torch.empty(shape, device="meta").stride()
    return DTensor.from_local(local.contiguous(), mesh, placements, shape=torch.Size(shape), stride=stride)


def _count_ahead(scores: Tensor, labels: Tensor, own: Tensor) -> Tensor:
    """Count this shard's classes that beat the label, which may lie before or after it. Ties go to the lower class."""
    shape = tuple(scores.shape[:-1])
    if scores.numel() > _BLOCK and max(shape) > 1:
        axis = shape.index(max(shape))
        halves = zip(*(each.chunk(2, axis) for each in (scores, labels, own)), strict=True)
        return torch.cat([_count_ahead(*half) for half in halves], axis)
    is_lower = torch.arange(scores.shape[-1], device=scores.device) < labels[..., None]
    return torch.where(is_lower, scores >= own[..., None], scores > own[..., None]).sum(-1, dtype=torch.int32)


def _of_shard(scores: Tensor, labels: Tensor, names: tuple[str, ...]) -> dict[str, Tensor]:
    """`labels` count from the shard's first class. "own" is 0 where they are outside it."""
    is_here = (labels >= 0) & (labels < scores.shape[-1])
    if scores.shape[-1] and labels.numel():
        numbers = reduce_on_device(scores, labels, names).double().reshape(*labels.shape, len(names))
        found = dict(zip(names, numbers.unbind(-1), strict=True))
    else:
        nothing = {"top": -math.inf, "least": math.inf}
        found = {name: torch.full_like(labels, nothing.get(name, 0), dtype=torch.float64) for name in names}
    return {**found, "own": found["own"].where(is_here, 0)}


def _joined(shards: dict[str, Tensor], wanted: tuple[str, ...]) -> Tensor:
    """Give the numbers of whole rows from those of their shards, which lie along the first axis."""
    tops, top = shards["top"], shards["top"].amax(0)

    def rescaled(name: str, power: int) -> Tensor:
        # A shard may hold only the -inf of a padded vocabulary.
        return (shards[name] * ((tops - top) * power).exp()).where(tops > -math.inf, 0).sum(0)

    def mass() -> Tensor:
        total = shards["mass"].sum(0)
        may_be_probable = (shards["mass"] > 0) | (tops == 0) | (tops == -math.inf)
        return total.where(may_be_probable.all(0) & (total <= 2), 0)

    ways: dict[str, Callable[[], Tensor]] = {
        "top": lambda: top,
        "best": lambda: shards["best"].gather(0, tops.argmax(0, keepdim=True))[0],
        "least": lambda: shards["least"].amin(0),
        "exps": lambda: rescaled("exps", 1),
        "squared_exps": lambda: rescaled("squared_exps", 2),
        "mass": mass,
    }
    numbers = torch.stack([ways[name]() if name in ways else shards[name].sum(0) for name in wanted], -1)
    return numbers.masked_fill(top.isnan()[..., None], math.nan).reshape(-1, len(wanted))


def reduce_shards(
    scores: DTensor, axis: int, labels: DTensor, wanted: tuple[str, ...], kept: Sequence[int]
) -> Tensor:
    """Give what `reduce_scores` would, for rows that are sharded only over the mesh's dimensions `kept`."""
    mesh, local = scores.device_mesh, scores.to_local().movedim(axis, -1)
    local = local if local.is_floating_point() and local.dtype.itemsize > 1 else local.double()
    rows = [length for index, length in enumerate(scores.shape) if index != axis]
    by_class = [index for index, each in enumerate(scores.placements) if each.is_shard(axis)]
    #: For each dimension of the mesh, the axis of the rows that it shards, if any.
    row_axes = [
        each.dim - (each.dim > axis) if isinstance(each, Shard) and each.dim != axis else None
        for each in scores.placements
    ]
    as_rows = [Replicate() if each is None else Shard(each) for each in row_axes]
    first = span(scores.shape[axis], mesh, by_class).start
    ids = labels.redistribute(mesh, as_rows).to_local().reshape(local.shape[:-1]).long() - first

    names = in_order(tuple({*wanted, "top", "own"} - {"rank"}))
    found = _of_shard(local, ids, names)
    if "best" in found:
        found["best"] = found["best"] + first
    if "rank" in wanted:
        partial = [Partial() if index in by_class else each for index, each in enumerate(as_rows)]
        own = _spread(found["own"], mesh, partial, rows).redistribute(mesh, as_rows).to_local()
        found["rank"] = _count_ahead(local, ids, own.to(local.dtype)).double()

    stacked = [
        Shard(0) if index in by_class else Replicate() if each is None else Shard(each + 1)
        for index, each in enumerate(row_axes)
    ]
    shape = (math.prod(map(mesh.size, by_class)), *rows, len(found))
    numbers = _spread(torch.stack(list(found.values()), -1)[None], mesh, stacked, shape)
    target = [Shard(1) if index in kept else Replicate() for index in range(mesh.ndim)]
    shards = numbers.redistribute(mesh, target).to_local()
    return _joined(dict(zip(found, shards.unbind(-1), strict=True)), wanted)
