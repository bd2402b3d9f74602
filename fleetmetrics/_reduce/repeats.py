"""Finds ranks that hold the same rows. Each rank's marks ride in cells of its own in the all-reduce of the sums."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from .._base.errors import MismatchError, name_ranks
from .._base.types import Array
from .._transport import wire
from .._transport.link import Link

#: All ranks' cells together stay within this, where that leaves each rank a few.
_MOST_CELLS, _FEWEST_CELLS = 2**16, 8
_MARKS_A_METRIC = 4

#: The marks of each store, with the path of its metric.
Marks = list[tuple[str, frozenset[int]]]


def cells(marks: Marks, owners: int, link: Link) -> Array:
    """Two metrics of one rank may well have the same rows, so a cell also depends on its store. Floats hold 52 bits."""
    width = min(_MARKS_A_METRIC * owners, max(_MOST_CELLS // link.size, _FEWEST_CELLS))
    own = [((mark >> 12) + index) % 2**52 for index, (_, each) in enumerate(marks) for mark in each]
    # A merged state has more marks than cells. Two equal cells make the ranks exchange all of them.
    own = [1, 1] if len(own) > _MARKS_A_METRIC * owners else sorted(own)[:width]
    found = np.zeros(link.size * width)
    found[link.rank * width : link.rank * width + len(own)] = own
    return found


def refuse_repeats(marks: Marks, summed_cells: Array, link: Link) -> None:
    in_order = np.sort(summed_cells[summed_cells > 0])
    if not (in_order[1:] == in_order[:-1]).any():
        return
    holders = defaultdict(list)
    for rank, parcel in enumerate(link.all_gather(wire.from_json([sorted(each) for _, each in marks]))):
        for index, of_store in enumerate(wire.to_json(parcel)):
            for mark in of_store:
                holders[mark & 1, index, mark].append(rank)
    shared = sorted(key for key, ranks in holders.items() if len(ranks) > 1)
    if not shared:
        return
    is_fed, index, _ = shared[0]
    groups = sorted({tuple(holders[key]) for key in shared if key[:2] == shared[0][:2]})
    first, where = name_ranks(groups[0]), f" in {marks[index][0]!r}" if marks[index][0] else ""
    others = "".join(f", as {'were' if is_fed else 'do'} {name_ranks(each)}" for each in groups[1:3])
    if is_fed:
        raise MismatchError(
            f"{first} were fed the same rows{where}{others}, which would count once for each of them. If the rows "
            "were gathered, as in a Trainer's compute_metrics or after gather_for_metrics, call compute_local() "
            "instead. Under tensor parallelism, name the ranks that share rows with "
            "fleet.init(replicas=group). Otherwise give each rank its own rows, as with fleet.shard or a seed for each "
            "rank. If equal rows are all meant to count, call fleet.init(replicas=False)."
        )
    raise MismatchError(
        f"{first} hold the same saved state{where}{others}, whose rows would count once for each of them. Load it on "
        "one rank and reset the others, or save every rank's own with fleet.checkpoint."
    )
