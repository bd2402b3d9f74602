"""The columns that an update takes."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple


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

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Name the arguments of a call, and refuse a bad call as Python would."""
        given = dict(zip(self.positional, args, strict=False))
        if len(args) > len(self.positional):
            if not self.is_open:
                raise TypeError(
                    f"update() takes {len(self.positional)} columns by position, and got {len(args)}"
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

    def unbind(self, given: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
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


@lru_cache(maxsize=256)
def signature_of_update(kind: type) -> Signature:
    """An update that takes *args or **kwargs is taken to pass them on, so it has its base's columns too."""
    found = Signature((), frozenset(), frozenset())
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
