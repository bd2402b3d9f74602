"""Moves the state of a metric or a scope into the arrays of a stat file, and back."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from .._errors import MismatchError, StatFileError
from .._state.part import LOCK, export, refuse_aliases
from .._state.tree import Tree, mark, owners
from .._statfile import format as statfile
from .._statfile import survey
from .._statfile.manifest import Header
from .._types import Arrays, Spec
from .compute import require_local


class Saved(NamedTuple):
    spec: Spec
    arrays: Arrays
    origins: dict[str, list[int]]


def saved(x: Any, call: str) -> Saved:
    require_local(x, call)
    with LOCK:
        for _, owner in owners(x):
            mark(owner)
        origins = {name: sorted(owner._origins) for name, owner in owners(x) if owner._origins}
        copy = x._clone()
    return Saved(copy._describe(), export(copy), origins)


def absorb(state: Tree, header: Header, arrays: Arrays) -> None:
    try:
        state._absorb(arrays, "")
    except (ValueError, TypeError, IndexError, MismatchError) as error:
        raise StatFileError(f"{header.path} cannot be added: {error}") from error


def _without_limits(spec: Spec) -> Spec:
    """A job may resume with a higher limit on keys."""
    text = json.dumps(spec)
    stripped: Spec = json.loads(
        text, object_hook=lambda o: {**o, "options": {}} if o.get("kind") == "Sliced" else o
    )
    return stripped


def load_into(x: Any, call: str, example: Header, own: list[Header]) -> None:
    """Replace the state of `x` with the sum of the files `own`, whose metrics are those of `example`."""
    require_local(x, call)
    refuse_aliases(x)
    specs = {example.path: json.loads(example.spec), f"this {type(x).__name__}": x._describe()}
    survey.require_same_spec({holder: _without_limits(spec) for holder, spec in specs.items()})
    loaded = x._clone(empty=True)
    for header in own:
        absorb(loaded, header, statfile.read_arrays(header))
    with LOCK:
        x._become(loaded)
        for name, owner in owners(x):
            owner._origins = frozenset(mark for header in own for mark in header.origins.get(name, ()))
