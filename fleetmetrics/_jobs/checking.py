"""Reads one rank's input to a collective call."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from .._base.errors import InputError
from .._transport.link import Link

T = TypeVar("T")

ALREADY_GLOBAL = (
    "comes from fleet.merged, so it holds every rank's rows already and would count them again. "
    "Use its compute_local(), or pass the original."
)


def checked(link: Link, name: str, read: Callable[..., T], *arguments: object) -> T:
    """Read this rank's input. If that fails, the ranks that wait for this one must hear of it."""
    try:
        return read(*arguments)
    except Exception as error:
        link.refuse(name, error)
        if isinstance(error, InputError):
            raise
        raise InputError(f"{name} could not read its input: {error!r}") from error
