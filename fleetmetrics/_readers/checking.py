"""Turns a block's cells into the columns that a metric takes, and marks the rows that are invalid."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .. import InputError
from .._base.errors import listed
from .._base.types import Array
from .._inputs.columns import ROUNDING
from . import advice, keys
from .arrays import constant, filled
from .blocks import FileBlock, FileTable
from .classes import Named, class_name, is_same_class
from .findings import Findings
from .numbers import floats, has_decimal_commas, numbers
from .request import KEY_FLAGS, Request, Role
from .vectors import vectors

#: How far from 1 the rounded probabilities of a row may sum.
_SUM_TOLERANCE = 0.05


class FileRows(NamedTuple):
    size: int
    #: A numpy array for each role, or for a role of keys a list of pyarrow arrays.
    columns: dict[Role, Any]
    #: Marks the invalid rows, if there are any.
    bad: Array | None

    def part(self, start: int, end: int) -> FileRows:
        columns = {
            role: [keys[start:end] for keys in column] if role.flag in KEY_FLAGS else column[start:end]
            for role, column in self.columns.items()
        }
        return FileRows(
            min(end, self.size) - start, columns, None if self.bad is None else self.bad[start:end]
        )


class Checked(NamedTuple):
    rows: FileRows
    block: FileBlock
    findings: Findings
    #: The first invalid row, and what is wrong with it.
    fault: advice.Fault | None


def _outside(found: Array, low: float, high: float) -> Array | None:
    """Mark the rows that have a NaN or a number out of range. Two passes show that most blocks have none."""
    if low <= found.min() and found.max() <= high:
        return None
    outside = ~((found >= low) & (found <= high))
    return np.asarray(outside.any(axis=1)) if outside.ndim > 1 else outside


def _not_finite(found: Array) -> Array | None:
    largest = float(np.finfo(found.dtype).max) if found.dtype.kind == "f" else np.inf
    return _outside(found, -largest, largest)


class _Checker:
    def __init__(self, block: FileBlock, table: FileTable, request: Request) -> None:
        self.request, self.columns, self.findings = request, table.columns, Findings()
        partitions = enumerate(request.partitions.values(), table.columns.width)
        used = {index for indices in table.columns.chosen.values() for index in indices}
        self.cells = {**block.cells, **{i: constant(text, block.rows) for i, text in partitions if i in used}}
        numeric = (self.cells[index] for index in table.columns.of("score", "label", "weight"))
        self._decimal_comma = table.decimal_comma or any(map(has_decimal_commas, numeric))
        #: Each role that has bad cells, the column of the first, and its bad rows.
        self.faults: list[tuple[Role, int, Array]] = []

    def read(self, role: Role) -> Array | list[pa.Array]:
        indices = self.columns.chosen[role]
        if role.flag == "feature":
            return [self.request.features[role.wanted](self.cells[indices[0]])]
        if role.flag in KEY_FLAGS:
            return [self._keys(role, index) for index in indices]
        if role.flag == "score" and self.request.task == "multiclass":
            return self._class_scores(role, indices)
        read = {"score": self._score, "weight": self._weight}.get(role.flag, self._label)
        found, bad = read(role, self.cells[indices[0]])
        self._note(role, indices[0], bad)
        return found

    def _note(self, role: Role, index: int, bad: Array | None) -> None:
        if bad is not None and bad.any():
            self.faults.append((role, index, bad))

    def _keys(self, role: Role, index: int) -> pa.Array:
        name = self.columns.names[index]
        try:
            found = keys.keys(self.cells[index])
        except keys.UnusableKeysError as error:
            if role.flag == "id":
                return pa.nulls(len(self.cells[index]), pa.string())
            raise keys.UnusableKeysError(f"the column {name!r} of --{role.flag} {error}") from None
        if role.flag == "id":
            return keys.without_zero_fraction(found)
        if role.flag == "by":
            found = keys.as_dictionary(found)
            self.findings.seen[f"slices/{name}"].update(found.dictionary.to_pylist())
        for spelling, example in keys.spellings(found).items():
            if spelling == "rounded" or role.flag in ("group", "on"):  # A unit's 7.0 is read as 7.
                self.findings.first[f"{spelling}/{name}"] = example
        self._note(role, index, ~filled(found) if found.null_count else None)
        return found

    def _weight(self, role: Role, cells: pa.Array) -> tuple[Array, Array | None]:
        found = floats(numbers(cells, self._decimal_comma, words=True))
        return found, _outside(found, 0, float(np.finfo(found.dtype).max))

    def _score(self, role: Role, cells: pa.Array) -> tuple[Array, Array | None]:
        request = self.request
        found = floats(numbers(cells, self._decimal_comma, words=request.task == "mean"))
        bad = self._bad_scores(found)
        if bad is not None and (lists := vectors(cells)) is not None:
            found = np.where(lists.lengths == 1, lists.matrix(1)[:, 0], found)
            if request.task == "binary" and (lists.lengths == 2).any():
                found = np.where(lists.lengths == 2, self._of_pairs(lists.matrix(2)), found)
                self.findings.seen["pairs"].add(self.columns.name_of(role))
            bad = self._bad_scores(found)
        return found, bad

    def _of_pairs(self, pairs: Array) -> Array:
        """The scores of class 0 and class 1, or of the negative and the positive class."""
        positive, classes = self.request.positive or "1", self.request.classes
        is_first = any(is_same_class(positive, name) for name in (classes[:1] if classes else ("0", "-1")))
        other, own = pairs.T[::-1] if is_first else pairs.T
        if self.request.from_logits:
            with np.errstate(invalid="ignore"):
                return own - other  # Its sigmoid is their softmax.
        with np.errstate(invalid="ignore"):
            is_pair = (
                (np.abs(own + other - 1) <= _SUM_TOLERANCE) & (other >= -ROUNDING) & (other <= 1 + ROUNDING)
            )
        return np.where(is_pair, own, np.nan)

    def _bad_scores(self, found: Array) -> Array | None:
        if self.request.task == "mean" and self.request.has("group"):
            return (found != 0) & (found != 1)
        if self.request.task in ("regression", "ranking", "mean"):
            return _not_finite(found)
        margin = np.inf if self.request.from_logits else ROUNDING
        return _outside(found, -margin, 1 + margin)

    def _class_scores(self, role: Role, indices: list[int]) -> Array:
        classes = self.request.classes
        if len(indices) > 1:
            if classes and len(classes) != len(indices):
                raise InputError(
                    f"--score {role.wanted} names {len(indices)} columns, and there are {len(classes)} classes: "
                    f"{listed(classes)}. Give a column for each."
                )
            each = [floats(numbers(self.cells[index], self._decimal_comma)) for index in indices]
            for index, found in zip(indices, each, strict=True):
                self._note(role, index, self._bad_scores(found))
            self.findings.first["classes"] = [class_name(self.columns.names[index]) for index in indices]
            return self._summing_to_1(role, indices[0], np.column_stack(each))
        cells = self.cells[indices[0]]
        lists = vectors(cells)
        width = len(classes) if classes else 2
        if lists is not None and lists.lengths.max() > 1:
            first = int(lists.lengths[(lists.lengths > 1).argmax()])
            self.findings.first["classes"] = [str(place) for place in range(first)]
            width = width if classes else first
        found = np.full((len(cells), width), np.nan) if lists is None else lists.matrix(width)
        self._note(role, indices[0], self._bad_scores(found))
        return self._summing_to_1(role, indices[0], found)

    def _summing_to_1(self, role: Role, index: int, scores: Array) -> Array:
        if not self.request.from_logits:
            with np.errstate(invalid="ignore"):
                self._note(role, index, np.abs(scores.sum(axis=1) - 1) > _SUM_TOLERANCE)
        return scores

    def _label(self, role: Role, cells: pa.Array) -> tuple[Array, Array | None]:
        """The true class or value, or the predicted class."""
        request = self.request
        if request.task == "multiclass" or request.positive is not None:
            named = Named(cells)
            self.findings.seen[role.flag].update(named.present())
            if request.positive is not None:
                found = named.equal_to(request.positive)
            else:
                found = np.zeros(len(cells)) if request.classes is None else named.ids(request.classes)
            return found, _not_finite(found)
        found = numbers(cells, self._decimal_comma, words=True)
        if request.task == "regression":
            return floats(found), _not_finite(found)
        if request.task == "ranking":
            most = float(np.finfo(np.float32).max)
            return np.maximum(floats(found), 0), _outside(floats(found), -most, most)
        is_whole = found.dtype.kind != "f"
        return found, _outside(found, 0, 1) if is_whole else ~((found == 0) | (found == 1))


def check(block: FileBlock, table: FileTable, request: Request) -> Checked:
    checker = _Checker(block, table, request)
    if not block.rows:
        return Checked(FileRows(0, {}, None), block, checker.findings, None)
    columns = {role: checker.read(role) for role in table.columns.chosen}
    bad = fault = None
    if checker.faults:
        bad = np.logical_or.reduce([rows for _, _, rows in checker.faults])
        for role, weights in columns.items():
            if role.flag == "weight":
                bad &= weights != 0  # Such a row is padding, whatever it holds.
    if bad is not None and bad.any():
        for score in (role for role in columns if role.flag == "score"):  # The rows that only it spoils.
            others = [rows for role, _, rows in checker.faults if role != score]
            alone = bad & ~np.logical_or.reduce(others) if others else bad
            checker.findings.counts[f"spoilt/{score.wanted}"] += int(np.count_nonzero(alone))
        row = int(bad.argmax())
        role, index = next((role, index) for role, index, rows in checker.faults if rows[row])
        if problem := block.malformed.get(row):
            fault = advice.Fault(row, problem)
        else:
            fault = advice.bad_cell(role, index, row, checker.cells, table.columns, request)
    return Checked(FileRows(block.rows, columns, bad if fault else None), block, checker.findings, fault)
