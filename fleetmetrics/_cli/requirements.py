"""`--require`: conditions on figures, which are parsed and never run as code."""

from __future__ import annotations

import difflib
import fnmatch
import math
import operator
import re
from argparse import ArgumentTypeError
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from .._base.errors import listed
from .._base.types import Figures

#: The exit status when a requirement fails.
FAILED = 3
_SIGNS: dict[str, Callable[[float, float], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
#: The last sign counts, since the name of a slice may hold one too.
_FORM = re.compile(r"\s*(.*\S)\s*([<>]=?)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*", re.ASCII)


class Requirement(NamedTuple):
    text: str
    glob: str
    sign: str
    bound: float

    def failure(self, figures: Figures, lacking: Mapping[str, str]) -> str:
        """Say what fails, or nothing. A NaN fails every comparison, and so does a figure that is `lacking`."""
        if self.glob not in figures:
            absent = [self.glob] if self.glob in lacking else fnmatch.filter(lacking, self.glob)
            if absent:
                return f"{self.text}: {listed(dict.fromkeys(lacking[name] for name in absent))}"
        names = [self.glob] if self.glob in figures else fnmatch.filter(figures, self.glob)
        if not names:
            return f"{self.text}: no figure has such a name.{self._advice(figures)}"
        failed = [name for name in names if not _SIGNS[self.sign](figures[name], self.bound)]
        values = (f"{name} is {self._shown(figures[name])}" for name in failed)
        return f"{self.text}: {listed(values)}" if failed else ""

    def _shown(self, value: float) -> str:
        """A value that is rounded to the bound would seem to meet it."""
        return repr(value) if math.isclose(value, self.bound, rel_tol=1e-5) else f"{value:.6g}"

    def _advice(self, figures: Figures) -> str:
        bounds = ("low", "high", "p", "detectable", "stderr")
        if re.split("[/_]", self.glob)[-1] in bounds and not any(name.endswith("low") for name in figures):
            return " Bounds need error bars: fm.ErrorBars in the job, or --error-bars for eval."
        close = difflib.get_close_matches(self.glob, list(figures)[:2000])
        return f" The nearest: {listed(close)}." if close else ""


def parse(text: str) -> Requirement:
    if not (found := _FORM.fullmatch(text)) or found[1].endswith(("=", "<", ">")):
        raise ArgumentTypeError(
            f"{text!r} is not a glob, one of < <= > >=, and a number. Quote it for the shell, as in 'auc >= 0.75'"
        )
    return Requirement(text.strip(), found[1], found[2], float(found[3]))


def failures(
    requirements: Iterable[Requirement], figures: Figures, lacking: Mapping[str, str] | None = None
) -> list[str]:
    """`lacking` has the figures that one side of a comparison lacks, each with the reason."""
    return [failure for each in requirements if (failure := each.failure(figures, lacking or {}))]
