"""The package's own format: a JSON manifest, and the state's arrays."""

from __future__ import annotations

import json
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import get_type_hints

import numpy as np

from .._base.errors import StatFileError
from .._base.types import Arrays, Spec
from .._base.version import VERSION
from .._kernels.grids import DENSE_UP_TO, bucket_count
from . import paddle
from .archive import EXPANSION_BYTES, Archive, opened, save
from .manifest import Header, Writer, writer_of
from .paths import retried

FORMAT, FORMAT_VERSION = "fleetmetrics", 2
_MANIFEST, _STATE = "manifest", "state/"
_WRITER_TYPES = get_type_hints(Writer)


def spec_text(spec: Spec) -> str:
    return sys.intern(json.dumps(spec))  # A thousand headers then share one string.


def _cells_of_metric(kind: str, options: Spec) -> int:
    """The cells that a built-in metric's options size. A table that starts out sparse takes none."""
    classes, labels = (abs(options.get(name) or 0) for name in ("num_classes", "num_labels"))
    if kind in ("Classification", "MultiLabel", "MulticlassAUC"):
        table = classes**2 if kind == "Classification" else 4 * labels
        return table if table <= DENSE_UP_TO else 0
    if kind == "Ranking":
        return 7 + 4 * len(options["k"])
    return 3 * (classes + abs(options.get("bins") or 0)) + 13 * abs(options.get("outputs") or 0)


def declared_bytes(spec: Spec) -> int:
    """What building the empty state would allocate, found without building it."""
    options = spec.get("options", {}) if spec["kind"] != "Custom" else {}
    elements = math.prod(map(abs, spec["shape"])) if spec["kind"] == "Counter" else 0
    if "num_thresholds" in options:
        elements += 2 * bucket_count(abs(options["num_thresholds"] or 0))
    if spec["kind"] == "Moments":
        elements += math.prod(map(abs, spec["shape"])) * (1 + abs(spec["variables"] or 1)) ** 2
    elements += _cells_of_metric(spec["kind"], options)
    inner = [*spec.get("parts", {}).values(), *([spec["metric"]] if "metric" in spec else [])]
    return int(8 * elements + sum(map(declared_bytes, inner)))


def write(
    header: Header, arrays: Arrays, overwrite: bool, on_draft: Callable[[Path], object] | None = None
) -> None:
    spec = json.loads(header.spec)
    if declared_bytes(spec) > sum(array.nbytes for array in arrays.values()) + EXPANSION_BYTES:
        raise StatFileError(
            f"{header.path} could never be read: its windows declare too much state. Split it."
        )
    manifest = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "written_by": VERSION,
        "rank": header.rank,
        "world_size": header.world_size,
        "step": header.step,
        "time": time.time() if header.time is None else header.time,
        "missing_ranks": header.missing_ranks,
        "ids": [f"{mark:016x}" for mark in header.ids],
        "origins": {path: [f"{mark:016x}" for mark in marks] for path, marks in header.origins.items()},
        "arrays": len(arrays),
        "spec": spec,
    }
    if (writer := writer_of(header)) is not None:
        manifest["writer"] = writer._asdict()
    if header.first_replica is not None:
        manifest["replicas"] = {"first": header.first_replica, "rows": list(header.rows_held)}
    members = {_STATE + name: array for name, array in arrays.items()}
    save(
        Path(header.path),
        {_MANIFEST: np.array(json.dumps(manifest).encode()), **members},
        overwrite,
        on_draft,
    )


def _is_count(value: object, least: int = 0) -> bool:
    return type(value) is int and value >= least


def _writer_text(writer: dict[str, object] | None) -> str | None:
    if writer is None:
        return None
    writer = Writer._field_defaults | writer
    return json.dumps([kind(writer[key]) for key, kind in _WRITER_TYPES.items()])


def _header(archive: Archive) -> Header:
    manifest = json.loads(archive.array(_MANIFEST).item())
    if manifest["format"] != FORMAT or not _is_count(manifest["version"], 1):
        raise ValueError("its manifest is not one of fleetmetrics")
    if manifest["version"] > FORMAT_VERSION:
        raise StatFileError(
            f"{archive.path} has format version {manifest['version']}, which is newer than this release "
            f"({VERSION}) can read: it knows up to {FORMAT_VERSION}. Upgrade fleetmetrics."
        )
    rank, size, step, missing = (manifest[key] for key in ("rank", "world_size", "step", "missing_ranks"))
    is_placed = (rank is None and size is None) or (_is_count(rank) and _is_count(size, rank + 1))
    if not (is_placed and _is_count(missing) and (step is None or type(step) is int)):
        raise ValueError(f"its manifest gives rank {rank!r} of {size!r} at step {step!r}")
    written = manifest.get("time")
    if written is not None and not (type(written) in (int, float) and math.isfinite(written)):
        raise ValueError(f"its manifest gives the time {written!r}")
    if manifest["arrays"] != len(archive.names) - 1:
        raise ValueError(f"it holds {len(archive.names) - 1} arrays of {manifest['arrays']}")
    archive.require_within_limit(declared_bytes(manifest["spec"]))
    ids = [int(mark, 16) for mark in manifest["ids"]]
    origins = {
        sys.intern(path): [int(mark, 16) for mark in marks] for path, marks in manifest["origins"].items()
    }
    spec, writer = spec_text(manifest["spec"]), _writer_text(manifest.get("writer"))
    header = Header(str(archive.path), spec, ids, origins, rank, size, step, missing, written, writer)
    if (replicas := manifest.get("replicas")) is None:
        return header
    return header._replace(first_replica=int(replicas["first"]), rows_held=list(map(int, replicas["rows"])))


def _is_ours(archive: Archive) -> bool:
    return any(name == _MANIFEST or name.startswith(_STATE) for name in archive.names)


def read_header(path: Path) -> Header:
    return retried(lambda: _read_header(path))


def read_arrays(header: Header) -> Arrays:
    return retried(lambda: _read_arrays(header))


def _read_header(path: Path) -> Header:
    with opened(path) as archive:
        return _header(archive) if _is_ours(archive) else paddle.read(archive)[0]


def _read_arrays(header: Header) -> Arrays:
    with opened(Path(header.path)) as archive:
        if _is_ours(archive):
            now = _header(archive)
            arrays = {
                name.removeprefix(_STATE): archive.array(name) for name in archive.names if name != _MANIFEST
            }
        else:
            now, arrays = paddle.read(archive)
        if now.ids != header.ids:
            raise StatFileError(
                f"{header.path} changed while it was being read. Try again once the job has dumped."
            )
        return arrays
