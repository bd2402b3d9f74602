"""Finds figures and slices by what the user types."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase

from .._runs.format import FigureName
from .ordering import headlines_first


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _is_in(word: str, name: str) -> bool:
    return word.lower() in name.lower() or fnmatchcase(name.lower(), word.lower())


def matches(name: str, text: str) -> bool:
    """Whether any word is part of the name, or a glob that matches it."""
    return not _words(text) or any(_is_in(word, name) for word in _words(text))


def figure_names(figures: Iterable[FigureName], text: str) -> list[str]:
    """A whole name gives that figure alone. Another word gives overall figures, or failing those, slices'."""
    by_name = {each.name: each for each in figures}
    overall = [each.name for each in headlines_first(f for f in by_name.values() if f.slice is None)]
    found = []
    for word in [text] if text in by_name else _words(text):
        if word in by_name:
            found.append(word)
        elif names := [name for name in overall if _is_in(word, name)]:
            found += names
        else:
            found += [
                each.name for each in headlines_first(f for f in by_name.values() if _is_in(word, f.name))
            ]
    return list(dict.fromkeys(found)) if _words(text) else overall
