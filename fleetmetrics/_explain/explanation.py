"""The answer of `explain`, and its words."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

Finding = dict[str, Any]


class Overall(NamedTuple):
    figure: str
    #: "higher", "lower", the best value, or None.
    better: str | float | None
    value: float
    rows: int
    #: These are None with one side. The margin is half the width of the change's 95% interval.
    baseline: float | None = None
    margin: float | None = None

    def judged(self, old: float, new: float) -> str:
        """Give "better" or "worse", or nothing if the figure has no direction."""
        if self.better is None or old == new:
            return ""
        if isinstance(self.better, str):
            return "better" if (new > old) == (self.better == "higher") else "worse"
        return "better" if abs(new - self.better) < abs(old - self.better) else "worse"


class Explanation(list[Finding]):
    """The findings, the greatest effect first. `print` gives them in words."""

    def __init__(self, findings: list[Finding], overall: Overall, tested: int, notes: list[str]) -> None:
        super().__init__(findings)
        self.overall, self.tested, self.notes = overall, tested, notes

    @property
    def unexplained(self) -> float:
        """The figure, or its change, less the effects."""
        return self.overall.value - (self.overall.baseline or 0) - math.fsum(each["effect"] for each in self)

    def headline(self) -> str:
        figure, _, value, rows, baseline, margin = self.overall
        if baseline is None or margin is None:
            return f"{figure} is {_number(value)} over {rows:,} rows."
        if math.isclose(value, baseline, rel_tol=1e-12):
            return f"{figure} is {_number(value)} on both sides."
        moved = (
            f"{figure} {'rose' if value > baseline else 'fell'} from {_number(baseline)} to {_number(value)}"
        )
        verdict = self.overall.judged(baseline, value) if abs(value - baseline) > margin else "within chance"
        return f"{moved}, by {_number(abs(value - baseline), 3)} ± {_number(margin, 2)}{verdict and ': '}{verdict}."

    def part(self, effect: float) -> str:
        """Give an effect as a share of the change, unless that is too small to be shared out."""
        if self.overall.baseline is None or self.overall.margin is None:
            return ""
        change = self.overall.value - self.overall.baseline
        return (
            f"{round(100 * effect / change)}%"
            if abs(change) > self.overall.margin + 1e-12 * abs(effect)
            else ""
        )

    def sentence(self, finding: Finding) -> str:
        name, figure = segment_text(finding["segment"]), self.overall.figure.rpartition("/")[2]
        value, share = _number(finding["value"]), percent(finding["share"])
        if finding["kind"] == "level":
            return (
                f"{name} has {figure} {value}, against {_number(finding['rest'])} elsewhere ({share} of rows)"
            )
        if finding["kind"] == "change":
            moved = self.overall.judged(finding["baseline"], finding["value"])
            # Shifts of traffic may have carried its figure the other way.
            moved = moved if (finding["value"] - finding["baseline"]) * finding["effect"] > 0 else ""
            went = f"{figure} went from {_number(finding['baseline'])} to {value}"
            return f"{name} {f'got {moved}' if moved else 'moved unlike the rest'}: {went} ({share} of rows)"
        has_grown = finding["share"] > finding["baseline_share"]
        there = value if has_grown else _number(finding["baseline"])
        return (
            f"{name} {'grew' if has_grown else 'shrank'} from {percent(finding['baseline_share'])} to {share} of "
            f"rows, and has {figure} {there}, against {_number(finding['rest'])} elsewhere"
        )

    def ending(self) -> str:
        if not self:
            way = " as worse" * (self.overall.baseline is None and self.overall.better is not None)
            return f"Of {self.tested:,} segments, none stands out{way}." if self.tested else ""
        if self.overall.baseline is None:
            return f"If these were like the rest, {self.overall.figure} would be {_number(self.unexplained)}."
        return ""

    def __str__(self) -> str:
        rows = [(each["effect"], self.sentence(each)) for each in self]
        if self and self.overall.baseline is not None:
            rows.append((self.unexplained, "is left unexplained"))
        numbers = [(signed(effect), self.part(effect)) for effect, _ in rows]
        widths = [max(map(len, column)) for column in zip(*numbers, strict=True)]
        lines = [
            "  ".join(
                ["", *(each.rjust(width) for each, width in zip(own, widths, strict=True) if width), text]
            )
            for own, (_, text) in zip(numbers, rows, strict=True)
        ]
        ending = " ".join(filter(None, [self.ending(), *self.notes]))
        return "\n\n".join(filter(None, [self.headline(), "\n".join(lines), ending]))


def segment_text(segment: dict[str, int | str | None]) -> str:
    return " and ".join(
        f"{shown(column)} {'is missing' if key is None else f'= {shown(str(key))}'}"
        for column, key in segment.items()
    )


def shown(text: str) -> str:
    """A terminal would act on control characters."""
    return text if text.isprintable() and text and text == text.strip() else repr(text)


def signed(value: float) -> str:
    return f"{'-' if value < 0 else '+'}{_number(abs(value), 3)}"


def _number(value: float, digits: int = 4) -> str:
    if not math.isfinite(value):
        return "undefined"
    if 1e-5 <= abs(value) < 1e15:
        return f"{value:,.{max(digits - 1 - math.floor(math.log10(abs(value))), 0)}f}"
    return f"{value:.{digits}g}"


def percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 or not share else f"{100 * share:.2g}%"
