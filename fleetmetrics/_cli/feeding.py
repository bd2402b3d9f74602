"""Reads each rank's share of the files, and updates the metrics with its rows."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .. import InputError, Metric, Sliced
from .._base.types import Array
from .._core.metric_or_scope import MetricOrScope
from .._explain.crossing import TooManySegmentsError
from .._jobs.together import together
from .._metrics.residuals import Residuals
from .._readers import doubts, keys
from .._readers.checking import FileRows
from .._readers.classes import class_name, in_order
from .._readers.findings import Findings, FindingsParcel
from .._readers.request import Request, Role
from .._storage.key_table import TooManyKeysError
from .._transport import world
from .._transport.link import Link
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
    metrics: dict[str | None, MetricOrScope]
    rows_by_rank: list[int]
    findings: Findings
    #: Why the figures may be wrong.
    doubts: list[str]
    #: For each score column of a regression whose page is asked for.
    residuals: dict[str | None, Residuals]


class _NotIntegersError(Exception):
    """A column of ids holds one that is not an integer as Python writes it."""


def request_of(args: Namespace, scores: list[str | None], unit: str | None) -> Request:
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
        *[Role("label", args.label)] * (args.task != "mean"),
        *(Role(flag, column) for flag, column in named.items() if column is not None),
        *(Role("by", column) for column in dict.fromkeys(args.by or ())),
        *(Role("feature", column) for column in getattr(args, "cutters", ())),
    ]
    return Request(
        tuple(roles),
        args.task,
        args.from_logits or args.any_scale,
        args.positive,
        header=args.header,
        encoding=args.encoding,
        skip_invalid=args.skip_invalid,
        classes=None if args.classes is None else tuple(map(class_name, args.classes.split(","))),
        has_named_classes=args.classes is not None,
        as_is=tuple(args.as_is or ()),
        command=args.command_line,
        features=getattr(args, "cutters", {}),
        any_scale=args.any_scale,
        allows_any_scale=args.command != "explain",
    )


class _FileMetrics:
    """Holds a metric for each score column and each --by."""

    def __init__(
        self, request: Request, build: Callable[[bool], Metric], text_ids: set[str], has_page: bool = False
    ) -> None:
        self._request, self._text_ids, self.findings = request, text_ids, Findings()
        self._row_ids = doubts.RowIds()
        flags = [role.flag for role in request.roles]
        scores = [
            role for role in request.roles if role.flag == ("score" if "score" in flags else "predicted")
        ]
        slicings: list[Role | None] = [role for role in request.roles if role.flag == "by"]
        self._metrics = {score: {by: build(by is not None) for by in slicings or [None]} for score in scores}
        self.residuals = {
            score.wanted: Residuals() for score in scores if has_page and request.task == "regression"
        }

    def metrics(self) -> dict[str | None, MetricOrScope]:
        return {
            score.wanted: eval_metrics.under_names({by and by.wanted: metric for by, metric in each.items()})
            for score, each in self._metrics.items()
        }

    def feed(self, blocks: Iterator[FileRows]) -> None:
        try:
            for rows in blocks:
                for start in range(0, rows.size, _BATCH_ROWS):
                    self._update(rows.part(start, start + _BATCH_ROWS))
        except _NotIntegersError as error:
            self.findings.seen["text ids"].add(error.args[0])
        except MemoryError:
            self._metrics.clear()
            raise InputError(_OUT_OF_MEMORY) from None

    def _ids(self, flag: str, columns: list[pa.Array]) -> Array | pa.DictionaryArray:
        found = keys.joined(list(map(keys.without_zero_fraction, columns)) if flag == "unit" else columns)
        if flag in self._text_ids:
            return keys.as_dictionary(found)
        if (integers := keys.as_integers(found)) is None:
            raise _NotIntegersError(flag)
        return integers

    def _update(self, rows: FileRows) -> None:
        by_flag = {role.flag: column for role, column in rows.columns.items()}
        label, weight = by_flag.get("label"), by_flag.get("weight")
        counted = None if weight is None else weight != 0
        if rows.bad is not None:
            counted = ~rows.bad if counted is None else counted & ~rows.bad
            weight = None if weight is None else np.where(rows.bad & (weight != 0), 1, weight)
        self._count(rows, label, counted)
        if label is None:
            self._row_ids.add(rows.columns, self.findings)
        ids: dict[str, object] = {
            flag: self._ids(flag, by_flag[flag]) for flag in ("group", "unit") if flag in by_flag
        }
        if features := self._request.features:
            ids["by"] = {name: rows.columns[Role("feature", name)][0] for name in features}
        for role, metrics in self._metrics.items():
            score = rows.columns[role]
            if self._request.task == "binary" and label is not None:
                if self._request.from_logits and not self._request.any_scale:
                    doubts.note_logits(role, score, self.findings)
                else:
                    doubts.note_scores(role, score, label, counted, self.findings)
                if "predicted" in by_flag:
                    other = -score if self._request.from_logits else 1 - score.astype(np.float64)
                    score = np.where(by_flag["predicted"] == 1, score, other)
            if rows.bad is not None:  # The metric counts a row with a NaN as omitted.
                score = np.where(rows.bad.reshape(-1, *[1] * (score.ndim - 1)), np.nan, score)
            columns = {"value": score} if label is None else {"pred": score, "label": label}
            if self.residuals:
                self.residuals[role.wanted].update(**columns, weight=weight)
            for by, metric in metrics.items():
                try:
                    slices = {"by": _slice_keys(rows.columns[by])} if by else {}
                    metric.update(**columns, weight=weight, **ids, **slices)
                except TooManySegmentsError as error:
                    raise InputError(
                        f"The columns would make more than {error.limit:,} segments. Leave {error.column!r}, which "
                        f"has {error.keys:,} values or more, out of --features. Or pass a lower --depth."
                    ) from None
                except TooManyKeysError as error:
                    raise InputError(
                        f"--by {by and by.wanted} has more than {error.limit:,} values. For the figures within "
                        "each user, use --group. Otherwise slice by a coarser column."
                    ) from None

    def _count(self, rows: FileRows, label: Array | None, counted: Array | None) -> None:
        counts = self.findings.counts
        counts["read"] += rows.size
        counts["rows"] += rows.size if counted is None else int(np.count_nonzero(counted))
        counts["omitted"] += 0 if rows.bad is None else int(np.count_nonzero(rows.bad))
        if self._request.positive is not None and label is not None and not counts["has positives"]:
            counts["has positives"] += bool(((label if counted is None else label[counted]) >= 1).any())


def _slice_keys(columns: list[pa.Array]) -> pa.Array | dict[str, pa.Array]:
    return columns[0] if len(columns) == 1 else {f"key {place}": each for place, each in enumerate(columns)}


def read_together(
    args: Namespace,
    paths: list[Path],
    link: Link,
    scores: list[str | None],
    unit: str | None,
    wrap: Callable[[Metric], Metric],
    other_side: Path | None,
) -> Fed:
    is_by_place = other_side is not None and unit is None and args.group is None
    share, request = Share(args, paths, link, is_by_place), request_of(args, scores, unit)
    if link.size > 1:  # The files are checked for copies, wherever they are read.
        world.name_replicas(False)
    if is_by_place and args.task == "mean" and "order" not in request.as_is:  # No label shows the order.
        request = request._replace(roles=(*request.roles, Role("id")), optional=(Role("id"),))
    if args.task == "multiclass":
        classes = share.classes(request, args.classes)
        if other_side and args.predicted is not None and args.classes is None:
            # A label must have one number on both sides, whichever classes each model predicts.
            classes = tuple(in_order({*classes, *Share(args, [other_side], link).classes(request, None)}))
        request = request._replace(classes=classes)

    def build(is_sliced: bool) -> Metric:
        metric = eval_metrics.build(args, request.classes)
        return wrap(Sliced(metric, macro=args.macro) if is_sliced else metric)

    def read(feeder: _FileMetrics, progress: Callable[[float], None]) -> FindingsParcel:
        feeder.feed(share.rows(request, feeder.findings, progress))
        return feeder.findings.to_json()

    # Ids are much faster as integers, so they are tried first, and the reading starts again if one is not. A stream
    # cannot start again, and a stat file holds text so that it adds up with that of any other shard.
    text_ids = {"group", "unit"} if share.has_streams or getattr(args, "output", None) else set()
    while True:
        feeder = _FileMetrics(request, build, text_ids, bool(getattr(args, "html", None)))
        with progress_bar("reading", link.rank == 0) as progress:
            parcels = together(link, partial(read, feeder, progress))
        findings = Findings.from_json(*parcels)
        if not findings.seen["text ids"]:
            found = [
                *doubts.doubts(request, findings),
                *([] if "files" in request.as_is else share.copies(findings)),
            ]
            by_rank = [parcel["counts"].get("rows", 0) for parcel in parcels]
            return Fed(request, feeder.metrics(), by_rank, findings, found, feeder.residuals)
        text_ids = text_ids | findings.seen["text ids"]
