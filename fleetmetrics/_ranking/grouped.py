"""The AUC within each group, of rows that lie on many ranks.

A hash of the group only chooses the rank that gets its rows. Groups are told apart by their whole value.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator

import numpy as np

from .._errors import MismatchError
from .._formulas import ratio
from .._state.packing import utf8
from .._state.rows import MIXED_GROUPS, GroupRows, concatenate
from .._transport.link import Link
from .._types import Array, Arrays, Figures
from .sorting import changes, encode, refine

#: Weighted AUCs, their weights, plain AUCs, groups, skipped groups, and the ranks with each kind of group.
_SUMS = 7


def _owners(rows: Arrays, size: int) -> Array:
    if "text" in rows:
        codes, names = encode(rows["text"])
        bits = np.fromiter(map(zlib.crc32, utf8(names)), np.uint64, len(names))[codes]
    else:
        bits = rows["id"].view(np.uint64)
    # Ids often share their low bits or their high ones, so mix them before dividing.
    mixed = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return (((mixed >> np.uint64(32)) * np.uint64(size)) >> np.uint64(32)).view(np.int64)


def _shares(rows: Arrays, size: int) -> Iterator[tuple[int, Arrays]]:
    order = np.arange(len(rows["score"]))
    bounds = np.searchsorted(refine(order, _owners(rows, size)), np.arange(size + 1))
    for rank in np.flatnonzero(np.diff(bounds)).tolist():
        yield rank, {name: values[order[bounds[rank] : bounds[rank + 1]]] for name, values in rows.items()}


def _exchange(states: list[GroupRows], link: Link) -> list[list[Arrays]]:
    """Give, for each state, the pieces that this rank owns."""
    if link.size == 1:
        return [state.tables["all"].chunks for state in states]
    parcels: list[Arrays] = [{} for _ in range(link.size)]
    for index, state in enumerate(states):
        for rank, share in () if state._is_empty() else _shares(state.tables["all"].columns(), link.size):
            parcels[rank].update({f"{index}/{name}": v for name, v in GroupRows.flatten(share).items()})
    received = link.all_to_all(parcels)
    return [
        [GroupRows.unflatten(parcel, str(index)) for parcel in received if f"{index}/score" in parcel]
        for index in range(len(states))
    ]


def _sums(rows: Arrays) -> list[float]:
    order = np.arange(len(rows["score"]))
    refine(order, rows["score"])
    if "unsigned" in rows:
        refine(order, rows["unsigned"].astype(np.int64))
    new_group = changes(refine(order, encode(rows["text"])[0] if "text" in rows else rows["id"]))
    if "unsigned" in rows:
        new_group |= changes(rows["unsigned"][order])

    # A run is the rows of one group that have one score.
    runs = np.flatnonzero(new_group | changes(rows["score"][order]))
    positive = rows["label"][order]
    weight = rows["weight"][order] if "weight" in rows else 1.0
    pos, neg = positive * weight, ~positive * weight
    if len(runs) < len(order):
        pos, neg, new_group = np.add.reduceat(pos, runs), np.add.reduceat(neg, runs), new_group[runs]
    starts = np.flatnonzero(new_group)
    lengths = np.diff(starts, append=len(pos))
    positives, negatives = np.add.reduceat(pos, starts), np.add.reduceat(neg, starts)

    neg_share = neg / np.repeat(np.where(negatives > 0, negatives, 1), lengths)
    beaten = _running_within(neg_share, starts, lengths) - neg_share / 2
    scored = (positives > 0) & (negatives > 0)
    aucs = np.clip(np.add.reduceat(pos * beaten, starts)[scored] / positives[scored], 0, 1)
    totals = (positives + negatives)[scored]
    return [(aucs * totals).sum(), totals.sum(), aucs.sum(), len(aucs), len(starts) - len(aucs)]


def _running_within(shares: Array, starts: Array, lengths: Array) -> Array:
    """Running sums that restart with each group. The sum is kept near 0, so no group costs another digits."""
    steps = shares.copy()
    steps[starts[1:]] -= np.add.reduceat(shares, starts)[:-1]
    running = np.cumsum(steps)
    within: Array = running - np.repeat(running[starts] - shares[starts], lengths)
    return within


def grouped_figures(states: list[GroupRows], link: Link) -> list[Figures]:
    sums = np.zeros((len(states), _SUMS))
    for row, state, pieces in zip(sums, states, _exchange(states, link), strict=True):
        row[5:] = state.has_text is True, state.has_text is False
        if len({"text" in piece for piece in pieces}) == 1:
            row[:5] = _sums(concatenate(pieces))
    link.all_reduce(sums.reshape(-1), "sum")
    if (sums[:, 5] * sums[:, 6]).any():
        raise MismatchError(MIXED_GROUPS)
    return [
        {
            "gauc": ratio(weighted, total),
            "uauc": ratio(plain, groups),
            "groups": int(groups),
            "groups_skipped": int(skipped),
        }
        for weighted, total, plain, groups, skipped, _, _ in sums.tolist()
    ]
