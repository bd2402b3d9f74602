"""`fleetmetrics serve`."""

from __future__ import annotations

import logging
import os
import socket
from argparse import ArgumentParser, Namespace
from pathlib import Path

from .._errors import FleetMetricsError
from .messages import require_extra

EXAMPLES = """Any address but loopback needs a token in the variable FLEETMETRICS_TOKEN.

examples:
  fleetmetrics serve runs/new
  fleetmetrics serve runs/old runs/new --port 9000
  fleetmetrics serve runs"""
_SHORTEST_TOKEN = 16


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", type=Path, metavar="RUN", help="a run's folder, a folder of runs, or one of dumps")
    add("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    add("--port", type=int, default=8765, help="0 takes a free one (default: 8765)")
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


def run(args: Namespace) -> int:
    _check_usage(args)
    for package in ("flask", "waitress", "prometheus_client", "plotly"):
        require_extra("serve", package, "serve")
    import waitress

    from .._service.access import TOKEN_VARIABLE, is_loopback
    from .._service.app import Settings, create_app

    token, on_loopback = os.environ.get(TOKEN_VARIABLE, "").strip() or None, is_loopback(args.host)
    if not on_loopback and len(token or "") < _SHORTEST_TOKEN:
        raise FleetMetricsError(
            f"Other machines could reach --host {args.host}, so it needs a token of {_SHORTEST_TOKEN} characters or "
            f"more. Set one with `export {TOKEN_VARIABLE}=$(openssl rand -hex 16)`, or leave --host out and use an "
            f"SSH tunnel: `ssh -L {args.port}:localhost:{args.port} HOST`."
        )
    app = create_app(args.runs, Settings(on_loopback, token, args.stalled_after, args.max_series))
    listener = _listen(args.host, args.port)
    host = f"[{args.host}]" if ":" in args.host else args.host
    print(f"Serving on http://{host}:{listener.getsockname()[1]}/ (Ctrl-C stops it)", flush=True)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # It warns whenever a request has to wait.
    waitress.serve(app, sockets=[listener], threads=8, ident="fleetmetrics", max_request_body_size=1024)
    return 0
