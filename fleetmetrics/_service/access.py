"""Decides who is answered."""

from __future__ import annotations

import hmac
import ipaddress
import re

from flask import Request, Response

TOKEN_VARIABLE = "FLEETMETRICS_TOKEN"


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _names_loopback(header: str) -> bool:
    """The port is free, since an SSH tunnel may change it."""
    match = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+))(?::\d+)?", header)
    return match is not None and is_loopback(match[1] or match[2])


def refusal(request: Request, on_loopback: bool, token: str | None) -> Response | None:
    # Any web page can point a name of its own at 127.0.0.1, and then read what answers to that name.
    if on_loopback and not _names_loopback(request.headers.get("Host", "")):
        return Response("This server answers only to localhost.\n", 403, mimetype="text/plain")
    if token is not None:
        given = request.authorization
        secret = (given.token or given.get("password") or "") if given else ""
        if not hmac.compare_digest(secret.encode(errors="replace"), token.encode(errors="replace")):
            text = f"Give the server's {TOKEN_VARIABLE} as a bearer token, or as the password of any user.\n"
            challenge = {"WWW-Authenticate": 'Basic realm="fleetmetrics", charset="UTF-8"'}
            return Response(text, 401, challenge, mimetype="text/plain")
    return None
