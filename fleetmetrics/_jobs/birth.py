"""Which process this is, and since when. Stat files say so, so that a reader can tell one job's from another's."""

import os
import time

from .._base.marks import new_mark


class Birth:
    def __init__(self) -> None:
        self.renew()

    def renew(self) -> None:
        self.mark, self.time = f"{new_mark():016x}", time.time()


BIRTH = Birth()
os.register_at_fork(after_in_child=BIRTH.renew)
