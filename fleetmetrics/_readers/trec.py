"""The two files of trec_eval: a run, and its judgements. Neither has a header, and any white space separates."""

from __future__ import annotations

import re

from .numbers import NUMBER

RUN = ["query", "iteration", "item", "rank", "score", "run"]
JUDGEMENTS = ["query", "iteration", "item", "grade"]
_ROWS = [
    (RUN, re.compile(rf"\S+\s+Q?0\s+\S+\s+\d+\s+{NUMBER}\s+\S+")),
    (JUDGEMENTS, re.compile(r"\S+\s+Q?[\d.]+\s+\S+\s+-?\d+")),
]


def columns_of(head: list[str]) -> list[str] | None:
    """Give the names of the columns, if these are the first lines of a run or of judgements."""
    lines = [line.strip() for line in head if line.strip()]
    for names, row in _ROWS:
        fits = [bool(row.fullmatch(line)) for line in lines]
        if fits and fits[0] and 2 * sum(fits) >= len(fits):
            return names
    return None
