"""Runs one piece of work on every rank of the command line, so that all succeed or all fail."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from .._base.errors import FleetMetricsError
from .._transport import wire
from .._transport.agreement import plain_call
from .._transport.link import Link

T = TypeVar("T")


def together(link: Link, work: Callable[[], T]) -> list[T]:
    """Give every rank's result, which must be plain JSON. If any rank fails, all raise its error."""
    if link.size == 1:
        return [work()]
    try:
        outcome: dict[str, object] = {"result": work()}
    except FleetMetricsError as error:
        outcome = {"error": str(error)}
    with link:
        link.meet(plain_call("fleetmetrics"))
        outcomes = [wire.to_json(parcel) for parcel in link.all_gather(wire.from_json(outcome))]
    for outcome in outcomes:
        if "error" in outcome:
            raise FleetMetricsError(outcome["error"])
    return [outcome["result"] for outcome in outcomes]
