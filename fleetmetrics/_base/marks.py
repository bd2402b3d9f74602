"""Random marks, by which two files or states are seen to share rows."""

import os


def new_mark() -> int:
    return int.from_bytes(os.urandom(8), "little")  # Not `random`: jobs seed it alike on every rank.
