"""Gives predictions their labels from a second file: row by row, or by the columns of --on."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .. import InputError
from .._base.errors import listed
from .._base.types import Array
from . import predictions
from .arrays import filled, flags, from_numpy, values
from .checking import FileRows
from .findings import Findings
from .keys import as_dictionary, as_strings, joined
from .parts import FilePart
from .request import KEY_FLAGS, Request, Role, number_of


def bad(rows: FileRows) -> Array:
    return np.zeros(rows.size, bool) if rows.bad is None else rows.bad


def end_to_end(blocks: list[FileRows]) -> FileRows:
    columns: dict[Role, Any] = {}
    for role in blocks[0].columns:
        if not all(role in block.columns for block in blocks):
            if role.flag == "id":
                continue
            raise InputError(f"Only some of the files of labels have the column of --{role.flag}.")
        each = [block.columns[role] for block in blocks]
        if role.flag in KEY_FLAGS:
            columns[role] = [pa.concat_arrays([*map(as_strings, keys)]) for keys in zip(*each, strict=True)]
        else:
            columns[role] = np.concatenate(each)
    return FileRows(sum(block.size for block in blocks), columns, np.concatenate([*map(bad, blocks)]))


def _with_labels(rows: FileRows, labels: FileRows, places: Array, lacking: Array | bool = False) -> FileRows:
    columns = dict(rows.columns)
    for role, column in labels.columns.items():
        if role.flag in KEY_FLAGS:
            taken = [keys.take(from_numpy(places)) for keys in column]
            columns[role] = [*map(as_dictionary, taken)] if role.flag == "by" else taken
        else:
            columns[role] = column[places]
    is_bad = bad(rows) | bad(labels)[places] | lacking
    return FileRows(rows.size, columns, is_bad if is_bad.any() else None)


def _refuse_other_order(rows: FileRows, labels: FileRows, start: int, name: str) -> None:
    for role in (role for role in labels.columns if role.flag == "id" and role in rows.columns):
        own, theirs = as_strings(rows.columns[role][0]), labels.columns[role][0][start : start + rows.size]
        if (is_other := flags(pc.not_equal(own, theirs))).any():
            row = int(is_other.argmax())
            raise InputError(
                f"In row {start + row + 1}, {role.wanted!r} is {own[row].as_py()[:60]!r} in the predictions and "
                f"{theirs[row].as_py()[:60]!r} in {name}. To join the files by it, pass --on "
                f"{shlex.quote(str(role.wanted))}. If their rows are in one order all the same, pass --as-is order."
            )


def _row_by_row(blocks: Iterator[FileRows], labels: FileRows, name: str) -> Iterator[FileRows]:
    count = 0
    for rows in blocks:
        count += rows.size
        if count <= labels.size:
            _refuse_other_order(rows, labels, count - rows.size, name)
            yield _with_labels(rows, labels, np.arange(count - rows.size, count))
    if count != labels.size:
        raise InputError(
            f"There are {count:,} rows of predictions, and {name} has {labels.size:,} rows of labels, so they cannot "
            "be paired in order. Join them by an id with --on COL, or check for a header with --header or --no-header."
        )


def differs(labels: FileRows, others: Array) -> Array:
    """Mark the rows of labels that are unlike the row that `others` gives for each."""
    found = np.zeros(labels.size, bool)
    for role, column in labels.columns.items():
        if role.flag in KEY_FLAGS:
            for keys in column:
                found |= ~flags(pc.equal(keys, keys.take(from_numpy(others))))
        else:
            found |= column != column[others]
    return found & (others != np.arange(labels.size))


class Ids:
    """Numbers the ids of both files alike, in the order in which they come, the labels' first."""

    def __init__(self, labels: FileRows, blocks: list[FileRows], role: Role) -> None:
        ids = pa.concat_arrays([as_strings(joined(rows.columns[role])) for rows in (labels, *blocks)])
        encoded = ids.dictionary_encode()
        self._role, self._distinct, count = role, encoded.dictionary, len(encoded.dictionary)
        # Rows with no id are invalid already. They share the last code, which no message counts.
        codes = np.where(filled(ids), values(encoded.indices), count)
        self.of_labels, self.of_predictions = codes[: labels.size], codes[labels.size :]
        self.label_counts = np.bincount(self.of_labels, minlength=count + 1)
        self.prediction_counts = np.bincount(self.of_predictions, minlength=count + 1)
        #: A row of labels that has each id.
        self.place = np.zeros(count + 1, np.int64)
        self.place[self.of_labels] = np.arange(labels.size)

    def torn(self, labels: FileRows) -> Array:
        """Mark the ids whose labels disagree."""
        unlike = self.of_labels[differs(labels, self.place[self.of_labels])]
        return np.bincount(unlike, minlength=len(self.place)) > 0

    def shown(self, code: int) -> str:
        return repr(self._distinct[code].as_py().replace("\x1f", ",")[:60])

    def named(self, which: Array, counts: Array, what: str) -> list[str]:
        """Give a sentence on the marked ids, if there are any."""
        found = np.flatnonzero(which[:-1])
        shown = listed(self.shown(int(code)) for code in found[:5])
        more = f" and {len(found) - 5:,} more" if len(found) > 5 else ""
        return [f"{int(counts[found].sum()):,} row(s) {what}: {self._role.wanted} {shown}{more}"] * bool(
            shown
        )


def _by_ids(
    blocks: list[FileRows], labels: FileRows, name: str, request: Request, findings: Findings
) -> Iterator[FileRows]:
    ids = Ids(labels, blocks, request.role("on"))
    label_counts, prediction_counts, is_torn = ids.label_counts, ids.prediction_counts, ids.torn(labels)
    is_used = prediction_counts > 0
    faults = ids.named(label_counts == 0, prediction_counts, f"of predictions have no label in {name}")
    faults += ids.named(is_torn & is_used, label_counts, f"of {name} repeat an id and disagree")
    uneven = ids.named(~is_used, label_counts, f"of {name} have no prediction")
    uneven += ids.named(prediction_counts > 1, prediction_counts, "of predictions repeat an id")
    cures = []
    if faults and not request.skip_invalid:
        cures.append("To leave out the predictions that have no one label, pass --skip-invalid.")
    if uneven and "join" not in request.as_is:
        cures.append(
            "To measure just the predictions that are there, each time that they come, pass --as-is join."
        )
    if cures and request.task == "ranking":
        cures = ["For a run and its judgements, give --on the column of --group too, as in --on query,item."]
    if cures:
        raise InputError(f"{'. '.join(faults + uneven)}. {' '.join(cures)}")
    agreeing = ids.named(
        (label_counts > 1) & is_used & ~is_torn, label_counts, f"of {name} repeat an id and agree"
    )
    findings.warnings += [f"{text}." for text in faults + uneven + agreeing]
    if faults:
        findings.first.setdefault("reason", faults[0])
    lacking, start = (label_counts == 0) | is_torn, 0
    for rows in blocks:
        own = ids.of_predictions[start : (start := start + rows.size)]
        yield _with_labels(rows, labels, ids.place[own], lacking[own])


def both_files(
    parts: list[FilePart],
    label_parts: list[FilePart],
    request: Request,
    findings: Findings,
    progress: Callable[[float], None],
    in_both: list[Role],
) -> tuple[FileRows, Iterator[FileRows], str]:
    """Give all the labels, the predictions, and a name for the labels' file.

    That file also serves any other column that it has by name, but for the predictions themselves.
    """
    name = label_parts[0].name if len(label_parts) == 1 else "the folder of labels"
    optional = [
        role
        for role in request.roles
        if role.flag in ("weight", "group", "by", "unit", "feature")
        and role not in in_both
        and number_of((role.wanted or "").split(",")[0]) is None
    ]
    optional += [Role("id")] * (not in_both and "order" not in request.as_is)
    asked = request._replace(roles=(request.role("label"), *in_both, *optional), optional=tuple(optional))
    if not (found := list(predictions.read(label_parts, asked, findings))):
        raise InputError(f"{name} has no rows of labels.")
    labels = end_to_end(found)
    ids = tuple(role for role in labels.columns if role.flag == "id")
    rest = tuple(role for role in request.roles if role not in labels.columns or role in in_both)
    blocks = predictions.read(parts, request._replace(roles=rest + ids, optional=ids), findings, progress)
    return labels, blocks, name


def read(
    parts: list[FilePart],
    label_parts: list[FilePart],
    request: Request,
    findings: Findings,
    progress: Callable[[float], None],
) -> Iterator[FileRows]:
    on = [role for role in request.roles if role.flag == "on"]
    labels, blocks, name = both_files(parts, label_parts, request, findings, progress, on)
    if on:
        yield from _by_ids(list(blocks), labels, name, request, findings)
    else:
        yield from _row_by_row(blocks, labels, name)
