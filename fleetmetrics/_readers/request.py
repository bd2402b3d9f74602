"""What the flags ask of a file."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import pyarrow as pa

#: "id" is no flag: it is a column that two files share, which shows whether their rows are in one order.
KEY_FLAGS = ("group", "by", "unit", "on", "id", "feature")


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
    #: The doubts that the user has settled with --as-is.
    as_is: tuple[str, ...] = ()
    has_named_classes: bool = False
    #: The user's command, for suggesting a better one.
    command: str = "fleetmetrics eval FILE"
    #: Roles that this file may leave to another.
    optional: tuple[Role, ...] = ()
    #: The columns that the names of the file's folders give, as in country=de/part-0.
    partitions: Mapping[str, str | None] = {}
    #: For each role "feature", what turns its cells into keys. Any of those may be missing.
    features: Mapping[str | None, Callable[[pa.Array], pa.Array]] = {}
    #: The scores are read as logits are, but only their order counts.
    any_scale: bool = False
    #: Whether the command can work from the scores' order alone.
    allows_any_scale: bool = True

    def role(self, flag: str) -> Role:
        return next(role for role in self.roles if role.flag == flag)

    def has(self, flag: str) -> bool:
        return any(role.flag == flag for role in self.roles)

    def flag(self, role: Role) -> str:
        """Give the role's name for the user. A mean's values are read as scores are."""
        if role.flag == "feature":
            return "features"
        return "value" if role.flag == "score" and self.task == "mean" else role.flag

    def nested(self) -> list[str]:
        """Give the names asked for that may be those of a field within a column, as `doc.subject` is."""
        names = (name for role in self.roles for name in (role.wanted, *pieces(role, self)))
        return list(dict.fromkeys(name for name in names if name and "." in name))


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

    def unused(self) -> list[str]:
        used = set(self.of())
        return [name for index, name in enumerate(self.names[: self.width]) if index not in used]


def plain(name: str) -> str:
    """numpy puts a # before its header."""
    return (name.strip().lstrip("#").strip() or name.strip()).casefold()


def number_of(wanted: str | None) -> int | None:
    """Give the index that a column's number stands for."""
    return int(wanted) - 1 if wanted and wanted.isascii() and wanted.isdecimal() else None


def pieces(role: Role, request: Request) -> list[str | None]:
    """Some flags take several columns, with commas between them."""
    takes_several = role.flag in KEY_FLAGS or (role.flag == "score" and request.task == "multiclass")
    return [*role.wanted.split(",")] if role.wanted and takes_several else [role.wanted]
