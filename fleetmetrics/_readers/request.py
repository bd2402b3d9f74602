"""What the flags ask of a file, and which of its columns answer."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .._errors import InputError, listed

#: A name in the first list wins over any in the second.
OBVIOUS = {
    "score": (
        ("score", "pred"),
        ("prediction", "probability", "prob", "pctr", "y_pred", "y_score", "y_prob"),
    ),
    "label": (("label",), ("target", "click", "truth", "actual", "y", "y_true")),
}
#: Names that are never chosen, but are worth a warning beside the column that was.
_SIMILAR = {
    "score": r"(.*[\W_])?(scores?|preds?|predictions?|predicted|prob[as]?|probabilit(y|ies)|logits?|confidence)"
    r"([\W_\d].*)?|y_?hat",
    "label": r"(.*[\W_])?(labels?|truth)([\W_\d].*)?|class|outcome|clicked|gold|gt|obs|observed",
}
KEY_FLAGS = ("group", "by", "unit", "on")
MOST_COLUMNS = 100_000


class Role(NamedTuple):
    """A use for a column: the flag that names it, and the flag's value if it was given."""

    flag: str
    wanted: str | None = None


class Request(NamedTuple):
    roles: tuple[Role, ...]
    task: str = "binary"
    from_logits: bool = False
    positive: str | None = None
    #: The names of a multiclass task's classes. None while they are being looked for.
    classes: tuple[str, ...] | None = None
    header: bool | None = None
    encoding: str | None = None
    skip_invalid: bool = False
    #: Roles that this file may leave to another.
    optional: tuple[Role, ...] = ()
    #: The columns that the names of the file's folders give, as in country=de/part-0.
    partitions: Mapping[str, str | None] = {}


class Columns(NamedTuple):
    #: The file's own columns, and then its partitions.
    names: list[str]
    width: int
    chosen: dict[Role, list[int]]

    def of(self, *flags: str) -> list[int]:
        """Give the file's own columns that serve any of these flags, or any flag at all."""
        found = (each for role, each in self.chosen.items() if not flags or role.flag in flags)
        return list(dict.fromkeys(index for each in found for index in each if index < self.width))

    def name_of(self, role: Role) -> str:
        return ",".join(self.names[index] for index in self.chosen[role])

    def rivals(self, flag: str) -> list[str]:
        """Give the unused columns whose names suggest that they hold the score, or the label."""
        used, obvious = set(self.of()), {name for names in OBVIOUS[flag] for name in names}
        return [
            name
            for index, name in enumerate(self.names[: self.width])
            if index not in used and (plain(name) in obvious or re.fullmatch(_SIMILAR[flag], plain(name)))
        ]


def plain(name: str) -> str:
    """numpy puts a # before its header."""
    return (name.strip().lstrip("#").strip() or name.strip()).casefold()


def number_of(wanted: str | None) -> int | None:
    """Give the index that a column's number stands for."""
    return int(wanted) - 1 if wanted and wanted.isascii() and wanted.isdecimal() else None


def _named(names: Sequence[str], wanted: str) -> list[int]:
    return [index for index, name in enumerate(names) if name == wanted] or [
        index for index, name in enumerate(names) if plain(name) == plain(wanted)
    ]


def _matches(names: Sequence[str], flag: str, wanted: str | None, request: Request) -> list[int]:
    if (index := number_of(wanted)) is not None:
        return [index] if 0 <= index < len(names) else []
    if wanted is not None:
        return _named(names, wanted) or _named([*names, *request.partitions], wanted)
    others = (role.wanted for role in request.roles if role.flag == "predicted")
    taken = {index for other in others for index in _matches(names, "predicted", other, request)}
    for among in (names, [*names, *request.partitions]):
        for choices in OBVIOUS[flag]:
            if found := [i for i, name in enumerate(among) if plain(name) in choices and i not in taken]:
                return found
    return []


def pieces(role: Role, request: Request) -> list[str | None]:
    """Some flags take several columns, with commas between them."""
    takes_several = role.flag in KEY_FLAGS or (role.flag == "score" and request.task == "multiclass")
    return [*role.wanted.split(",")] if role.wanted and takes_several else [role.wanted]


def candidates(names: Sequence[str], role: Role, request: Request) -> list[tuple[str | None, list[int]]]:
    """Give each column that the role asks for, with all that answer to it. A name may itself hold a comma."""
    if found := _matches(names, role.flag, role.wanted, request):
        return [(role.wanted, found)]
    return [(piece, _matches(names, role.flag, piece, request)) for piece in pieces(role, request)]


def choose(names: Sequence[str], request: Request, file: str) -> Columns:
    if len(names) > MOST_COLUMNS:
        raise too_wide(file, len(names))
    columns = Columns([*names, *request.partitions], len(names), {})
    for role in request.roles:
        answers = candidates(names, role, request)
        if role in request.optional and not all(found for _, found in answers):
            continue
        for wanted, found in answers:
            if len(found) != 1:
                raise InputError(
                    f"{file}: {_no_one_column(columns.names, role.flag, wanted, found, request)}"
                )
        columns.chosen[role] = [found[0] for _, found in answers]
    for flag in ("score", "predicted"):
        if both := set(columns.of(flag)) & set(columns.of("label")):
            raise InputError(f"{file}: the {flag} and the label are both column {min(both) + 1}.")
    return columns


def _no_one_column(
    names: list[str], flag: str, wanted: str | None, found: list[int], request: Request
) -> str:
    cure = f"Give --{flag} a column's name, or its number from 1."
    if found:
        return f"more than one column could be the {flag}: {listed(repr(names[i]) for i in found)}. {cure}"
    if wanted is None and flag == "label":
        cure += " If the labels are in another file, pass --labels FILE."
    elif wanted is None and request.task == "multiclass":
        cure = "Pass --score with a column for each class, as in --score a,b,c, or --predicted COL."
    missing = f"is obviously the {flag}" if wanted is None else repr(wanted)
    return f"no column {missing} among {listed((repr(name[:40]) for name in names), 20)}. {cure}"


def too_wide(file: str, width: int) -> InputError:
    return InputError(
        f"{file} has {width:,} columns, and the limit is {MOST_COLUMNS:,}. "
        "Save the columns that you need, with one row for each prediction."
    )
