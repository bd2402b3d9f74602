"""What a task is given, and what it adds to a page."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

from ..._base.types import Figures
from ..._core.part import Part
from ..document import Card, Cell, Section, short

P = TypeVar("P", bound=Part)


class Subject(NamedTuple):
    """One metric of a report. Each mapping has one model, under "", or "baseline" and then "candidate"."""

    name: str
    figures: Mapping[str, Figures]
    #: What holds the rows of all ranks: the metric, and those within it.
    parts: Mapping[str, Sequence[Part]]
    #: For a ranker, the figures of its items in random order.
    in_random_order: Figures

    @property
    def latest(self) -> Figures:
        return list(self.figures.values())[-1]

    def find(self, *kinds: type[P]) -> dict[str, P]:
        """Give each model's first part of such a kind, or nothing unless all have one."""
        found = {
            model: part for model, own in self.parts.items() for part in own[::-1] if isinstance(part, kinds)
        }
        return found if len(found) == len(self.parts) else {}

    def titled(self, title: str) -> str:
        return f"{title} of {self.name}" if self.name else title


class Task(NamedTuple):
    #: Words for a model that has learnt nothing, and its figures.
    trivial_model: str = "chance"
    trivial: Mapping[str, float] = {}
    #: The figures to lead with, if they are not the usual main ones.
    main: Sequence[str] = ()
    cards: Sequence[Card] = ()
    sections: Sequence[Section] = ()
    #: A sentence for the verdict, such as the worst class. Its link leads to the first section.
    finding: str = ""
    #: Whether that is bad enough to take the green from a verdict.
    is_alarming: bool = False


def now_and_before(values: Sequence[float]) -> Cell:
    """Show one model's value, or the candidate's above the baseline's."""
    return Cell(short(values[-1]), f"was {short(values[0])}" if values[1:] else "")


def amount(weight: float) -> str:
    """The weight of some rows is their number, unless they were given weights."""
    return short(round(weight) if abs(weight - round(weight)) < 1e-6 else float(weight))
