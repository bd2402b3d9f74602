"""The small all-reduce that starts every call. It is the barrier, and it shows whether the ranks agree.

Every rank adds the same ten numbers, whatever it is doing, so a header can never meet anything but a header.
"""

from __future__ import annotations

import struct
from collections import defaultdict
from functools import lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple

from .._base.errors import FleetMetricsError, MismatchError, RankError, name_ranks
from .._base.specs import differences
from .._base.types import Spec

#: Two halves of the call's digest; ranks that refuse; ranks that leave, and the sum of those; ranks that call from
#: another thread than the main one; four numbers.
HEADER = struct.Struct("10d")


class Call(NamedTuple):
    """What a rank is about to do."""

    name: str
    spec: Spec
    #: Two 32-bit halves, whose sums over up to 2**21 ranks are exact in float64.
    digest: tuple[int, int]


def describe(name: str, spec: Spec) -> Call:
    # Python's own hash differs between processes.
    digest = blake2b(ascii((name, spec)).encode(), digest_size=8).digest()
    return Call(name, spec, struct.unpack("<2I", digest))


@lru_cache(maxsize=256)
def plain_call(name: str, shape: tuple[int, ...] | None = None) -> Call:
    return describe(name, {} if shape is None else {"shape": str(shape)})


def _holders(values: list[str]) -> dict[str, list[int]]:
    ranks = defaultdict(list)
    for rank, value in enumerate(values):
        ranks[value].append(rank)
    return ranks


def verdict(reports: list[dict[str, Any]]) -> FleetMetricsError:
    """Say what went wrong, from each rank's report of its call or of its error."""
    errors = _holders([f"{r['name']}: {r['error']}" if "error" in r else "" for r in reports])
    errors.pop("", None)
    if errors:
        causes = [f"{name_ranks(ranks)} could not call {error}" for error, ranks in errors.items()]
        others = [rank for ranks in list(errors.values())[3:] for rank in ranks]
        return RankError("\n".join(causes[:3]) + (f"\nSo did {name_ranks(others)}." if others else ""))
    names = _holders([report["name"] for report in reports])
    if len(names) > 1:
        calls = "; ".join(f"{name_ranks(ranks)} called {name}" for name, ranks in names.items())
        return MismatchError(
            f"The ranks are in different calls: {calls}. All must make the same calls in order."
        )
    holders = _holders([ascii(report["spec"]) for report in reports]).values()
    found = differences({name_ranks(ranks): reports[ranks[0]]["spec"] for ranks in holders})
    return MismatchError(f"The ranks differ in {reports[0]['name']}. All must pass the same layout.{found}")
