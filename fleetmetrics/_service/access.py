"""Decides who is answered."""

from __future__ import annotations

import hmac
import ipaddress
import re

from flask import Request, Response


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _names_loopback(header: str) -> bool:
    """The port is free, since an SSH tunnel may change it."""
    match = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+))(?::\d+)?", header)
    return match is not None and is_loopback(match[1] or match[2])


def _secret_of(request: Request) -> str:
    """No cookie holds it, since a browser sends a host's cookies to every port, and so to other users' servers."""
    if "token" in request.args:
        return request.args["token"]
    given = request.authorization
    return (given.token or given.get("password") or "") if given else ""


def refusal(request: Request, token: str | None) -> Response | None:
    if token is None:
        # Any web page can point a name of its own at 127.0.0.1, and then read what answers to that name.
        if _names_loopback(request.headers.get("Host", "")):
            return None
        text = "With --no-token this server answers only to localhost. Behind a proxy, leave that flag out.\n"
        return Response(text, 403, mimetype="text/plain")
    if hmac.compare_digest(_secret_of(request).encode(errors="replace"), token.encode(errors="replace")):
        return None
    text = (
        "This server needs its token. Open the address that `fleetmetrics serve` printed, or send the token as "
        "a bearer token, or as the password of any user.\n"
    )
    # A browser asks for a password on "Basic", which would not help where the address holds an old token.
    is_bearer = "token" in request.args or (request.authorization and request.authorization.type == "bearer")
    scheme = "Bearer" if is_bearer else 'Basic charset="UTF-8",'
    return Response(text, 401, {"WWW-Authenticate": f'{scheme} realm="fleetmetrics"'}, mimetype="text/plain")
