"""Moves the state of a metric or a scope into the arrays of a stat file, and back."""

from __future__ import annotations

import copy
import json
from typing import Any, NamedTuple

from .._engine.holder import definition_of, state_of
from .._errors import MismatchError, StatFileError
from .._state import provenance
from .._state.change import LOCK, NOW
from .._state.snapshots import replace
from .._state.store import Provenance, Store, export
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
        for _, owner in provenance.owners(state_of(x)):
            provenance.mark(owner)
        twin = copy.copy(x)
    origins = {}
    for path, owner in provenance.owners(state_of(twin)):
        whole_jobs = {digest for digest, is_whole in owner.provenance.loaded if is_whole}
        if marks := owner.provenance.marks | whole_jobs:
            origins[path] = sorted(marks)
    return Saved(definition_of(twin).spec(), export(state_of(twin)), origins)


def absorb(stores: list[Store], header: Header) -> None:
    """Add a file to private stores."""
    arrays = statfile.read_arrays(header)
    try:
        held = stores[0].imported(arrays, "")
        for store in stores:
            store.add(held, None, NOW)
    except (ValueError, TypeError, IndexError, MismatchError) as error:
        raise StatFileError(f"{header.path} cannot be added: {error}") from error


def take_marks(store: Store, headers: list[Header]) -> None:
    """Give a private store the marks of the files that it holds."""
    for path, owner in provenance.owners(store):
        marks = frozenset(mark for header in headers for mark in header.origins.get(path, ()))
        owner.provenance = Provenance(marks, loaded=owner.provenance.loaded)


def load_into(x: Any, call: str, example: Header, own: list[Header]) -> None:
    """Replace the state of `x` with the sum of the files `own`, whose metrics are those of `example`."""
    require_local(x, call)
    provenance.refuse_aliases(state_of(x))
    survey.require_same_spec(
        {example.path: json.loads(example.spec), f"this {type(x).__name__}": definition_of(x).spec()}
    )
    loaded = state_of(x).empty()
    for header in own:
        absorb([loaded], header)
    take_marks(loaded, own)
    replace(state_of(x), loaded)
