"""Acts at a chosen point inside a call, of those at which Python could run a signal handler."""

import sys
from collections import deque


class Countdown:
    """The points are the starts of functions, and the returns from C, in modules whose names start so."""

    def __init__(self, points, modules, act):
        self.left, self.modules, self.act = points, modules, act
        self.recent = deque(maxlen=24)

    def __enter__(self):
        sys.setprofile(self.count if self.left else None)

    def __exit__(self, *error):
        sys.setprofile(None)

    def count(self, frame, event, argument):
        if event not in ("call", "c_return") or not frame.f_globals.get("__name__", "").startswith(
            self.modules
        ):
            return
        # A wait polls as often as it likes. Only its first round counts, so that a seed keeps its point.
        if (point := (frame.f_code, frame.f_lasti)) not in self.recent:
            self.recent.append(point)
            self.left -= 1
            if not self.left:
                sys.setprofile(None)
                self.act()
