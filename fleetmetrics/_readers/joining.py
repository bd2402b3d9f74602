"""Gives predictions their labels from a second file: row by row, or by the columns of --on."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._errors import InputError, listed
from .._types import Array
from . import predictions
from .arrays import filled, flags, from_numpy, values
from .checking import Rows
from .findings import Findings
from .keys import as_dictionary, as_strings, joined
from .parts import Part
from .request import KEY_FLAGS, Request, Role, number_of


def _bad(rows: Rows) -> Array:
    return np.zeros(rows.size, bool) if rows.bad is None else rows.bad


def _end_to_end(blocks: list[Rows]) -> Rows:
    columns: dict[Role, Any] = {}
    for role in blocks[0].columns:
        if not all(role in block.columns for block in blocks):
            raise InputError(f"Only some of the files of labels have the column of --{role.flag}.")
        each = [block.columns[role] for block in blocks]
        if role.flag in KEY_FLAGS:
            columns[role] = [pa.concat_arrays([*map(as_strings, keys)]) for keys in zip(*each, strict=True)]
        else:
            columns[role] = np.concatenate(each)
    return Rows(sum(block.size for block in blocks), columns, np.concatenate([*map(_bad, blocks)]))


def _with_labels(rows: Rows, labels: Rows, places: Array, lacking: Array | bool = False) -> Rows:
    columns = dict(rows.columns)
    for role, column in labels.columns.items():
        if role.flag in KEY_FLAGS:
            taken = [keys.take(from_numpy(places)) for keys in column]
            columns[role] = [*map(as_dictionary, taken)] if role.flag == "by" else taken
        else:
            columns[role] = column[places]
    bad = _bad(rows) | _bad(labels)[places] | lacking
    return Rows(rows.size, columns, bad if bad.any() else None)


def _row_by_row(blocks: Iterator[Rows], labels: Rows, name: str) -> Iterator[Rows]:
    count = 0
    for rows in blocks:
        count += rows.size
        if count <= labels.size:
            yield _with_labels(rows, labels, np.arange(count - rows.size, count))
    if count != labels.size:
        raise InputError(
            f"There are {count:,} rows of predictions, and {name} has {labels.size:,} rows of labels, so they cannot "
            "be paired in order. Join them by an id with --on COL, or check for a header with --header or --no-header."
        )


def _differs(labels: Rows, others: Array) -> Array:
    """Mark the rows of labels that are unlike the row that `others` gives for each."""
    differs = np.zeros(labels.size, bool)
    for role, column in labels.columns.items():
        if role.flag in KEY_FLAGS:
            for keys in column:
                differs |= ~flags(pc.equal(keys, keys.take(from_numpy(others))))
        else:
            differs |= column != column[others]
    return differs & (others != np.arange(labels.size))


def _by_ids(
    blocks: list[Rows], labels: Rows, on: Role, name: str, request: Request, findings: Findings
) -> Iterator[Rows]:
    ids = pa.concat_arrays([as_strings(joined(rows.columns[on])) for rows in (labels, *blocks)])
    encoded = ids.dictionary_encode()
    distinct = len(encoded.dictionary)
    # Rows with no id are invalid already. They share the last code, which is left out of every count.
    codes = np.where(filled(ids), values(encoded.indices), distinct)
    of_labels, of_predictions = codes[: labels.size], codes[labels.size :]
    label_counts, prediction_counts = (
        np.bincount(each, minlength=distinct + 1) for each in (of_labels, of_predictions)
    )
    place = np.zeros(distinct + 1, np.int64)
    place[of_labels] = np.arange(labels.size)
    is_torn = np.bincount(of_labels[_differs(labels, place[of_labels])], minlength=distinct + 1) > 0

    def named(which: Array, counts: Array, what: str) -> list[str]:
        found = np.flatnonzero(which[:distinct])
        shown = [repr(encoded.dictionary[int(code)].as_py().replace("\x1f", ",")[:60]) for code in found[:5]]
        more = f" and {len(found) - 5:,} more" if len(found) > 5 else ""
        return (
            [f"{int(counts[found].sum()):,} row(s) {what}: {on.wanted} {listed(shown)}{more}"]
            if shown
            else []
        )

    is_used = prediction_counts > 0
    faults = named(label_counts == 0, prediction_counts, f"of predictions have no label in {name}")
    faults += named(is_torn & is_used, label_counts, f"of {name} repeat an id and disagree")
    notes = named(~is_used, label_counts, f"of {name} have no prediction, and are left out")
    notes += named((label_counts > 1) & is_used & ~is_torn, label_counts, f"of {name} repeat an id and agree")
    notes += named(prediction_counts > 1, prediction_counts, "of predictions repeat an id, and each counts")
    if faults and not request.skip_invalid:
        raise InputError(
            ". ".join(faults + notes)
            + ". Mend them, or pass --skip-invalid to leave out the predictions that have "
            "no one label."
        )
    findings.warnings += [f"{text}." for text in faults + notes]
    if faults:
        findings.first.setdefault("reason", faults[0])
    lacking, start = (label_counts == 0) | is_torn, 0
    for rows in blocks:
        own = of_predictions[start : (start := start + rows.size)]
        yield _with_labels(rows, labels, place[own], lacking[own])


def read(
    parts: list[Part],
    label_parts: list[Part],
    request: Request,
    findings: Findings,
    progress: Callable[[float], None],
) -> Iterator[Rows]:
    """The labels' file also serves any other column that it has by name, but for the predictions themselves."""
    name = label_parts[0].name if len(label_parts) == 1 else "the folder of labels"
    needed = [role for role in request.roles if role.flag in ("label", "on")]
    optional = [
        role
        for role in request.roles
        if role.flag in ("weight", "group", "by", "unit")
        and number_of((role.wanted or "").split(",")[0]) is None
    ]
    asked = request._replace(roles=(*needed, *optional), optional=tuple(optional))
    if not (found := list(predictions.read(label_parts, asked, findings))):
        raise InputError(f"{name} has no rows of labels.")
    labels = _end_to_end(found)
    rest = tuple(role for role in request.roles if role not in labels.columns or role.flag == "on")
    blocks = predictions.read(parts, request._replace(roles=rest), findings, progress)
    on = next((role for role in request.roles if role.flag == "on"), None)
    if on is None:
        yield from _row_by_row(blocks, labels, name)
    else:
        yield from _by_ids(list(blocks), labels, on, name, request, findings)
