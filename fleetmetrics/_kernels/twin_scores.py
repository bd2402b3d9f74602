"""The numpy twin of scores.c, which reduces each row of class scores to a few numbers."""

import math

import numpy as np

from .._base.types import Array

#: What can be found of a row, in the order of the bits of `wanted`. `_inputs/class_scores.py` defines them.
NUMBERS = ("rank", "best", "top", "own", "exps", "squared_exps", "least", "total", "squares", "mass")
#: Rows are taken about this many scores at a time, so that no copy of them all is made.
_BLOCK = 2**18


def _widened(scores: Array) -> Array:
    if scores.dtype == np.uint16:
        scores = (scores.astype(np.uint32) << 16).view(np.float32)
    return scores.astype(np.float64)


def _of_block(scores: Array, label: Array, names: list[str]) -> list[Array]:
    own, top = np.take_along_axis(scores, label[:, None], 1), scores.max(axis=1, keepdims=True)
    ways = {
        "rank": lambda: (
            (scores > own) | (scores == own) & (np.arange(scores.shape[1]) < label[:, None])
        ).sum(1),
        "best": lambda: scores.argmax(1),
        "top": lambda: top[:, 0],
        "own": lambda: own[:, 0],
        "exps": lambda: np.exp(scores - top).sum(1),
        "squared_exps": lambda: np.exp(2 * (scores - top)).sum(1),
        "least": lambda: scores.min(1),
        "total": lambda: scores.sum(1),
        "squares": lambda: (scores * scores).sum(1),
        "mass": lambda: np.where((scores.min(1) >= 0) & (scores.sum(1) <= 2), scores.sum(1), 0),
    }
    return [np.where(np.isnan(top[:, 0]), np.nan, ways[name]()) for name in names]  # type: ignore[no-untyped-call]


def reduce_scores(scores: Array, labels: Array, wanted: int, out: Array) -> None:
    """Fill a row of `out` for each row of scores, whose last axis is the classes. uint16 is the bits of bfloat16.

    A row with a NaN gives NaNs. One whose label is not a class is not read, and gives zeros.
    """
    names, shape = [name for bit, name in enumerate(NUMBERS) if wanted >> bit & 1], scores.shape[:-1]
    rows = np.flatnonzero((labels >= 0) & (labels < scores.shape[-1]))
    out[:], step = 0, math.ceil(_BLOCK / scores.shape[-1])
    with np.errstate(all="ignore"):
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            out[some] = np.transpose(
                _of_block(_widened(scores[np.unravel_index(some, shape)]), labels[some], names)
            )
