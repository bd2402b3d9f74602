"""What commands say on standard error."""

from __future__ import annotations

import sys
from importlib.util import find_spec

from .. import FleetMetricsError
from .._report.text import printable


def say(kind: str, message: object) -> None:
    lines = "\n".join(map(printable, str(message).split("\n")))
    clear = "\r\x1b[K" if sys.stderr.isatty() else ""  # The progress bar may be on this line.
    print(f"{clear}fleetmetrics: {kind}: {lines}", file=sys.stderr, flush=True)


def require_extra(extra: str, package: str, needed_by: str) -> None:
    if find_spec(package) is None:
        raise FleetMetricsError(
            f"{needed_by} needs the extra fleetmetrics[{extra}]. In the project's folder, run "
            f'`pip install ".[{extra}]"`, or anywhere `pip install {package}`.'
        )
