"""Scores a run against its judgements as `trec_eval -c` does, and gives a row for each judged query.

Two runs retrieve different items, so only queries are rows that they share.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from .. import InputError
from .._base.errors import listed
from .._base.types import Array
from .._metrics.ranking import ListScorer
from . import joining
from .arrays import from_numpy
from .checking import FileRows
from .findings import Findings
from .keys import as_dictionary
from .parts import FilePart
from .request import KEY_FLAGS, Request, Role


def _of_each_query(role: Role, rows: FileRows, query: Array, count: int) -> Array | list[pa.Array]:
    """Give each judged query's weight or key. `query` is each row's, and `count` where it is not judged."""
    place = np.full(count + 1, -1)
    place[query] = np.arange(rows.size)
    column, alone = rows.columns[role], FileRows(rows.size, {role: rows.columns[role]}, None)
    if (joining.differs(alone, place[query]) & (query < count) & ~joining.bad(rows)).any():
        raise InputError(
            f"--{role.flag} {role.wanted} differs within a query, and a run is scored by whole queries. "
            "Give a column that is the same for all of a query's items."
        )
    if (place[:count] < 0).any():
        raise InputError(
            f"A judged query has no results, so the run cannot give its --{role.flag} {role.wanted}. "
            "Put that column in the file of --labels."
        )
    if role.flag not in KEY_FLAGS:
        return np.asarray(column[place[:count]])
    taken = [keys.take(from_numpy(place[:count])) for keys in column]
    return [*map(as_dictionary, taken)] if role.flag == "by" else taken


def _some(ids: joining.Ids, which: Array) -> str:
    return listed((ids.shown(int(code)) for code in np.flatnonzero(which)[:6]), 5)


def read(
    parts: list[FilePart],
    label_parts: list[FilePart],
    request: Request,
    scorer: ListScorer,
    findings: Findings,
    progress: Callable[[float], None],
) -> Iterator[FileRows]:
    group, on, label = (request.role(flag) for flag in ("group", "on", "label"))
    judged, blocks, name = joining.both_files(parts, label_parts, request, findings, progress, [group, on])
    if not (found := list(blocks)):
        raise InputError("The run has no rows.")
    run = joining.end_to_end(found)
    queries, items = joining.Ids(judged, [run], group), joining.Ids(judged, [run], on)
    repeats = items.named(items.prediction_counts > 1, items.prediction_counts, "of the run repeat an item")
    is_torn = items.torn(FileRows(judged.size, {label: judged.columns[label]}, judged.bad))
    repeats += items.named(is_torn, items.label_counts, f"of {name} judge an item again and disagree")
    if repeats:
        raise InputError(". ".join(repeats) + ". Keep one row of each.")
    if not (items.label_counts[items.of_predictions] > 0).any():
        raise InputError(f"No item of the run is judged in {name}. Check that both write their ids alike.")

    # The judgements come first, so their queries have the first codes.
    count = int(np.count_nonzero(queries.label_counts[:-1]))
    of_judged, of_run = np.minimum(queries.of_labels, count), np.minimum(queries.of_predictions, count)
    is_bad = np.zeros(count + 1, bool)
    is_bad[of_judged[joining.bad(judged)]] = is_bad[of_run[joining.bad(run)]] = is_bad[count] = True
    grade = np.zeros(len(items.label_counts))
    grade[items.of_labels] = judged.columns[label]
    once = (items.place[items.of_labels] == np.arange(judged.size)) & ~is_bad[of_judged]
    judgements, kept = (of_judged[once], grade[items.of_labels[once]]), ~is_bad[of_run]

    columns: dict[Role, object] = {label: np.bincount(*judgements, minlength=count)}
    for role in request.roles:
        if role.flag == "score":
            results = of_run[kept], run.columns[role][kept], grade[items.of_predictions[kept]]
            columns[role] = scorer.of_run(*results, *judgements, count)
        elif role not in (label, on):
            rows, query = (judged, of_judged) if role in judged.columns else (run, of_run)
            columns[role] = _of_each_query(role, rows, query, count)
    is_judged, is_run = queries.label_counts[:-1] > 0, queries.prediction_counts[:-1] > 0
    for what, which in {
        "judged queries have no results, and score 0": ~is_run,
        "queries of the run have no judgements, and are left out": ~is_judged,
    }.items():
        if which.any():
            findings.warnings.append(f"{np.count_nonzero(which):,} {what}: {_some(queries, which)}.")
    if nameless := queries.label_counts[-1] + queries.prediction_counts[-1]:
        findings.warnings.append(f"{nameless:,} row(s) with no query were skipped.")
    yield FileRows(count, columns, is_bad[:count] if is_bad[:count].any() else None)
