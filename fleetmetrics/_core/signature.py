"""The columns that an update takes."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from .._base.errors import InputError, listed


class Signature(NamedTuple):
    #: Those that may be given by position, in order.
    positional: tuple[str, ...]
    names: frozenset[str]
    required: frozenset[str]
    #: Whether a user's update takes *args or **kwargs. Those go by the names "*0", "*1" and "**name".
    is_open: bool = False

    def adding(self, names: Iterable[str], required: bool) -> Signature:
        added = frozenset(names)
        return self._replace(
            names=self.names | added, required=self.required | added if required else self.required
        )

    def bind(self, args: tuple[object, ...], kwargs: dict[str, object]) -> dict[str, object]:
        """Name the arguments of a call, and refuse a bad call as Python would."""
        given = dict(zip(self.positional, args), **kwargs)  # noqa: B905
        if len(given) == len(args) + len(kwargs) and self.required <= given.keys() <= self.names:
            return given
        given = dict(zip(self.positional, args, strict=False))
        if len(args) > len(self.positional):
            if not self.is_open:
                raise TypeError(
                    f"update() takes {listed(self.positional) or 'no column'} by position, and got {len(args)} "
                    f"arguments. By name it takes {listed(sorted(self.names))}"
                )
            given.update({f"*{index}": value for index, value in enumerate(args[len(self.positional) :])})
        for name, value in kwargs.items():
            if name in given or not (name in self.names or self.is_open):
                raise TypeError(
                    f"update() got {'multiple values for' if name in given else 'an unexpected'} argument {name!r}"
                )
            given[name if name in self.names else f"**{name}"] = value
        if not self.required <= given.keys():
            raise TypeError(
                f"update() is missing the required argument {min(self.required - given.keys())!r}"
            )
        return given

    def observed(self, columns: dict[str, object]) -> dict[str, object]:
        """Give the columns of an `observe` that are not None, once their names are seen to be right."""
        given = {name: value for name, value in columns.items() if value is not None}
        if not given.keys() <= self.names:
            raise InputError(
                f"No metric takes the column {listed(sorted(given.keys() - self.names))}. "
                f"They take: {listed(sorted(self.names)) or 'nothing'}."
            )
        if not self.required <= given.keys():
            lacking = listed(sorted(self.required - given.keys()))
            raise InputError(f"The metric needs {lacking}, and the columns given are {listed(given)}.")
        return given

    def unbind(self, given: dict[str, object]) -> tuple[list[object], dict[str, object]]:
        """Give the arguments of a call with those of the columns that it takes."""
        rest, args = dict(given), []
        for name in self.positional:
            if name not in rest:
                break
            args.append(rest.pop(name))
        args += [value for name, value in rest.items() if name[0] == "*" != name[1]]
        return args, {
            n.removeprefix("**"): v for n, v in rest.items() if n in self.names or n.startswith("**")
        }


NO_COLUMNS = Signature((), frozenset(), frozenset())


@lru_cache(maxsize=256)
def signature_of_update(kind: type) -> Signature:
    """An update that takes *args or **kwargs is taken to pass them on, so it has its base's columns too."""
    found = NO_COLUMNS
    for index, update in enumerate(vars(base)["update"] for base in kind.__mro__ if "update" in vars(base)):
        parameters = list(inspect.signature(update).parameters.values())[1:]
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        found = found.adding((p.name for p in named), required=False)
        found = found.adding((p.name for p in named if p.default is p.empty and not index), required=True)
        if not found.positional:
            found = found._replace(positional=tuple(p.name for p in named if p.kind is not p.KEYWORD_ONLY))
        if len(named) == len(parameters):
            break
        found = found._replace(is_open=True)
    return found
