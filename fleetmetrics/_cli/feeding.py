"""Reads each rank's share of the files, and updates the metrics with its rows."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._engine.sliced import Sliced
from .._errors import InputError
from .._jobs.together import together
from .._readers import doubts, keys
from .._readers.checking import Rows
from .._readers.findings import Findings
from .._readers.request import Request, Role
from .._state.key_table import TooManyKeysError
from .._transport.link import Link
from .._types import Array
from . import eval_metrics
from .progress import progress_bar
from .share import Share

#: What an update makes of this many rows stays in the cache.
_BATCH_ROWS = 2**16
_OUT_OF_MEMORY = (
    "Memory ran out. --exact, --group, --task ranking and --labels keep every row, and --by keeps a state for each "
    "key. Leave those out, or share the work among hosts with mpirun."
)


class Fed(NamedTuple):
    request: Request
    #: For each score column that was asked for.
    metrics: dict[str | None, Any]
    rows_by_rank: list[int]
    findings: Findings


class _NotIntegersError(Exception):
    """A column of ids holds one that is not an integer as Python writes it."""


def _request(args: Namespace, scores: list[str | None], unit: str | None) -> Request:
    if args.task == "multiclass" and args.predicted is not None and scores != [None]:
        raise InputError("With --predicted, each model's predicted classes need a file of their own.")
    named = {
        "predicted": args.predicted,
        "weight": args.weight,
        "group": args.group,
        "unit": unit,
        "on": args.on,
    }
    roles = [
        *(Role("score", score) for score in scores if args.task != "multiclass" or args.predicted is None),
        Role("label", args.label),
        *(Role(flag, column) for flag, column in named.items() if column is not None),
        *(Role("by", column) for column in dict.fromkeys(args.by or ())),
    ]
    return Request(
        tuple(roles),
        args.task,
        args.from_logits,
        args.positive,
        header=args.header,
        encoding=args.encoding,
        skip_invalid=args.skip_invalid,
    )


class _Feeder:
    """Holds a metric for each score column and each --by."""

    def __init__(self, request: Request, build: Callable[[bool], Any], text_ids: set[str]) -> None:
        self._request, self._text_ids, self.findings = request, text_ids, Findings()
        flags = [role.flag for role in request.roles]
        scores = [
            role for role in request.roles if role.flag == ("score" if "score" in flags else "predicted")
        ]
        slicings: list[Role | None] = [role for role in request.roles if role.flag == "by"]
        self._metrics = {score: {by: build(by is not None) for by in slicings or [None]} for score in scores}

    def metrics(self) -> dict[str | None, Any]:
        return {
            score.wanted: eval_metrics.under_names({by and by.wanted: metric for by, metric in each.items()})
            for score, each in self._metrics.items()
        }

    def feed(self, blocks: Iterator[Rows]) -> None:
        try:
            for rows in blocks:
                for start in range(0, rows.size, _BATCH_ROWS):
                    self._update(rows.part(start, start + _BATCH_ROWS))
        except _NotIntegersError as error:
            self.findings.seen["text ids"].add(error.args[0])
        except MemoryError:
            self._metrics.clear()
            raise InputError(_OUT_OF_MEMORY) from None

    def _ids(self, flag: str, columns: list[Any]) -> Any:
        found = keys.joined(list(map(keys.without_zero_fraction, columns)) if flag == "unit" else columns)
        if flag in self._text_ids:
            return keys.as_dictionary(found)
        if (integers := keys.as_integers(found)) is None:
            raise _NotIntegersError(flag)
        return integers

    def _update(self, rows: Rows) -> None:
        by_flag = {role.flag: column for role, column in rows.columns.items()}
        label, weight = by_flag["label"], by_flag.get("weight")
        counted = None if weight is None else weight != 0
        if rows.bad is not None:
            counted = ~rows.bad if counted is None else counted & ~rows.bad
            weight = None if weight is None else np.where(rows.bad & (weight != 0), 1, weight)
        self._count(rows, label, counted)
        ids = {flag: self._ids(flag, by_flag[flag]) for flag in ("group", "unit") if flag in by_flag}
        for role, metrics in self._metrics.items():
            score = rows.columns[role]
            if self._request.task == "binary":
                doubts.note_scores(role, score, counted, self.findings)
                if "predicted" in by_flag:
                    other = -score if self._request.from_logits else 1 - score.astype(np.float64)
                    score = np.where(by_flag["predicted"] == 1, score, other)
            if rows.bad is not None:  # The metric counts a row with a NaN as omitted.
                score = np.where(rows.bad.reshape(-1, *[1] * (score.ndim - 1)), np.nan, score)
            for by, metric in metrics.items():
                try:
                    slices = {"by": _slice_keys(rows.columns[by])} if by else {}
                    metric.update(score, label, weight, **ids, **slices)
                except TooManyKeysError as error:
                    raise InputError(
                        f"--by {by and by.wanted} has more than {error.limit:,} values. For the figures within "
                        "each user, use --group. Otherwise slice by a coarser column."
                    ) from None

    def _count(self, rows: Rows, label: Array, counted: Array | None) -> None:
        counts = self.findings.counts
        counts["read"] += rows.size
        counts["rows"] += rows.size if counted is None else int(np.count_nonzero(counted))
        counts["omitted"] += 0 if rows.bad is None else int(np.count_nonzero(rows.bad))
        if self._request.positive is not None and not counts["has positives"]:
            counts["has positives"] += bool(((label if counted is None else label[counted]) == 1).any())


def _slice_keys(columns: list[Any]) -> Any:
    return columns[0] if len(columns) == 1 else {f"key {place}": each for place, each in enumerate(columns)}


def read_together(
    args: Namespace,
    paths: list[Path],
    link: Link,
    scores: list[str | None],
    unit: str | None,
    wrap: Callable[[Any], Any],
) -> Fed:
    share, request = Share(args, paths, link), _request(args, scores, unit)

    if args.task == "multiclass":
        request = request._replace(classes=share.classes(request, args.classes))

    def build(is_sliced: bool) -> Any:
        metric = eval_metrics.build(args, request.classes)
        return wrap(Sliced(metric) if is_sliced else metric)

    def read(feeder: _Feeder, progress: Callable[[float], None]) -> dict[str, Any]:
        feeder.feed(share.rows(request, feeder.findings, progress))
        return feeder.findings.to_json()

    # Ids are much faster as integers, so they are tried first, and the reading starts again if one is not. A stream
    # cannot start again, and a stat file holds text so that it adds up with that of any other shard.
    text_ids = {"group", "unit"} if share.has_streams or getattr(args, "output", None) else set()
    while True:
        feeder = _Feeder(request, build, text_ids)
        with progress_bar("reading", link.rank == 0) as progress:
            parcels = together(link, partial(read, feeder, progress))
        findings = Findings.from_json(*parcels)
        if not findings.seen["text ids"]:
            return Fed(
                request, feeder.metrics(), [parcel["counts"].get("rows", 0) for parcel in parcels], findings
            )
        text_ids = text_ids | findings.seen["text ids"]
