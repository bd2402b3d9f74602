"""Which of a rank's rows are real, when a loader pads the ranks' shares to one length."""

import numpy as np

from .._base.types import Array
from .arrays import whole_number


def real_rows(n: int, chunk: int, rank: int, size: int) -> Array:
    n, chunk = whole_number(n, "n", 0), whole_number(chunk, "chunk", 1)
    rounds, rest = divmod(n, chunk * size)
    mask = np.zeros((rounds + bool(rest)) * chunk, bool)
    mask[: rounds * chunk + min(max(rest - rank * chunk, 0), chunk)] = True
    return mask
