"""The exact AUC of rows that lie on many ranks.

All the tables form one sequence, ordered by table and then by score. Sampled cuts give each rank one range
of it. Rows that equal a cut never move, and only their weight is summed, so ties cannot pile up on one rank.
"""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from itertools import pairwise

import numpy as np

from .._base.types import Array, Arrays
from .._kernels.sorting import locate, sort_in_place
from .._storage.rows import KeptRows, concatenate, picked
from .._storage.summary import RowSummary
from .._transport.link import Link

_SAMPLES = 1024
_BLOCK = 2**16


def _sorted(rows: Arrays) -> Arrays:
    sort_in_place(rows["score"], rows.get("weight"))
    return rows


def _weight(rows: Arrays) -> float:
    return float(rows["weight"].sum()) if "weight" in rows else len(rows["score"])


def _choose_cuts(tables: list[list[Arrays]], link: Link) -> list[tuple[int, np.float64]]:
    """Give the table and the score at which each rank after the first begins."""
    if link.size == 1:
        return []
    sides = [side["score"] for table in tables for side in table]
    starts = np.cumsum([0, *map(len, sides)])
    step = max(starts[-1] / _SAMPLES, 1)
    # Ranks sample at different offsets. Otherwise like shards would all offer the same few scores.
    places = np.arange(step * (link.rank + 0.5) / link.size, starts[-1], step).astype(np.int64)
    places = places[places < starts[-1]]
    side = np.searchsorted(starts, places, "right") - 1
    scores = [
        sides[s][place] for s, place in zip(side.tolist(), (places - starts[side]).tolist(), strict=True)
    ]
    offer = {"score": np.array(scores, np.float64), "table": side // 2, "weight": np.full(len(side), step)}
    samples = concatenate(link.all_gather(offer))
    if not len(samples["score"]):
        return []
    order = np.lexsort((samples["score"], samples["table"]))
    running = np.cumsum(samples["weight"][order])
    chosen = order[np.searchsorted(running, running[-1] * np.arange(1, link.size) / link.size)]
    return list(zip(samples["table"][chosen].tolist(), samples["score"][chosen], strict=True))


def _bounds(scores: Array, cuts: list[np.float64]) -> list[int]:
    """Where the segments start and end: below the first cut, equal to it, up to the next, and so on."""
    bounds = [0]
    for cut in cuts:  # np.searchsorted would first copy float32 scores to float64.
        bounds += [max(bisect_left(scores, cut), bounds[-1]), bisect_right(scores, cut)]
    return [*bounds, len(scores)]


def _share_of_wins(pos: Arrays, neg: Arrays) -> float:
    """The AUC of sorted rows, found a block at a time to bound the memory."""
    positives, negatives = _weight(pos), _weight(neg)
    below = np.r_[0.0, np.cumsum(neg["weight"])] if "weight" in neg else None
    shares = []
    for start in range(0, len(pos["score"]), _BLOCK):
        block = picked(pos, slice(start, start + _BLOCK))
        lower, upper = locate(neg["score"], block["score"])
        beaten = (lower + upper if below is None else below[lower] + below[upper]) / (2 * negatives)
        shares.append(float((beaten * block.get("weight", 1)).sum()) / positives)
    return math.fsum(shares)


def _joined(pieces: list[Arrays]) -> Arrays:
    """Give sorted pieces as one sorted table, and let go of them."""
    if len(pieces) == 1:
        return pieces.pop()
    rows = concatenate(pieces)
    pieces.clear()
    if "weight" in rows:
        return _sorted(rows)
    rows["score"].sort(kind="stable")  # It finds the sorted runs, and only merges them.
    return rows


def _by_slot(store: KeptRows) -> list[Arrays]:
    rows, starts = store.by_slot()
    return [_sorted(picked(rows, slice(*ends))) for ends in pairwise(starts.tolist())]


def exact_aucs(sides: list[tuple[KeptRows, KeptRows]], link: Link) -> list[RowSummary]:
    """Give the "auc" and the "weight" of each slot, from the positive and the negative rows. Each slot is one table."""
    with np.errstate(all="ignore"):
        found = _aucs_and_weights(sides, link)
    ends = np.cumsum([pos.slots for pos, _ in sides])
    return [
        RowSummary({"auc": own[:, 0], "weight": own[:, 1]}, len(own)) for own in np.split(found, ends[:-1])
    ]


def exact_auc_in_folds(sides: tuple[KeptRows, KeptRows], folds: int, link: Link) -> RowSummary:
    """AUCs do not add up, so each fold is left out in turn. The memory is that of one more copy of the rows."""
    slot, own = np.divmod(np.arange(sides[0].slots), folds)

    def without(fold: int) -> Arrays:
        pos, neg = (side.regrouped(np.where(own == fold, -1, slot), len(slot) // folds) for side in sides)
        return exact_aucs([(pos, neg)], link)[0].numbers

    total, left_out = without(-1), list(map(without, range(folds)))
    summary = RowSummary(
        {name: np.repeat(values, folds) for name, values in total.items()},
        len(slot),
        {name: np.stack([each[name] for each in left_out], axis=1).reshape(-1) for name in total},
    )
    rows = np.zeros((2, len(slot) // folds))
    for counts, side in zip(rows, sides, strict=True):
        for chunk in side.chunks:
            counts += np.bincount(chunk["slot"] // folds, minlength=len(counts))
    link.all_reduce(rows.reshape(-1), "sum")
    summary.rarer_rows = rows.min(axis=0)
    return summary


def _aucs_and_weights(sides: list[tuple[KeptRows, KeptRows]], link: Link) -> Array:
    tables = [list(both) for pos, neg in sides for both in zip(_by_slot(pos), _by_slot(neg), strict=True)]
    count = len(tables)
    if not count:
        return np.zeros((0, 2))
    cuts = _choose_cuts(tables, link)
    cut_tables = [table for table, _ in cuts]
    first_segment = [index + 2 * bisect_left(cut_tables, index) for index in range(count + 1)]
    # For each segment: its positive weight, its negative weight, and the AUC within it.
    sums = np.zeros((first_segment[-1], 3))
    parcels: list[Arrays] = [{} for _ in range(link.size)]
    for index, table in enumerate(tables):
        first_owner = bisect_left(cut_tables, index)
        scores = [score for _, score in cuts[first_owner : bisect_right(cut_tables, index)]]
        for side, rows in enumerate(table):
            bounds = _bounds(rows["score"], scores)
            for offset in range(len(bounds) - 1):
                segment, piece = (
                    first_segment[index] + offset,
                    picked(rows, slice(*bounds[offset : offset + 2])),
                )
                sums[segment, side] = _weight(piece)
                if offset % 2:
                    sums[segment, 2] = 0.5 if link.rank == 0 else 0
                elif len(piece["score"]):
                    parcels[first_owner + offset // 2].update(
                        {f"{segment}/{side}/{n}": v for n, v in piece.items()}
                    )
    del tables, table, rows, piece
    received = _by_segment(link.all_to_all(parcels))
    del parcels
    for segment, (pos, neg) in received.items():
        if pos and neg:
            sums[segment, 2] = _share_of_wins(_joined(pos), _joined(neg))
    link.all_reduce(sums.reshape(-1), "sum")
    return np.array([(_overall(sums[a:b]), sums[a:b, :2].sum()) for a, b in pairwise(first_segment)])


def _by_segment(parcels: list[Arrays]) -> dict[int, tuple[list[Arrays], list[Arrays]]]:
    segments: dict[int, tuple[list[Arrays], list[Arrays]]] = defaultdict(lambda: ([], []))
    for parcel in parcels:
        pieces: dict[tuple[int, int], Arrays] = defaultdict(dict)
        for name, values in parcel.items():
            segment, side, column = name.split("/")
            pieces[int(segment), int(side)][column] = values
        for (number, side_number), piece in pieces.items():
            segments[number][side_number].append(piece)
    return segments


def _overall(segments: Array) -> float:
    pos, neg, within = segments.T
    if pos.sum() + neg.sum() == math.inf:
        return math.nan
    positives, negatives = math.fsum(pos), math.fsum(neg)
    if not (positives and negatives):
        return math.nan
    below = np.r_[0.0, np.cumsum(neg)[:-1]]
    return min(math.fsum(pos / positives * ((below + within * neg) / negatives)), 1.0)
