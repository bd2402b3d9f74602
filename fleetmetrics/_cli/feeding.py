"""Feeds files of predictions to the metric that `eval`'s flags ask for."""

from __future__ import annotations

import heapq
import stat
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .._errors import InputError, warn
from .._metrics.averages import Regression
from .._metrics.base import Metric
from .._metrics.evaluation import Evaluation
from .._metrics.sliced import Sliced
from .._readers import predictions
from .._readers.source import Request
from .._state.keyed import TooManyKeysError
from .._transport.link import Link


def build_metric(args: Namespace) -> Metric:
    nan_policy = "omit" if args.skip_invalid else "raise"
    metric: Metric = Regression(nan_policy=nan_policy)
    if args.task == "binary":
        metric = Evaluation(
            num_thresholds=args.num_thresholds,
            from_logits=args.from_logits,
            exact=args.exact,
            grouped=args.group is not None,
            nan_policy=nan_policy,
        )
    return metric if args.by is None else Sliced(metric)


def _sizes(files: list[Path]) -> dict[Path, int]:
    seen: dict[tuple[int, int], Path] = {}
    sizes = {}
    for path in files:
        try:
            status = path.stat()
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from error
        if not stat.S_ISREG(status.st_mode):
            cure = f"Name the files in it, as in {path}/*." if path.is_dir() else "Save the stream to a file."
            raise InputError(f"{path} is not a regular file. {cure}")
        if (other := seen.setdefault((status.st_dev, status.st_ino), path)) is not path:
            raise InputError(f"{other} and {path} are one file, whose rows would count twice. Give it once.")
        sizes[path] = status.st_size
    return sizes


def _own_share(sizes: dict[Path, int], link: Link) -> list[Path]:
    """The largest file first, each to the rank that has the fewest bytes so far."""
    loads = [(0, rank) for rank in range(link.size)]
    own = set()
    for path in sorted(sizes, key=sizes.__getitem__, reverse=True):
        load, rank = heapq.heappop(loads)
        heapq.heappush(loads, (load + sizes[path], rank))
        if rank == link.rank:
            own.add(path)
    return [path for path in sizes if path in own]


def read_share(
    args: Namespace,
    files: list[Path],
    scores: Sequence[str | None],
    unit: str | None,
    metrics: list[Any],
    link: Link,
    progress: Callable[[float], None],
) -> dict[str, int]:
    named = {"weight": args.weight, "group": args.group, "by": args.by, "unit": unit}
    optional = {role: column for role, column in named.items() if column is not None}
    sizes = _sizes(files)
    own = _own_share(sizes, link)
    done, total = 0, sum(sizes[path] for path in own) * len(scores)
    for score, metric in zip(scores, metrics, strict=True):
        tally = {"count": 0, "omitted": 0, "positives": 0}
        columns = {"score": score, "label": args.label, **optional}
        request = Request(
            columns, args.task == "binary", args.from_logits, args.positive, args.header, args.skip_invalid
        )
        for path in own:
            for rows, position in predictions.read(path, request):
                valid = rows["score"] == rows["score"]
                tally["omitted"] += int((~valid).sum())
                valid &= rows.get("weight", 1) != 0
                tally["count"] += int(valid.sum())
                tally["positives"] += int((valid & (rows["label"] == 1)).sum())
                try:
                    metric.update(rows.pop("score"), rows.pop("label"), **rows)
                except TooManyKeysError as error:
                    raise InputError(
                        f"{path}: --by {args.by} has more than {error.limit:,} values. For the AUC of each user, "
                        "use --group (GroupedAUC). Otherwise slice by a coarser column, or lower --num-thresholds."
                    ) from None
                progress((done + position) / total)
            done += sizes[path]
    return tally


def refuse_nonsense(args: Namespace, tallies: list[dict[str, int]], may_be_empty: bool) -> None:
    """With --output, the files may be one shard of many, which can well have no rows or no positives."""
    total = {name: sum(tally[name] for tally in tallies) for name in tallies[0]}
    problem = None
    if not total["count"]:
        problem = f"There are no rows to count ({total['omitted']} were skipped as invalid)."
    elif args.positive is not None and not total["positives"]:
        problem = f"No label is {args.positive!r}. Check --positive against the label column."
    if problem and not may_be_empty:
        raise InputError(problem)
    if problem:
        warn(problem)
