"""Starts the real server, and a real browser, on loopback. The tests use this too."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

#: With no proxy, whatever the environment says.
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextmanager
def running(command: Sequence[object], **options: Any) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(list(map(str, command)), text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()


@contextmanager
def server(*arguments: object, env: dict[str, str] | None = None) -> Iterator[tuple[int, str]]:
    """Gives its process id and the address that it prints."""
    command = [sys.executable, "-m", "fleetmetrics", "serve", *arguments, "--port", "0"]
    with running(
        command, stdout=subprocess.PIPE, env={**os.environ, "FLEETMETRICS_TOKEN": "", **(env or {})}
    ) as process:
        assert process.stdout
        yield process.pid, re.findall(r"http://\S+", process.stdout.readline())[0]


def at(address: str, route: str) -> str:
    """A route, which may have a query, with the token that the server's address holds."""
    server, wanted = urlsplit(address), urlsplit(route)
    query = "&".join(filter(None, [server.query, wanted.query]))
    return server._replace(path=f"/{wanted.path}", query=query).geturl()


def fetch(address: str) -> str:
    with OPENER.open(address, timeout=60) as response:
        return response.read().decode()


def fetch_json(address: str) -> Any:
    return json.loads(fetch(address))


def until(check: Callable[[], Any], seconds: float = 60) -> Any:
    """Gives the first true result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.02)
    return result


def _program(name: str) -> str:
    path = shutil.which(name)
    assert path, f"This needs {name}. On Debian, install chromium and chromium-driver."
    return path


def last_steps_drawn(driver: Any) -> list[int]:
    """The last step of each chart that the page has drawn."""
    return driver.execute_script(
        "return [...document.querySelectorAll('#charts .plot')].filter((plot) => plot.querySelector('.line'))"
        ".map((plot) => plot.drawn.lines.at(-1).step.at(-1))"
    )


@contextmanager
def browser(width: int = 1440, height: int = 900) -> Iterator[Any]:
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = _program("chromium")
    flags = """headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update
        disable-sync disable-dev-shm-usage no-proxy-server hide-scrollbars"""
    for flag in [*flags.split(), *["no-sandbox"] * (os.geteuid() == 0), f"window-size={width},{height}"]:
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")  # No internet.
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(_program("chromedriver"))) as driver:
        yield driver
