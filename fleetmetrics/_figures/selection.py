"""Which figures a call asks for. It is known before they are computed, so that the others cost nothing."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from typing import Any

from .._base.errors import InputError, listed, warn
from .._base.paths import join
from .._inputs.arrays import whole_number

#: The pieces of a glob: a set in brackets, or one character.
_PIECE = re.compile(r"\[(?:!\]|!(?!\])|\]|(?![!\]]))[^\]]*\]|.", re.S)

#: How many pieces of a pattern may have been matched so far.
Places = frozenset[int]


@lru_cache(maxsize=256)
def _pieces(pattern: str) -> list[str]:
    return _PIECE.findall(pattern)


def _past_stars(pieces: list[str], places: Iterable[int]) -> Places:
    reached = set(places)
    for place, piece in enumerate(pieces):
        if piece == "*" and place in reached:
            reached.add(place + 1)
    return frozenset(reached)


@lru_cache(maxsize=4096)
def _after(pattern: str, places: Places, text: str) -> Places:
    pieces = _pieces(pattern)
    places = _past_stars(pieces, places)
    for character in text:
        matching = (p for p in places if p < len(pieces) and fnmatch.fnmatchcase(character, pieces[p]))
        places = _past_stars(pieces, (place + (pieces[place] != "*") for place in matching))
    return places


def _ends(pattern: str, name: str) -> bool:
    """Whether the pattern may match a name in which each "{}" stands for any text."""
    first, *rest = name.split("{}")
    places, last = _after(pattern, frozenset([0]), first), len(_pieces(pattern))
    for text in rest:
        places = _after(pattern, frozenset(range(min(places), last + 1)), text) if places else places
    return last in places


class Selection:
    def __init__(self, only: object = None, min_count: object = 0) -> None:
        given = (
            [] if only is None else list(only) if isinstance(only, (list, tuple, set, frozenset)) else [only]
        )
        if only is not None and not (given and all(isinstance(pattern, str) for pattern in given)):
            raise InputError(f"only is {only!r}. It must be a glob, such as '*/auc', or a list of them.")
        self.patterns: list[str] = sorted({each for each in given if isinstance(each, str)})
        self.min_count = whole_number(min_count, "min_count", 0)
        self.regex = re.compile("|".join(map(fnmatch.translate, self.patterns)))
        #: Equal for selections that want the same.
        self.key: Hashable = (*self.patterns, self.min_count)
        #: The patterns that some figure may match, and those that only a user's `calculate` can settle.
        self._possible: set[str] = set()
        self._unknown: set[str] = set()
        self._offered: set[str] = set()
        self._endings: tuple[tuple[str, Callable[[str], bool]], ...] = ()
        self._always: tuple[str, ...] = ()

    def _but(self, **changes: object) -> Selection:
        changed = object.__new__(Selection)
        changed.__dict__.update(self.__dict__, **changes)
        return changed

    def fresh(self) -> Selection:
        """Give the same, before any metric has said what it offers."""
        return self._but(_possible=set(), _unknown=set(), _offered=set())

    def also(self, endings: tuple[str, ...], has_them: Callable[[str], bool]) -> Selection:
        """Give a selection that wants a figure whenever it is wanted with one of these endings."""
        more = ((ending, has_them) for ending in endings)
        return self._but(_endings=(*self._endings, *more), key=(self.key, endings))

    def and_always(self, *figures: str) -> Selection:
        """Give a selection under which these figures are computed, whether or not they are then shown."""
        return self._but(_always=figures, key=(self.key, figures))

    def wants(self, path: str, figure: str) -> bool:
        """Whether a metric's figure may match. In either name, "{}" stands for any key or index."""
        if not self.patterns:
            return True
        self._offered.add(figure)
        endings = ["", *(ending for ending, has_it in self._endings if has_it(figure))]
        found = [p for p in self.patterns if any(_ends(p, join(path, figure) + ending) for ending in endings)]
        self._possible.update(found)
        return bool(found) or figure in self._always

    def wants_any(self, path: str) -> bool:
        """Whether a metric's figures may match, whose names are not known yet."""
        found = [pattern for pattern in self.patterns if _ends(pattern, join(path, "{}"))]
        self._unknown.update(found)
        return bool(found) or not self.patterns

    def require_possible(self) -> None:
        """Call this once every metric has said what it offers."""
        offered = listed(sorted(self._offered - {"", "{}"}), 30)
        for pattern in self.patterns:
            if pattern not in self._possible and pattern not in self._unknown:
                raise InputError(
                    f"only has the pattern {pattern!r}, which no figure can match. A pattern covers the whole name, "
                    f"as 'click/auc' or '*/auc' does. The metrics give: {offered}."
                )

    def warn_of_unmatched(self, figures: Iterable[tuple[Any, ...]]) -> None:
        """Each figure starts with its name. It is no error, since `calculate` may give that name another time."""
        if unsettled := sorted(self._unknown - self._possible):
            names = [figure[0] for figure in figures]
            for pattern in unsettled:
                if not fnmatch.filter(names, pattern):
                    warn(f"only has the pattern {pattern!r}, which matched no figure.")

    def matches(self, name: str) -> bool:
        return self.regex.match(name) is not None

    def describe(self) -> dict[str, object]:
        """What the ranks must agree on."""
        return {
            name: value for name, value in (("only", self.patterns), ("min_count", self.min_count)) if value
        }


EVERYTHING = Selection()
_remembered = lru_cache(maxsize=64, typed=True)(Selection)


def selection_of(only: object, min_count: object) -> Selection:
    patterns = tuple(only) if type(only) is list else only
    is_plain = (
        patterns is None
        or type(patterns) is str
        or (type(patterns) is tuple and set(map(type, patterns)) == {str})
    )
    return (
        _remembered(patterns, min_count)
        if is_plain and type(min_count) is int
        else Selection(only, min_count)
    )
