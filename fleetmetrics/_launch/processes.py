"""Other processes on this host, as /proc shows them. One that it hides has no parent and no variables."""

from __future__ import annotations

import os
from collections.abc import Iterator


def _read(pid: int, name: str) -> str:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def program(pid: int) -> str:
    return _read(pid, "comm").strip()


def parent(pid: int) -> int:
    fields = _read(pid, "stat").rpartition(")")[2].split()
    return int(fields[1]) if fields else 0


def lineage() -> Iterator[int]:
    """This process, its parent, and so on."""
    pid = os.getpid()
    while pid:
        yield pid
        pid = parent(pid)


def children(pid: int) -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdecimal() and parent(int(name)) == pid]


def variables(pid: int) -> dict[str, str]:
    """The environment that the process was started with."""
    return dict(entry.partition("=")[::2] for entry in _read(pid, "environ").split("\0"))
