"""Finds the columns that answer to the flags, or says why no one reading is possible."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from .. import InputError
from .._base.errors import listed
from . import guessing
from .classes import is_same_class
from .guessing import Sample
from .numbers import NUMBER
from .request import Columns, Request, Role, number_of, pieces, plain

MOST_COLUMNS = 100_000


def _named(names: Sequence[str], wanted: str) -> list[int]:
    return [index for index, name in enumerate(names) if name == wanted] or [
        index for index, name in enumerate(names) if plain(name) == plain(wanted)
    ]


def _matches(names: Sequence[str], flag: str, wanted: str | None, request: Request) -> list[int]:
    if (index := number_of(wanted)) is not None:
        return [index] if 0 <= index < len(names) else []
    if wanted is not None:
        return _named(names, wanted) or _named([*names, *request.partitions], wanted)
    taken = _asked_for(names, request, "score", "predicted", "label", "weight")

    def is_candidate(name: str) -> bool:
        is_positives = flag == "score" and request.task == "binary" and name == request.positive
        return guessing.flag_of(name) == flag or is_positives

    for among in (names, [*names, *request.partitions]):
        if found := [i for i, name in enumerate(among) if i not in taken and is_candidate(name)]:
            keys = _asked_for(names, request, "group", "by", "unit", "on")
            return [index for index in found if index not in keys] or found
    return []


def _asked_for(names: Sequence[str], request: Request, *flags: str) -> set[int]:
    roles = (role for role in request.roles if role.flag in flags and role.wanted is not None)
    return {index for role in roles for _, found in candidates(names, role, request) for index in found}


def candidates(names: Sequence[str], role: Role, request: Request) -> list[tuple[str | None, list[int]]]:
    """Give each column that the role asks for, with all that answer to it. A name may itself hold a comma."""
    if found := _matches(names, role.flag, role.wanted, request):
        return [(role.wanted, found)]
    return [(piece, _matches(names, role.flag, piece, request)) for piece in pieces(role, request)]


def choose(names: Sequence[str], request: Request, file: str, sample: Sample = lambda _: []) -> Columns:
    """A column that no flag names is guessed only if no other could be meant."""
    if len(names) > MOST_COLUMNS:
        raise too_wide(file, len(names))
    columns = Columns([*names, *request.partitions], len(names), {})

    def plausible(flag: str, among: Sequence[int]) -> list[int]:
        cells = ((i, sample(i) if i < len(names) else []) for i in among)
        task = request.task, request.from_logits
        return [i for i, first in cells if guessing.could_hold(flag, columns.names[i], first, *task)]

    unsettled: dict[str, list[int]] = {}
    for role in (role for role in request.roles if role.flag != "id"):
        answers = candidates(names, role, request)
        if role.wanted is None:
            found = answers[0][1]
            found = (plausible(role.flag, found) or found) if len(found) > 1 else found
            if role.flag == "score" and request.task == "binary":
                own = guessing.of_positive([columns.names[index] for index in found], request.positive or "1")
                found = found if own is None else [found[own]]
            if len(found) == 1:
                columns.chosen[role] = found
            else:
                unsettled[role.flag] = found
        elif role not in request.optional or all(found for _, found in answers):
            for wanted, found in answers:
                if len(found) != 1:
                    raise InputError(
                        f"{file}: {'more than one column is' if found else 'no column'} {wanted!r} among "
                        f"{_listed(columns.names)}. Give --{request.flag(role)} a column's name, or its number from 1."
                    )
            columns.chosen[role] = [found[0] for _, found in answers]
    if unsettled:
        raise InputError(f"{file}: {_no_one_reading(columns, unsettled, request, sample)}")
    for flag in ("score", "predicted"):
        if both := set(columns.of(flag)) & set(columns.of("label")):
            raise InputError(f"{file}: the {flag} and the label are both column {min(both) + 1}.")
    _choose_ids(columns, request)
    return columns


def _choose_ids(columns: Columns, request: Request) -> None:
    """The role "id" with no name asks for each column that may identify a row: the first, and any that is named so."""
    asked = [role.wanted for role in request.roles if role.flag == "id"]
    numeric = columns.of("score", "predicted", "label", "weight")
    for index, name in enumerate(map(plain, columns.names[: columns.width] if asked else ())):
        is_named = name and not name.startswith(("column ", "unnamed")) and not guessing.flag_of(name)
        is_asked = name in asked or (None in asked and (not index or guessing.is_id(columns.names[index])))
        if is_named and is_asked and index not in numeric:
            columns.chosen[Role("id", name)] = [index]


def _listed(names: Sequence[str]) -> str:
    return listed((repr(name[:40]) for name in names), 20)


def _fitting(columns: Columns, flag: str, request: Request, sample: Sample) -> list[int]:
    """Give the unused columns whose first cells would suit a binary task's score, or its label."""
    found, used = [], columns.of()
    for index in range(min(columns.width, 100)) if request.task == "binary" else ():
        cells = [] if index in used else sample(index)
        is_label = guessing.could_hold("label", "", cells, "binary", False)
        is_score = guessing.could_hold("score", "", cells, "binary", request.from_logits) and not is_label
        known = ("0", "1") if request.positive is None else (request.positive,)
        is_binary = (
            is_label and len(set(cells)) <= 2 and any(is_same_class(a, b) for a in cells for b in known)
        )
        if (
            cells
            and not guessing.is_id(columns.names[index])
            and (is_binary if flag == "label" else is_score)
        ):
            found.append(index)
    return found


def _no_one_reading(
    columns: Columns, unsettled: dict[str, list[int]], request: Request, sample: Sample
) -> str:
    said, flags = [], []
    if any(re.fullmatch(NUMBER, name.strip()) for name in columns.names):
        # That may be the first row, which a column chosen by its "name" would lose.
        said.append(
            f"the first row, {_listed(columns.names)}, may be no header, so its columns go by number."
        )
        columns = columns._replace(names=[str(index + 1) for index in range(len(columns.names))])
    for flag, found in unsettled.items():
        names = [columns.names[index] for index in found or _fitting(columns, flag, request, sample)]
        if found:
            said.append(f"more than one column could be the {flag}: {_listed(names)}.")
        else:
            said.append(f"no column is named as a {flag} usually is, among {_listed(columns.names)}.")
            said += [f"By their cells, it could be {_listed(names)}."] * bool(names)
        is_binary = flag == "score" and request.task == "binary" and request.positive is None
        if (
            is_binary
            and len(found) > 2
            and guessing.are_shares([sample(i) for i in found if i < columns.width])
        ):
            said.append("They sum to 1, so they may be those of classes.")
            flags, names = ["--task", "multiclass"], [",".join(names)]
        elif flag == "score" and request.task == "multiclass":
            said.append("Pass --score with a column for each class, as in --score a,b,c, or --predicted COL.")
            names = [",".join(each for each in names if not guessing.is_call(each))] * (len(names) > 2)
        else:
            said.append(f"Give --{flag} a column's name, or its number from 1.")
        if flag == "label" and not found:
            said.append("If the labels are in another file, pass --labels FILE.")
        best = guessing.likeliest(flag, names, request.positive) if names else "COL"
        if names.count(best) > 1:
            best = str(columns.names.index(best) + 1)
        flags += [f"--{flag}", best or "COL"]
    if flags[:3] == ["--score", "COL", "--label"] and flags[3] != "COL":
        said.append("To average a column, such as one of right and wrong answers, pass --value.")
        flags = ["--value", flags[3]]
    text = " ".join([said[0], *(each[0].upper() + each[1:] for each in said[1:])])
    return f"{text} If that is what you mean, try:\n  {request.command} {shlex.join(flags)}"


def too_wide(file: str, width: int) -> InputError:
    return InputError(
        f"{file} has {width:,} columns, and the limit is {MOST_COLUMNS:,}. "
        "Save the columns that you need, with one row for each prediction."
    )
