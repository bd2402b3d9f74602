"""Gives a rank its own part of a batch that has DTensors, so that each row counts once over their mesh.

Rows that are sharded along their first axis stay where they are. Any other shards are joined, since they may be parts
of one sequence or list, but class scores are first reduced to a few numbers a row. Of the ranks that then hold the same
rows, the first counts them, with its replicas.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch.distributed.tensor import DTensor, Replicate, Shard

from .._base.errors import InputError
from .arrays import to_numbers
from .batch import Batch
from .class_columns import ReducedScores
from .class_scores import ReducedAhead, in_order
from .columns import Reading
from .shapes import trimmed
from .sharded_scores import reduce_shards, span

if TYPE_CHECKING:
    from torch.distributed.device_mesh import DeviceMesh

#: One value of these serves every row. One value of any other column may be a row itself.
_FOR_EVERY_ROW = ("weight", "by", "unit", "group")
_WHOLE = (
    "Beside a DTensor, any other column is taken to be whole on every rank of its mesh. For one rank's part, use "
    "DTensor.from_local."
)


class OwnPart(NamedTuple):
    #: They have no rows on a rank that does not count them.
    columns: dict[str, object]
    counts: bool


class _Reduction(NamedTuple):
    axis: int
    labels: object
    wanted: tuple[str, ...]


def _named(given: dict[str, object], column: str | None = None) -> Iterator[tuple[str, object]]:
    for name, value in given.items():
        if type(value) is dict:
            yield from _named(value, column or name)
        elif value is not None:
            yield column or name, value


def _mapped(given: dict[str, object], found: dict[int, object]) -> dict[str, object]:
    return {n: _mapped(v, found) if type(v) is dict else found.get(id(v)) for n, v in given.items()}


def _shape(value: object) -> tuple[int, ...]:
    if hasattr(value, "shape"):
        return tuple(value.shape)
    return () if isinstance(value, (str, bytes)) or not hasattr(value, "__len__") else (len(value),)


def _mesh_of(tensors: list[tuple[str, DTensor]]) -> DeviceMesh:
    first, mesh = tensors[0][0], tensors[0][1].device_mesh
    for name, tensor in tensors:
        if tensor.device_mesh != mesh:
            raise InputError(
                f"{first} and {name} are DTensors of different meshes. Put a batch's columns on one."
            )
        if any(each.is_partial() for each in tensor.placements):
            raise InputError(
                f"{name} is a DTensor with the placements {tensor.placements}, so this rank holds only a term of each "
                "value. Call its .redistribute() with Replicate() in the place of Partial()."
            )
    return mesh


def _reduction(name: str, scores: DTensor, uses: list[Reading]) -> _Reduction | None:
    """Say how to reduce class scores, unless some metric needs more of them."""
    ways, wanted = {}, set[str]()
    for batch, _, column, lead in uses:
        if not isinstance(column, ReducedScores) or (labels := batch.given.get(lead)) is None:
            return None
        shape = _shape(labels) if hasattr(labels, "shape") else to_numbers(labels, lead).shape
        try:
            axis = column.axis_to_reduce(name, tuple(scores.shape), trimmed(shape), lead)
        except InputError as error:
            raise InputError(f"{error} {_WHOLE}") from None
        if axis is None:
            return None
        ways[axis, id(labels)] = axis, labels
        wanted.update(column.wanted)
    if len(ways) != 1 or not all(type(each) in (Shard, Replicate) for each in scores.placements):
        return None
    return _Reduction(*ways.popitem()[1], in_order(tuple(wanted)))


def _refuse_gather_of_classes(name: str, tensor: DTensor, uses: list[Reading]) -> None:
    labels = [each for use in uses if (each := use.batch.given.get("label")) is not None]
    last = tensor.ndim - 1
    has_classes = last > 0 and tensor.shape[last] > 2 and any(len(_shape(each)) == last for each in labels)
    if has_classes and any(each.is_shard(last) for each in tensor.placements):
        raise InputError(
            f"{name} is sharded by class, and a metric needs all the scores of a row. Perplexity and Accuracy do "
            "not. To gather the scores for the others, call its .redistribute() with Replicate() for that shard."
        )


def _line(mesh: DeviceMesh, axis: int) -> list[int]:
    """Give the ranks that differ from this one only along one dimension of the mesh."""
    place = [slice(None) if index == axis else each for index, each in enumerate(mesh.get_coordinate())]
    return list(mesh.mesh[tuple(place)].tolist())


def _has_each_row(name: str, shape: tuple[int, ...], rows: int) -> bool:
    if not shape or (shape[0] == 1 != rows and name in _FOR_EVERY_ROW):
        return False
    if shape[0] != rows:
        raise InputError(f"{name} has {shape[0]} rows, and the batch's DTensors have {rows}. {_WHOLE}")
    return True


def _without_rows(name: str, value: Any) -> Any:
    if shape := _shape(value):
        return np.empty((0, *shape[1:])) if isinstance(value, (DTensor, ReducedAhead)) else value[:0]
    return value if name in _FOR_EVERY_ROW else np.empty(0)


def own_part(
    given: dict[str, object], readings: Callable[[Batch], Iterable[Reading]], replicas: frozenset[int]
) -> OwnPart:
    """Every rank of the mesh makes this call. `replicas` hold the same rows as this rank, whatever the placements."""
    named = list(_named(given))
    tensors = [(name, value) for name, value in named if isinstance(value, DTensor)]
    mesh = _mesh_of(tensors)
    if mesh.get_coordinate() is None:
        return OwnPart(_mapped(given, {id(v): _without_rows(name, v) for name, v in named}), False)
    uses = defaultdict(list)
    for reading in readings(Batch(given)):
        uses[id(reading.batch.given.get(reading.name))].append(reading)
    reductions = {id(tensor): _reduction(name, tensor, uses[id(tensor)]) for name, tensor in tensors}

    alike = replicas | {torch.distributed.get_rank()}
    lines = [_line(mesh, axis) for axis in range(mesh.ndim)]
    may_stay = all(_shape(value) or name in _FOR_EVERY_ROW for name, value in named) and not any(
        each and each.axis == 0 for each in reductions.values()
    )
    kept = [
        axis
        for axis, line in enumerate(lines)
        if may_stay
        and len(alike.intersection(line)) == 1
        and any(t.placements[axis] == Shard(0) for _, t in tensors)
    ]
    target = tuple(Shard(0) if axis in kept else Replicate() for axis in range(mesh.ndim))
    rows = next((tensor.shape[0] for _, tensor in tensors if Shard(0) in tensor.placements), 0)
    part = span(rows, mesh, kept)

    def own(name: str, value: Any) -> Any:
        is_split = bool(kept) and _has_each_row(name, _shape(value), rows)
        if not isinstance(value, DTensor):
            return value[part] if is_split else value
        if kept and not is_split:
            return value.full_tensor()
        moves = any(a != b and not a.is_replicate() for a, b in zip(value.placements, target, strict=True))
        if moves and (reduction := reductions[id(value)]):
            axis, labels, wanted = reduction
            if not isinstance(labels, DTensor):
                whole = (
                    labels if isinstance(labels, torch.Tensor) else torch.tensor(to_numbers(labels, "label"))
                )
                labels = DTensor.from_local(whole.to(value.device), mesh, [Replicate()] * mesh.ndim)
            shape = (part.stop - part.start, *value.shape[1:]) if kept else tuple(value.shape)
            return ReducedAhead(shape, {axis: (wanted, reduce_shards(value, axis, labels, wanted, kept))})
        _refuse_gather_of_classes(name, value, uses[id(value)])
        return value.redistribute(mesh, target).to_local()

    counts = all(axis in kept or line[0] in alike for axis, line in enumerate(lines))
    with torch.no_grad():
        found = {key: own(*each) for key, each in {id(value): (name, value) for name, value in named}.items()}
    if not counts:
        found = {id(value): _without_rows(name, found[id(value)]) for name, value in named}
    return OwnPart(_mapped(given, found), counts)
