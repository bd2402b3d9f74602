"""The logs that lm-evaluation-harness writes with `--log_samples`.

A run leaves `samples_<task>_<date>.jsonl` for each task, with a line for each document and filter, and beside them
`results_<date>.json`, which says how each metric is aggregated and which way is good.
"""

from __future__ import annotations

import json
import math
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import InputError
from .._base.errors import listed
from . import nested

_NAME = re.compile(r"samples_(?P<task>.+)_(?P<date>\d{4}-\d\d-\d\dT[\d.-]+)\.jsonl")
_START = re.compile(rb'\{"doc_id": (\d+), ')
_parse = json.JSONDecoder().decode
#: The keys of a line that are not metrics, for logs that do not list theirs.
_NOT_METRICS = {"doc_id", "doc", "target", "arguments", "resps", "filtered_resps", "filter"} | {
    f"{part}_hash" for part in ("doc", "prompt", "target")
}
#: The harness's own metrics that have one number for a document, and are not their mean.
_NOT_MEANS = ("perplexity", "bypass")

#: A task, and the number of a document in it.
Document = tuple[str, str]


@dataclass
class HarnessSeries:
    """One metric under one filter, over all the tasks that have it."""

    values: list[float] = field(default_factory=list)
    documents: list[Document] = field(default_factory=list)
    #: What each task says: whether higher is better, or None.
    is_higher_better: set[bool | None] = field(default_factory=set)
    skips_nan: bool = False


@dataclass
class Logs:
    series: dict[str, HarnessSeries] = field(default_factory=dict)
    #: The hashes of each document, of its target and of its prompt.
    hashes: dict[Document, tuple[object, object, object]] = field(default_factory=dict)
    #: Each document's key, for each column that was asked for.
    keys: dict[str, dict[Document, str]] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    tasks: list[str] = field(default_factory=list)


def find(paths: Sequence[Path]) -> list[Path]:
    """Give the logs of samples that the paths stand for, or none if they are other files."""
    found = [
        [
            file
            for file in (sorted(path.rglob("samples_*")) if os.path.isdir(path) else [path])
            if _NAME.fullmatch(file.name)
        ]
        for path in paths
    ]
    if any(found) and not all(found):
        raise InputError(
            f"{paths[found.index([])]} holds no samples of lm-evaluation-harness, as the others do."
        )
    if not any(found):
        for path in filter(os.path.isdir, paths):
            for results in path.rglob("results_????-??-??T*.json"):
                raise InputError(f"{results} has no samples beside it. Run lm_eval again with --log_samples.")
    return [file for files in found for file in files]


def _task_and_date(file: Path) -> tuple[str, str]:
    task, _, date = file.stem.removeprefix("samples_").rpartition("_")
    return task, date


def _results(folder: Path, date: str) -> dict[str, Any]:
    for path in folder.glob(f"*_{date}.json"):
        try:
            if isinstance(results := json.loads(path.read_bytes()), dict):
                return results
        except (OSError, ValueError) as error:
            raise InputError(f"{path} cannot be read: {error}.") from error
    return {}


def _scores_of(line: bytes) -> dict[str, Any] | None:
    """Parse a line without its prompts and answers, which are most of it, if it is laid out as the harness does."""
    start, tail = _START.match(line), line.rfind(b', "filter": "')
    try:
        sample = _parse("{" + line[tail + 1 :].decode()) if start and tail > 0 else {}
    except ValueError:  # That was a key within some value.
        return None
    return {**sample, "doc_id": start[1].decode()} if start and "metrics" in sample else None


def _samples(file: Path, needs_documents: bool) -> Iterator[dict[str, Any]]:
    number = 0
    try:
        with open(file, "rb", buffering=2**18) as lines:
            for number, line in enumerate(lines, 1):  # noqa: B007
                if not line.isspace():
                    sample = (None if needs_documents else _scores_of(line)) or json.loads(line)
                    if not isinstance(sample, dict) or "doc_id" not in sample:
                        raise ValueError("it has no doc_id")
                    yield sample
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{file}, line {number}: this is no sample of lm-evaluation-harness: {error}."
        ) from None


def _key(sample: dict[str, object], column: str, task: str, file: Path) -> str:
    value = task if column == "task" else nested.field(sample, column)
    if value is None or isinstance(value, (dict, list)):
        own = sample.get("doc")
        names = [f"doc.{name}" for name in own] if isinstance(own, dict) else []
        raise InputError(
            f"{file}: document {sample['doc_id']} has no one value of {column!r}. "
            f"Give one of {listed(['task', *names], 20)}."
        )
    return value if isinstance(value, str) else json.dumps(value)


def _read_task(file: Path, task: str, logs: Logs) -> dict[tuple[str, str], dict[Document, Any]]:
    """Give each document's value, for each metric and filter."""
    values: dict[tuple[str, str], dict[Document, Any]] = {}
    for sample in _samples(file, needs_documents=bool(logs.keys.keys() - {"task"})):
        document, filter_name = (task, str(sample["doc_id"])), sample.get("filter", "none")
        logs.hashes[document] = sample.get("doc_hash"), sample.get("target_hash"), sample.get("prompt_hash")
        for column, keys in logs.keys.items():
            keys[document] = _key(sample, column, task, file)
        for metric in sample.get("metrics") or (name for name in sample if name not in _NOT_METRICS):
            own = values.setdefault((metric, filter_name), {})
            if document in own:
                cause = "" if "filter" in sample else " Its filters are not named, so run a newer lm_eval."
                raise InputError(
                    f"{file} holds document {document[1]} twice, which would count twice.{cause}"
                )
            own[document] = sample.get(metric)
    return values


def _add_task(file: Path, results: dict[str, Any], wanted: Sequence[str], logs: Logs) -> None:
    task, before = _task_and_date(file)[0], len(logs.hashes)
    values = _read_task(file, task, logs)
    count = len(logs.hashes) - before
    expected = results.get("n-samples", {}).get(task, {}).get("effective", count)
    if count < expected or not count:
        raise InputError(
            f"{file} has {count:,} documents, and its run had {expected:,}. "
            "Copy it again, whole. If it was cut on purpose, move the file of results away."
        )
    declared = results.get("configs", {}).get(task, {}).get("metric_list") or ()
    aggregations = {str(each.get("metric")): each.get("aggregation") for each in declared}
    for (metric, filter_name), own in values.items():
        name = metric if filter_name == "none" else f"{metric},{filter_name}"
        if wanted and name not in wanted and metric not in wanted:
            continue
        is_usual = metric in ("acc", "acc_norm", "exact_match")
        aggregation, numbers = aggregations.get(metric) or ("mean" if is_usual else None), list(own.values())
        is_mean = aggregation in ("mean", "nanmean") or (aggregation is None and metric not in _NOT_MEANS)
        are_numbers = {bool, int, float}.issuperset(map(type, numbers))
        theirs = results.get("results", {}).get(task, {}).get(f"{metric},{filter_name}")
        if is_mean and are_numbers and isinstance(theirs, float) and not math.isnan(theirs):
            kept = [number for number in numbers if not math.isnan(number)]
            is_mean = math.isclose(ours := sum(kept) / max(len(kept), 1), theirs, rel_tol=1e-6, abs_tol=1e-9)
            if aggregation and not is_mean:
                raise InputError(
                    f"{file}: the mean of {name} is {ours:.6g}, and the results beside it say {theirs:.6g}. "
                    "If the samples were changed on purpose, move the file of results away."
                )
        if not are_numbers or not (is_mean or wanted):
            logs.left_out.append(f"{name} of {task}")
            continue
        series = logs.series.setdefault(name, HarnessSeries())
        series.values += numbers
        series.documents += own
        series.is_higher_better.add(
            results.get("higher_is_better", {}).get(task, {}).get(metric, is_usual or None)
        )
        series.skips_nan |= aggregation == "nanmean"


def read(files: Sequence[Path], wanted: Sequence[str], columns: Sequence[str]) -> Logs:
    """Read the metrics that are `wanted`, or else all that are means, and each document's key in `columns`."""
    names = [_task_and_date(file) for file in files]
    logs = Logs(keys={column: {} for column in columns}, tasks=sorted(task for task, _ in names))
    for task, count in Counter(logs.tasks).items():
        if count > 1:
            twins = listed(file for file, (own, _) in zip(files, names, strict=True) if own == task)
            raise InputError(
                f"The task {task} was run {count} times: {twins}. Give a folder that holds one run of it."
            )
    runs = [(file.parent, date) for file, (_, date) in zip(files, names, strict=True)]
    results = {run: _results(*run) for run in dict.fromkeys(runs)}
    if len(models := {str(each["model_name"]) for each in results.values() if "model_name" in each}) > 1:
        raise InputError(
            f"These logs are of several models: {listed(sorted(models))}. Give the folder of one."
        )
    for file, run in zip(files, runs, strict=True):
        _add_task(file, results[run], wanted, logs)
    for name in wanted:
        if not any(name in (own, own.rpartition(",")[0]) for own in logs.series):
            raise InputError(f"No task has a metric {name!r} that is one number for each document.")
    if not logs.series:
        raise InputError(f"No metric is a mean over documents: {listed(logs.left_out)}.")
    return logs


def _named(documents: Sequence[Document]) -> str:
    return f"{len(documents):,} document(s), such as {documents[0][1]} of {documents[0][0]}"


def refuse_other_documents(old: Logs, new: Logs) -> list[str]:
    """Give a warning if the prompts differ, since that may be just what is being compared."""
    cure = "Run both on the same tasks, with the same versions and --limit, or pass --different-rows."
    for side, own, other in (("baseline", old, new), ("candidate", new, old)):
        if only := [document for document in own.hashes if document not in other.hashes]:
            raise InputError(f"Only the {side} has {_named(only)}. {cure}")
    changed = [(document, own, new.hashes[document]) for document, own in old.hashes.items()]
    changed = [each for each in changed if each[1] != each[2]]
    for place, name in enumerate(("doc_hash", "target_hash")):
        if unlike := [document for document, a, b in changed if a[place] != b[place]]:
            raise InputError(
                f"The two differ in the {name} of {_named(unlike)}, so the questions differ. {cure}"
            )
    prompts = [document for document, _, _ in changed]
    return (
        [f"The prompts differ for {_named(prompts)}, so a difference may come from that."] if prompts else []
    )
