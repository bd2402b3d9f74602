"""Files that users saved themselves with np.savez, under Paddle's names."""

from __future__ import annotations

import json
import re
from hashlib import blake2b

import numpy as np

from .._base.errors import StatFileError, listed
from .._base.types import Arrays
from .archive import Archive
from .manifest import Header

HISTOGRAMS = ("stat_pos", "stat_neg")
SUMS = ("abserr", "sqrerr", "prob", "q", "pos", "total", "correct")
#: Two ranks can well hold the same values under these names, so equal files prove no copy.
_PLAIN_COUNTS = {"pos", "total", "correct"}


def _arrays(archive: Archive) -> Arrays:
    arrays = {}
    for name in (name for name in (*HISTOGRAMS, *SUMS) if name in archive.names):
        array = archive.array(name).astype(np.float64)
        if name in HISTOGRAMS and array.ndim == 2 and len(array) == 1:
            array = array[0]
        if not ((array.ndim == 1 and len(array) > 1) if name in HISTOGRAMS else array.size == 1):
            wanted = "(buckets,) or (1, buckets)" if name in HISTOGRAMS else "one number"
            raise StatFileError(f"{archive.path}: {name} has shape {array.shape}. It must be {wanted}.")
        bad = ~np.isfinite(array) | (array < 0)
        if bad.any():
            raise StatFileError(
                f"{archive.path}: {name} holds {array[bad][0]}. It must be finite, and 0 or more."
            )
        arrays[name] = array if name in HISTOGRAMS else array.reshape(())
    return arrays


def read(archive: Archive) -> tuple[Header, Arrays]:
    for name in archive.names:
        archive.check_name(name)
    arrays = _arrays(archive)
    shapes = [arrays[name].shape for name in HISTOGRAMS if name in arrays]
    if shapes and (len(shapes) == 1 or shapes[0] != shapes[1]):
        raise StatFileError(
            f"{archive.path} must hold both stat_pos and stat_neg, with one number of buckets."
        )
    if not shapes and "total" not in arrays and not {"pos", "prob"} <= arrays.keys():
        raise StatFileError(
            f"{archive.path} is no stat file: it holds {listed(archive.names) or 'nothing'}. No figure can be "
            f"had without a dump's manifest, or Paddle's stat_pos and stat_neg, or its total."
        )
    if arrays.get("total") == 2**24 and archive.array("total").dtype.kind == "f":
        counted = sum(arrays[name].sum() for name in HISTOGRAMS if name in arrays)
        if counted != 2**24:
            raise StatFileError(
                f"{archive.path}: total is 2**24, where a float32 counter stops counting, so its sums may be wrong. "
                "Save stat_pos and stat_neg without the sums. If that total is right, save it as an integer."
            )
    options = {
        "num_thresholds": shapes[0][0] - 1 if shapes else None,
        "sums": [n for n in SUMS if n in arrays],
    }

    content = blake2b(b"".join(array.tobytes() for array in arrays.values()), digest_size=8).digest()
    is_distinctive = any(array.any() for name, array in arrays.items() if name not in _PLAIN_COUNTS)
    ids = [int.from_bytes(content, "little")] if is_distinctive else []
    rank = re.search(r"rank[-_.]?(\d{1,6})(?!\d)", archive.path.name)
    spec = json.dumps({"kind": "PaddleCounters", "options": options})
    return Header(str(archive.path), spec, ids, {}, int(rank[1]) if rank else None), arrays
