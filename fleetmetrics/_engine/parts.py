"""The definition of named metrics, scopes and counters side by side."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from .._errors import InputError, listed, warn
from .._figures.selection import Selection
from .._figures.table import Block
from .._inputs.batch import Batch
from .._inputs.columns import Reading
from .._inputs.shapes import Shape
from .._state.delta import Delta, Several
from .._state.store import Store
from .._types import Spec
from .counter import Counter
from .definition import Definition
from .holder import Holder, definition_of
from .signature import Signature


class Parts(Definition):
    def __init__(self, parts: Mapping[str, Holder]) -> None:
        self.parts = {name: definition_of(part) for name, part in list(parts.items())}
        #: Those that take batches, which counters do not.
        self.metrics = {
            name: each for name, each in self.parts.items() if not isinstance(parts[name], Counter)
        }
        self.runs_own_update = any(each.runs_own_update for each in self.metrics.values())

    def spec(self) -> Spec:
        return {"kind": "Scope", "parts": self.specs()}

    def specs(self) -> Spec:
        return {name: self.parts[name].spec() for name in sorted(self.parts)}

    def signature(self) -> Signature:
        return self._signature

    @cached_property
    def _signatures(self) -> dict[str, Signature]:
        return {name: each.signature() for name, each in self.metrics.items()}

    @cached_property
    def _signature(self) -> Signature:
        names = frozenset[str]().union(*(each.names for each in self._signatures.values()))
        return Signature(("pred", "label", "weight"), names, frozenset())

    def _batches(self, batch: Batch) -> dict[str, Batch]:
        """A column that is given as a dict of entries' names has a value for each, as for each task of a model."""
        if dict not in map(type, batch.given.values()):
            return dict.fromkeys(self.metrics, batch)
        apart = {
            column: value
            for column, value in batch.given.items()
            if type(value) is dict and column != "by" and not value.keys().isdisjoint(self.metrics)
        }
        for column, value in apart.items():
            if unknown := [
                name
                for name in value
                if name not in self.metrics or column not in self._signatures[name].names
            ]:
                raise InputError(
                    f"{column} has a value for {listed(map(repr, unknown))}, which is no entry that takes it."
                )
        return {
            name: batch.replacing({c: value.get(name) for c, value in apart.items()}) if apart else batch
            for name in self.metrics
        }

    def row_shape(self, batch: Batch) -> Shape:
        return min((self.metrics[name].row_shape(own) for name, own in self._batches(batch).items()), key=len)

    def readings(self, batch: Batch) -> Iterator[Reading]:
        return (
            each for name, own in self._batches(batch).items() for each in self.metrics[name].readings(own)
        )

    def read(self, batch: Batch) -> Delta:
        deltas = {}
        for name, own in self._batches(batch).items():
            definition, signature = self.metrics[name], self._signatures[name]
            if not (
                ("weight" in signature.names and signature.required <= own.given.keys())
                or isinstance(definition, Parts)
            ):
                _require_columns(name, signature, own)
            try:
                deltas[name] = definition.read(own)
            except InputError as error:
                if type(error) is InputError:
                    error.args = (f"{name}: {error}",)
                raise
        return Several(deltas)

    def _inside(self, name: str, wanted: Selection) -> Selection:
        return wanted.inside(name, is_last=name not in self.metrics)

    def for_figures(self, store: Any, wanted: Selection) -> Store:
        children = store.children
        return store.like(
            {n: each.for_figures(children[n], self._inside(n, wanted)) for n, each in self.parts.items()}
        )

    def figures(self, store: Any, wanted: Selection) -> list[Block]:
        return [
            block.under(name)
            for name, each in self.parts.items()
            for block in each.figures(store.children[name], self._inside(name, wanted))
        ]


def _require_columns(name: str, signature: Signature, batch: Batch) -> None:
    if not signature.required <= batch.given.keys():
        lacking = listed(sorted(signature.required - batch.given.keys()))
        raise InputError(
            f"The metric {name!r} needs {lacking}, and the columns given are {listed(batch.given) or 'none'}."
        )
    if "weight" not in signature.names and batch.given.get("weight") is not None:
        warn(f"The update of {name!r} takes no weight, so it counts every row fully, padding too.")
