"""Notices the DTensors in a batch. It imports torch's module for them only where the job has."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from .._inputs.batch import Batch
from .._inputs.columns import Reading
from .._transport import world

if TYPE_CHECKING:
    from .._inputs.dtensors import OwnPart

#: No batch has a DTensor until this is in `sys.modules`, which costs an update less to ask than a call does.
DTENSORS = "torch.distributed.tensor"


def _has(given: dict[str, object], kind: type) -> bool:
    return any(_has(each, kind) if type(each) is dict else isinstance(each, kind) for each in given.values())


def _whole(batch: Batch) -> Iterable[Reading]:
    return (Reading(batch, name) for name in batch.given)


def own_part(
    given: dict[str, object], readings: Callable[[Batch], Iterable[Reading]] = _whole
) -> OwnPart | None:
    """Give this rank's part of a batch, or None if it has no DTensor."""
    kind = getattr(sys.modules.get(DTENSORS), "DTensor", None)
    if kind is None or not _has(given, kind):
        return None
    from .._inputs import dtensors

    replicas = world.WORLD.replicas()
    return dtensors.own_part(given, readings, replicas.torch_ranks if replicas else frozenset())


def own_arguments(
    positional: tuple[str, ...], args: tuple[object, ...], kwargs: dict[str, object]
) -> tuple[tuple[Any, ...], dict[str, Any], bool] | None:
    """The same for a call of an update that a user wrote. It also says whether this rank counts the rows."""
    by_position = [n if n not in kwargs else f"*{i}" for i, n in enumerate(positional[: len(args)])]
    by_position += [f"*{index}" for index in range(len(by_position), len(args))]
    if (part := own_part(dict(zip(by_position, args, strict=True), **kwargs))) is None:
        return None
    return tuple(map(part.columns.pop, by_position)), part.columns, part.counts
