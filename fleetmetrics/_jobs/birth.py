"""Which process this is, and since when. Stat files say so, to tell a rerun from a second writer."""

import os
import time

from .._marks import new_mark


class Birth:
    def __init__(self) -> None:
        self.renew()

    def renew(self) -> None:
        self.mark, self.time = f"{new_mark():016x}", time.time()


BIRTH = Birth()
os.register_at_fork(after_in_child=BIRTH.renew)
