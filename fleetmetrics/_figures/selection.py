"""Which figures a call asks for. It is known before they are computed, so that the others cost nothing."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from .._errors import InputError, listed, warn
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


class Selection:
    """The patterns, as they stand at one point in the tree of names."""

    def __init__(self, only: Any = None, min_count: Any = 0) -> None:
        given = (
            [] if only is None else list(only) if isinstance(only, (list, tuple, set, frozenset)) else [only]
        )
        if only is not None and not (given and all(isinstance(pattern, str) for pattern in given)):
            raise InputError(f"only is {only!r}. It must be a glob, such as '*/auc', or a list of them.")
        self.patterns: list[str] = sorted(set(given))
        self.min_count = whole_number(min_count, "min_count", 0)
        self._places: dict[str, Places] = dict.fromkeys(self.patterns, frozenset([0]))
        self._regex = re.compile("|".join(map(fnmatch.translate, self.patterns)))
        #: The patterns that some figure may match, and those that only a user's `calculate` can settle.
        self._possible: set[str] = set()
        self._unknown: set[str] = set()
        self._offered: set[str] = set()
        self._endings: tuple[tuple[str, Callable[[str], bool]], ...] = ()
        self._always: str | None = None

    def _but(self, **changes: Any) -> Selection:
        changed = object.__new__(Selection)
        changed.__dict__.update(self.__dict__, **changes)
        return changed

    def _at(self, places: dict[str, Places]) -> Selection:
        return self._but(_places=places)

    def _then(self, text: str) -> Selection:
        return self._at({pattern: _after(pattern, places, text) for pattern, places in self._places.items()})

    def _then_anything(self) -> Selection:
        onward = {p: range(min(places), len(_pieces(p)) + 1) for p, places in self._places.items() if places}
        return self._at({pattern: frozenset(places) for pattern, places in onward.items()})

    def _ended(self) -> list[str]:
        return [pattern for pattern, places in self._places.items() if len(_pieces(pattern)) in places]

    def inside(self, name: str, is_last: bool = False) -> Selection:
        """Go into an entry of a scope. `is_last` is for a counter, whose name may be all there is."""
        return self._then(name if is_last else f"{name}/") if self.patterns else self

    def inside_any_slice(self) -> Selection:
        return self._then_anything()._then("/") if self.patterns else self

    def also(self, endings: tuple[str, ...], has_them: Callable[[str], bool]) -> Selection:
        """Give a selection that wants a figure whenever it is wanted with one of these endings."""
        return self._but(_endings=(*self._endings, *((ending, has_them) for ending in endings)))

    def and_always(self, figure: str) -> Selection:
        """Give a selection under which this figure is computed, whether or not it is then shown."""
        return self._but(_always=figure)

    def of_any_size(self) -> Selection:
        return self._but(min_count=0)

    def wants(self, figure: str) -> bool:
        """Whether a figure of this name may match. "{}" in it stands for any index."""
        if not self.patterns:
            return True
        self._offered.add(figure)
        first, *rest = figure.split("{}")
        here = self._then(first)
        for text in rest:
            here = here._then_anything()._then(text)
        endings = ["", *(ending for ending, has_it in self._endings if has_it(figure))]
        found = [pattern for ending in endings for pattern in here._then(ending)._ended()]
        self._possible.update(found)
        return bool(found) or figure == self._always

    def wants_any(self) -> bool:
        """Whether figures whose names are not known yet may match."""
        found = self._then_anything()._ended()
        self._unknown.update(found)
        return bool(found) or not self.patterns

    def require_possible(self) -> None:
        """Call this once every metric has said what it offers."""
        for pattern in self.patterns:
            if pattern not in self._possible and pattern not in self._unknown:
                raise InputError(
                    f"only has the pattern {pattern!r}, which no figure can match. A pattern covers the whole name, "
                    f"as 'click/auc' or '*/auc' does. The metrics give: {listed(sorted(self._offered - {''}), 30)}."
                )

    def warn_of_unmatched(self, names: Iterable[str]) -> None:
        unsettled = sorted(self._unknown - self._possible)
        known = list(names) if unsettled else []
        for pattern in unsettled:
            if not fnmatch.filter(known, pattern):
                warn(f"only has the pattern {pattern!r}, which matched no figure.")

    def matches(self, name: str) -> bool:
        return self._regex.match(name) is not None

    def describe(self) -> dict[str, Any]:
        """What the ranks must agree on."""
        return {
            name: value for name, value in (("only", self.patterns), ("min_count", self.min_count)) if value
        }


EVERYTHING = Selection()


def selection_of(only: Any, min_count: Any) -> Selection:
    return (
        EVERYTHING
        if only is None and type(min_count) is int and not min_count
        else Selection(only, min_count)
    )
