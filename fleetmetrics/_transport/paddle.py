"""The link over Paddle's own util, whose time-outs are Paddle's.

That util sums floats in float32, and picks its type by each rank's values. So only small whole numbers are sent.
"""

from __future__ import annotations

import sys
import warnings
from typing import Protocol

import numpy as np

from .._base.types import Array
from .peers import Done, Peers

#: The most numbers in one of Paddle's calls, which makes a list of them.
_PIECE = 2**20


class PaddleUtil(Protocol):
    role_maker: object

    def all_reduce(self, values: Array, mode: str, /) -> Array: ...


def _finished() -> bool:
    return True


class PaddleLink(Peers):
    def __init__(self, util: PaddleUtil, rank: int, size: int) -> None:
        super().__init__(rank, size)
        self._all_reduce = util.all_reduce

    def _add(self, words: Array) -> Array:
        flat = words.astype(np.int64).reshape(-1)
        sums = [
            self._all_reduce(flat[start : start + _PIECE], "sum") for start in range(0, len(flat), _PIECE)
        ]
        return np.concatenate([flat[:0], *sums]).astype(np.uint64).reshape(words.shape)

    def _gathered(self, block: Array) -> Array:
        """Each rank fills its own row of a table of zeros, so the sum holds every rank's bits."""
        table = np.zeros((self.size, -(-block.nbytes // 4)), np.uint32)
        table[self.rank].view(np.uint8)[: block.nbytes] = block.view(np.uint8)
        return self._add(table).astype(np.uint32).view(np.uint8)[:, : block.nbytes].copy().view(block.dtype)

    def _start_reduce(self, values: Array, rule: str) -> Done:
        is_whole = (
            values.dtype.kind == "i"
            or ((abs(values) < 2.0**62 / self.size) & (values == values.round())).all()
        )
        if rule == "sum" and not self._add(np.array([not is_whole]))[0]:
            whole = values.astype(np.int64).view(np.uint64)
            high, low = self._add(np.array([whole >> np.uint64(32), whole.astype(np.uint32)]))
            values[:] = ((high << np.uint64(32)) + low).view(np.int64)
        else:
            for piece in np.array_split(values, 1 + values.size * self.size // _PIECE):
                with np.errstate(all="ignore"):
                    piece[:] = getattr(self._gathered(piece), rule)(axis=0)
        return _finished

    def _start_gather(self, block: Array, blocks: Array) -> Done:
        blocks[:] = self._gathered(block)
        return _finished

    def _start_transpose(self, sent: Array, received: Array) -> Done:
        received[:] = self._gathered(sent)[:, self.rank]
        return _finished

    def _exchange(self, buffers: list[Array], sizes: list[int]) -> list[Array]:
        longest = int(self._gathered(np.array([max(map(len, buffers))])).max())
        table = self._gathered(np.concatenate([np.pad(each, (0, longest - len(each))) for each in buffers]))
        return [row[self.rank * longest :][:size] for row, size in zip(table, sizes, strict=True)]


def link_over(util: PaddleUtil) -> PaddleLink | None:
    """Give None if the util reaches no other rank. With its Gloo off, it only hands its input back."""
    if util.role_maker is None:
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        size = int(util.all_reduce(np.ones(1, np.int64), "sum")[0])
    return (
        PaddleLink(util, sys.modules["paddle.distributed.fleet"].worker_index(), size) if size > 1 else None
    )
