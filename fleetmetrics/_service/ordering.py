"""Orders recorded figures by how much they tell."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from .._figures.meanings import main_figures, meaning_of
from .._runs.curves import without_bands
from .._runs.format import FigureName, Kind


def _by_metric(kinds: Iterable[Kind]) -> dict[str, list[str]]:
    figures = defaultdict(list)
    for metric, figure in dict.fromkeys(kinds):
        figures[metric].append(figure)
    return {metric: without_bands(names) for metric, names in figures.items()}


def _main(names: list[str]) -> list[str]:
    return main_figures({name: meaning_of(name) for name in names if meaning_of(name).interval})


def main_kinds(kinds: Iterable[Kind]) -> dict[str, list[str]]:
    """The few figures of each metric that a verdict rests on, the most telling first."""
    return {metric: _main(names) for metric, names in _by_metric(kinds).items()}


def headlines_first(figures: Iterable[FigureName]) -> list[FigureName]:
    """Each metric's first figure, then each one's second, and so on. Counts come last, and bands not at all."""
    figures = list(dict.fromkeys(figures))
    order = {}
    for metric, names in _by_metric(figure.kind for figure in figures).items():
        for place, name in enumerate(dict.fromkeys(_main(names) + names)):
            order[metric, name] = not meaning_of(name).interval, place
    return sorted((each for each in figures if each.kind in order), key=lambda each: order[each.kind])
