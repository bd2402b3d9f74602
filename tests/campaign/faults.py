"""What the ranks of every seed share: a log of their own, and the ways to fail."""

import json
import os
import signal
import sys
import time

from .countdown import Countdown


class Injected(Exception):
    pass


class Log:
    def __init__(self, name):
        self._file = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        # A shell ignores it in what it runs in the background.
        signal.signal(signal.SIGINT, signal.default_int_handler)

    def note(self, event, **details):
        os.write(
            self._file, json.dumps({"event": event, "time": time.monotonic(), **details}).encode() + b"\n"
        )

    def strike(self, fault, is_inside=False):
        self.note("fault", is_inside=is_inside)
        match fault:
            case "raise":
                raise Injected
            case "sys.exit(0)" | "sys.exit(3)":
                sys.exit(int(fault[-2]))
            case "os._exit(1)":
                os._exit(1)
            case _:
                signal.raise_signal(getattr(signal, fault, signal.SIGUSR1))

    def strike_within(self, work, fault, depth, modules):
        """A depth of 0 is just before `work`, and one that it never reaches is just after it."""
        countdown = Countdown(depth, tuple(modules), lambda: self.strike(fault, is_inside=True))
        if not depth:
            self.strike(fault)
        dropped = []  # Python drops what is raised inside a __del__, so such a fault is made again.
        usual_hook, sys.unraisablehook = sys.unraisablehook, dropped.append
        try:
            with countdown:
                work()
        finally:
            sys.unraisablehook = usual_hook
        if countdown.left or any(
            each.exc_type in (Injected, SystemExit, KeyboardInterrupt) for each in dropped
        ):
            self.strike(fault)
