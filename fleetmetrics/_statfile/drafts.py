"""Names the hidden files that are written first, and clears those that killed writers left."""

from __future__ import annotations

import os
import re
import time
import zlib
from contextlib import suppress
from pathlib import Path

#: A draft of another host is taken for dead once nothing has been written to it for so many seconds.
IDLE_SECONDS = 600
_DRAFT = re.compile(r"\.(?P<name>.+)\.(?:(?P<host>[0-9a-f]{8})-(?P<pid>\d{1,9})-)?[0-9a-f]{12}\.tmp")


def _host() -> str:
    """Tells apart hosts, and containers of one name whose process ids are their own."""
    namespace = ""
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")
    return f"{zlib.crc32(os.fsencode(os.uname().nodename + namespace)):08x}"


def new_draft(path: Path) -> Path:
    return path.with_name(f".{path.name}.{_host()}-{os.getpid()}-{os.urandom(6).hex()}.tmp")


def is_draft(name: str) -> bool:
    return _DRAFT.fullmatch(name) is not None


def _has_ended(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def clear_drafts(path: Path) -> None:
    """Remove the drafts beside `path` whose writers are dead."""
    with suppress(OSError):
        for draft in filter(None, map(_DRAFT.fullmatch, os.listdir(path.parent))):
            file = path.with_name(draft[0])
            with suppress(OSError):
                if draft["host"] is None:  # Early releases' drafts do not name their writer.
                    is_dead = draft["name"] == path.name
                elif draft["host"] == _host():
                    is_dead = _has_ended(int(draft["pid"]))
                else:
                    is_dead = time.time() - file.stat().st_mtime > IDLE_SECONDS
                if is_dead:
                    file.unlink()
