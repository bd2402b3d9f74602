"""What was noticed while reading. It adds up over blocks, files and ranks, and travels as JSON."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any, TypedDict


class FindingsParcel(TypedDict):
    counts: dict[str, int]
    seen: dict[str, list[str]]
    first: dict[str, object]
    warnings: list[str]


class Findings:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        #: The distinct values of each topic.
        self.seen: defaultdict[str, set[str]] = defaultdict(set)
        #: The first thing of each topic.
        self.first: dict[str, Any] = {}
        self.warnings: list[str] = []

    def add(self, other: Findings) -> None:
        self.counts.update(other.counts)
        for topic, values in other.seen.items():
            self.seen[topic] |= values
        for topic, value in other.first.items():
            self.first.setdefault(topic, value)
        self.warnings += other.warnings

    def to_json(self) -> FindingsParcel:
        seen = {topic: list(values) for topic, values in self.seen.items()}
        return {"counts": self.counts, "seen": seen, "first": self.first, "warnings": self.warnings}

    @classmethod
    def from_json(cls, *parcels: FindingsParcel) -> Findings:
        total = cls()
        for parcel in parcels:
            one = cls()
            one.counts.update(parcel["counts"])
            one.seen.update({topic: set(values) for topic, values in parcel["seen"].items()})
            one.first, one.warnings = parcel["first"], parcel["warnings"]
            total.add(one)
        return total
