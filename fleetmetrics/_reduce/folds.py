"""Summarises kept rows that are in folds. Summaries cannot be added, so each fold is left out before they are made."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from .._state.change import NOW
from .._state.rows import RowStore, length, picked
from .._state.summaries import GroupedRequest, RankedRequest, Request, Summary
from .._transport.link import Link
from .._types import Array, Arrays
from .exact_auc import exact_aucs
from .groups import Groups, group_sums

_FOLD = ":fold"


def _summary(left_out: list[Arrays], total: Arrays) -> Summary:
    """Give each fold's slot the numbers of the other folds, and those of all."""
    numbers = {}
    for name, values in total.items():
        others = np.stack([each[name] for each in left_out], axis=1).reshape(-1)
        numbers[name] = np.stack([others, np.repeat(values, len(left_out))], axis=1)
    return Summary.of(numbers, len(next(iter(numbers.values()))))


def _numbers(summary: Summary) -> Arrays:
    return {name: child.array for name, child in summary.children.items()}


def _unfolded(store: RowStore, folds: int) -> RowStore:
    """Give the same rows with the fold as a column, and no longer as a part of the slot."""
    unfolded = RowStore({**store.columns, _FOLD: "i"}, store.has_keys, store.slots // folds)
    if store.chunks:
        rows = store.table()
        slot, fold = np.divmod(rows.pop("slot"), folds)
        rows[_FOLD] = fold.astype(np.int16)
        unfolded.append([rows if unfolded.slots == 1 else {**rows, "slot": slot}], NOW)
    return unfolded


def _ranked_without(sides: dict[str, RowStore], fold: int) -> RankedRequest:
    request = RankedRequest()
    for side, store in sides.items():
        request.children[side], request.slots = store.empty(store.slots), store.slots
        for rows in store.chunks:
            columns = {name: values for name, values in rows.items() if name != _FOLD}
            request.children[side].append([picked(columns, np.flatnonzero(rows[_FOLD] != fold))], NOW)
    return request


def _ranked_summary(request: RankedRequest, link: Link) -> Summary:
    """One fold after another, so that the memory is that of one copy of the rows."""
    sides = {side: _unfolded(store, request.folds) for side, store in request.children.items()}
    total, *left_out = (
        _numbers(exact_aucs([_ranked_without(sides, fold)], link)[0]) for fold in range(-1, request.folds)
    )
    return _summary(left_out, total)


def _terms_without_each(request: GroupedRequest, groups: Groups) -> Arrays:
    """Name each term "<fold left out>:<name>", with -1 for none."""
    whole, fold = request.group_terms(groups), groups[_FOLD]
    first = fold[groups.starts]
    is_one_fold_a_group = bool((fold == groups.spread(first)).all())
    terms = {f"-1:{name}": values for name, values in whole.items()}
    for left in range(request.folds):
        if is_one_fold_a_group:
            others = first != left
            own = {name: np.where(others, values, 0) for name, values in whole.items()}
        else:
            own = _terms_of_rows(request, groups, fold != left, whole)
        terms.update({f"{left}:{name}": values for name, values in own.items()})
    return terms


def _terms_of_rows(request: GroupedRequest, groups: Groups, kept: Array, names: Mapping[str, Any]) -> Arrays:
    """Give each group's terms on these rows alone. One that has none of them adds nothing."""
    lengths = groups.sum(kept).astype(np.int64)
    terms, present = {name: np.zeros(len(groups)) for name in names}, lengths > 0
    columns = {name: groups[name] for name in request.children["all"].columns}
    rows = picked(columns if groups.weight is None else {**columns, "weight": groups.weight}, kept)
    if length(rows):
        for name, values in request.group_terms(Groups(rows, (lengths.cumsum() - lengths)[present])).items():
            terms[name][present] = values
    return terms


def _grouped_summaries(requests: list[GroupedRequest], link: Link) -> list[Summary]:
    unfolded = []
    for request in requests:
        own = GroupedRequest({"all": _unfolded(request.children["all"], request.folds)})
        own.slots, own.order = request.slots // request.folds, request.order
        own.group_terms = partial(_terms_without_each, request)
        unfolded.append(own)
    summaries = []
    for request, sums in zip(requests, group_sums(unfolded, link), strict=True):
        by_fold: list[Arrays] = [{} for _ in range(request.folds + 1)]
        for full_name, values in _numbers(sums).items():
            left, name = full_name.split(":", 1)
            by_fold[int(left)][name] = values
        summaries.append(_summary(by_fold[:-1], by_fold[-1]))
    return summaries


def summaries_of_folds(requests: list[Request], link: Link) -> dict[int, Summary]:
    """Give the summary for the id of each request."""
    found = {id(each): _ranked_summary(each, link) for each in requests if isinstance(each, RankedRequest)}
    if grouped := [each for each in requests if isinstance(each, GroupedRequest)]:
        found.update(zip(map(id, grouped), _grouped_summaries(grouped, link), strict=True))
    return found
