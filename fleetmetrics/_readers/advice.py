"""Says what is wrong with a cell. The cure comes from the whole block, which shows what kind of data this is."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .._base.errors import listed
from .._base.types import Array
from .classes import Named, is_missing
from .numbers import THOUSANDS, floats, is_numeric, numbers
from .request import KEY_FLAGS, Columns, Request, Role
from .vectors import vectors

_LOGITS = "for logits, pass --from-logits"


class Fault(NamedTuple):
    row: int
    problem: str
    #: Not if the cell may be right and only misread. The rows that remain would then be no fair sample.
    may_skip: bool = True


def _shown(value: object) -> str:
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    elif isinstance(value, float):
        value = f"{value:.15g}"
    return "empty" if value in (None, "") else repr(value)[:120]


def _finite(cells: pa.Array) -> Array:
    found = floats(numbers(cells, words=True))
    return found[np.isfinite(found)]


def _is_whole(found: Array) -> bool:
    return bool(len(found) and (found == np.trunc(found)).all())


def _other_task(score: pa.Array, label: pa.Array | None, score_name: str, request: Request) -> str | None:
    """Name the flags that suit these scores and labels, if they are not those of a binary task."""
    by_class = f"--task multiclass --predicted {score_name}"
    if (lists := vectors(score)) is not None:
        return "for a score for each class, pass --task multiclass" if lists.lengths.max() > 2 else None
    scores = _finite(score)
    if label is None:
        is_text = not len(scores) and not is_numeric(score) and Named(score).present()
        return f"for predicted classes, pass {by_class}" if is_text else None
    labels, classes = _finite(label), Named(label).present()
    if len(scores) * 2 < len(score):
        return f"for predicted classes, pass {by_class}" if Named(score).present() & classes else None
    if request.positive is not None or len(labels) * 2 < len(label) or np.isin(labels, (0, 1)).mean() > 0.75:
        return None
    as_numbers = "to predict a quantity, pass --task regression"
    if _is_whole(scores) and _is_whole(labels) and np.isin(scores, labels).mean() >= 0.5:
        return f"for class ids, pass {by_class}; {as_numbers}"
    if len(classes) <= 2 and _is_whole(labels) and np.abs(labels).max() <= 10:
        return None
    if _is_whole(labels) and 0 <= labels.min() <= labels.max() <= 10:
        return (
            f"for grades, pass --task ranking --group COL; {as_numbers}; "
            "for one class against the rest, pass --positive VALUE --as-is labels"
        )
    return as_numbers


def _demand(
    role: Role, cells: dict[int, pa.Array], columns: Columns, request: Request
) -> tuple[str, str | None]:
    """Give what the cell must be, and the flags to pass if the whole column may be of another kind."""
    if role.flag in KEY_FLAGS:
        return "filled, with no mark of a missing value", None
    if role.flag == "weight":
        return "a finite number, 0 or more", None
    if request.task == "multiclass":
        return _class_demand(role, cells, columns, request)
    if role.flag != "score" and request.positive is not None:
        return "filled, with no mark of a missing value", None
    if request.task == "ranking" and role.flag == "label":
        return "a grade, which is a finite number", "for words, pass --positive VALUE"
    if request.task == "mean" and request.has("group"):
        return "0, 1, true or false, for --pass-at", None
    if request.task != "binary":
        return "a finite number", None
    score = next(iter(columns.chosen[role] if role.flag == "score" else columns.of("score")), None)
    label = next((cells[index] for index in columns.of("label")), None)
    cure = None if score is None else _other_task(cells[score], label, columns.names[score], request)
    own = cells[columns.chosen[role][0]]
    if role.flag != "score":
        if not cure and set(_finite(own).tolist()) != {0, 1}:
            cure = "for other labels, pass --positive VALUE"
        return "0, 1, true or false", cure
    if request.from_logits:
        return "a number", cure
    scores = _finite(own)
    if not cure and vectors(own) is not None:
        return "a list of two probabilities that sum to 1", _LOGITS
    # A few numbers out of range are slips among probabilities, and no flag mends those.
    if not cure and len(scores) and np.mean((scores < 0) | (scores > 1)) > 0.25:
        other = "pass --any-scale" if request.allows_any_scale else "turn them into probabilities first"
        cure = f"for scores on another scale, {other}"
        if scores.min() < 0:
            cure = f"{_LOGITS}; for margins, logs of probabilities or other scores, {other}"
    return "a probability, from 0 to 1", cure


def _class_demand(
    role: Role, cells: dict[int, pa.Array], columns: Columns, request: Request
) -> tuple[str, str | None]:
    classes = request.classes or ()
    if role.flag != "score":
        return (
            f"one of the classes {listed(map(repr, classes))}",
            "to name them otherwise, pass --classes with each class's label, in the order of the scores",
        )
    kind, cure = ("logits", None) if request.from_logits else ("probabilities that sum to 1", _LOGITS)
    if len(columns.chosen[role]) > 1:
        return f"a number, and the scores must be {kind}", cure
    if vectors(cells[columns.chosen[role][0]]) is not None:
        return f"a list of {len(classes) or 'two or more'} {kind}", cure
    return (
        "a list with a score for each class",
        f"for predicted classes, pass --predicted {columns.name_of(role)}; "
        "for a column for each class, name them all, as in --score a,b,c",
    )


def bad_cell(
    role: Role, index: int, row: int, cells: dict[int, pa.Array], columns: Columns, request: Request
) -> Fault:
    value, (demand, cure) = cells[index][row].as_py(), _demand(role, cells, columns, request)
    demand += f" ({cure})" if cure else ""
    may_skip = not cure or value is None or is_missing(str(value).strip())
    is_text = isinstance(value, str)
    if is_text and re.match(THOUSANDS.format(",."), value) and not (role.flag == "score" and "." in value):
        demand += (
            ". Its mark could stand for decimals or for thousands, so write it with no separator or as 0.5"
        )
        may_skip = False
    elif is_text and re.fullmatch(r"[-+]?\d{1,3}([,.'\s]\d{3})+([,.]\d+)?", value):
        demand += ". Write it with no separator for thousands"
        may_skip = False
    found = f"the {request.flag(role)} cell is {_shown(value)}, in the column {columns.names[index]!r}"
    return Fault(row, f"{found}. It must be {demand}", may_skip)
