"""`fleetmetrics serve`."""

from __future__ import annotations

import logging
import os
import secrets
import socket
from argparse import ArgumentParser, Namespace
from pathlib import Path

from .. import FleetMetricsError
from .messages import require_extra

EXAMPLES = """It makes a token, and prints an address that holds it. For one that lasts, set FLEETMETRICS_TOKEN.

examples:
  fleetmetrics serve runs/new
  fleetmetrics serve runs/old runs/new --port 9000
  fleetmetrics serve runs"""
_SHORTEST_TOKEN = 16


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "runs",
        nargs="+",
        type=Path,
        metavar="RUN",
        help="a run's folder, a folder with runs at any depth, or one of dumps",
    )
    add("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    add("--port", type=int, default=8765, help="0 takes a free one (default: 8765)")
    add("--no-token", action="store_true", help="let every user of this host read the runs (loopback only)")
    add(
        "--stalled-after",
        type=float,
        metavar="SECONDS",
        help="default: 3 times a run's longest pause, 30 at least",
    )
    add(
        "--max-series",
        type=int,
        default=5000,
        metavar="N",
        help="the most figures in /metrics (default: 5000)",
    )


def _check_usage(args: Namespace) -> None:
    if not 0 <= args.port <= 65535:
        args.parser.error(f"--port {args.port} is not from 0 to 65535")
    if args.stalled_after is not None and not args.stalled_after > 0:
        args.parser.error("--stalled-after must be above 0")
    if args.max_series < 0:
        args.parser.error("--max-series must not be negative")


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise FleetMetricsError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --host or --port."
        ) from error


def _check_exposure(args: Namespace, given: str) -> None:
    """For an address that other machines can reach."""
    if args.no_token:
        raise FleetMetricsError(
            f"Other machines could reach --host {args.host}, and --no-token works only on loopback. Leave one of "
            "the two out."
        )
    if 0 < len(given) < _SHORTEST_TOKEN:
        raise FleetMetricsError(
            f"Other machines could reach --host {args.host}, so FLEETMETRICS_TOKEN needs {_SHORTEST_TOKEN} "
            "characters or more. Make it longer, or unset it to have one made."
        )


def _address(host: str, port: int) -> str:
    """One that a browser can open, which "every address" is not."""
    host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def run(args: Namespace) -> int:
    _check_usage(args)
    for package in ("flask", "waitress", "prometheus_client"):
        require_extra("serve", package, "serve")
    import waitress

    from .._service.access import is_loopback
    from .._service.app import Settings, create_app

    given = os.environ.get("FLEETMETRICS_TOKEN", "").strip()
    if not is_loopback(args.host):
        _check_exposure(args, given)
    token = None if args.no_token else given or secrets.token_hex(16)
    app = create_app(args.runs, Settings(token, args.stalled_after, args.max_series))
    listener = _listen(args.host, args.port)
    address = _address(args.host, listener.getsockname()[1])
    if token is None:
        address += " to every user of this host"
    elif given:  # A lasting token stays out of logs.
        address += " to those who give FLEETMETRICS_TOKEN"
    else:
        address += f"?token={token}"
    print(f"Serving on {address} (Ctrl-C stops it)", flush=True)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # It warns whenever a request has to wait.
    waitress.serve(app, sockets=[listener], threads=8, ident="fleetmetrics", max_request_body_size=1024)
    return 0
