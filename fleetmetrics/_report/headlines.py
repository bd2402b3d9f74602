"""What the cards of both reports say of a figure."""

from __future__ import annotations

from .. import Meaning
from .directions import skill
from .document import Card, short
from .tasks.task import Task

LIMITS = (
    "An interval shows how far a figure would move on another sample of the same traffic. It does not cover another "
    "training run, or a change in the traffic."
)


def is_worse_than_trivial(task: Task, figure: str, value: float | None) -> bool:
    return skill(figure, value, task.trivial.get(figure)) < 0


def beside_trivial(card: Card, task: Task, figure: str, value: float, meaning: Meaning) -> Card:
    """Add the figure's definition, and what a trivial model gets."""
    way = f" {str(meaning.better).capitalize()} is better." if meaning.better in ("higher", "lower") else ""
    lines = [f"trivial model: {short(task.trivial[figure])}"] if figure in task.trivial else []
    card = card._replace(lines=[*card.lines, *lines], definition=(meaning.text + way).strip())
    if is_worse_than_trivial(task, figure, value):
        return card._replace(
            flag="Worse than a trivial model.", tone="mixed" if card.tone == "better" else "worse"
        )
    return card
