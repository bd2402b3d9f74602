"""Finds the files, and checks that together they hold every row exactly once."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from .._errors import InputError, StatFileError, StatFileMismatchError, listed, name_spans, warn
from .._specs import obstacles_to_merging
from .._types import Spec
from .manifest import Header, Writer, writer_of


def find(paths: Any) -> list[Path]:
    given = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, (str, bytes)) else [paths]
    if not given or not all(isinstance(path, (str, os.PathLike)) for path in given):
        raise InputError(f"paths is {paths!r}. It must be a path, or a list of at least one.")
    files: dict[tuple[int, int], Path] = {}
    try:
        for file in (file for path in given for file in _files_at(Path(path))):
            status = file.stat()
            if (key := (status.st_dev, status.st_ino)) in files:
                again = "is given twice" if files[key] == file else f"and {files[key]} are one file"
                raise StatFileError(f"{file} {again}, so its rows would count twice. Give it once.")
            files[key] = file
    except OSError as error:
        raise StatFileError(f"{error.filename} cannot be read: {error.strerror}.") from error
    return list(files.values())


def _files_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
    if files := [entry for entry in entries if entry.suffix.lower() == ".npz"]:
        return files
    inner = [entry for entry in entries if entry.is_dir() and next(entry.glob("*.npz"), None)]
    hint = f" These directories in it do, so name the ones to add up: {listed(inner, 4)}." if inner else ""
    raise StatFileError(f"{path} holds no .npz stat files.{hint}")


def require_same_spec(specs: dict[str, Spec]) -> None:
    if found := obstacles_to_merging(specs):
        raise StatFileMismatchError(f"{' and '.join(specs)} hold different metrics, grids or options.{found}")


def check(headers: list[Header], allow_partial: bool) -> int:
    """Give the number of ranks that are missing."""
    first = headers[0]
    for header in headers:
        if header.spec != first.spec:
            require_same_spec({first.path: json.loads(first.spec), header.path: json.loads(header.spec)})
    _refuse_copies(headers)
    dumps = defaultdict(list)
    for header in headers:
        if header.rank is not None:
            dumps[os.path.dirname(header.path) or "."].append(header)
    gaps = {directory: _missing_spans(directory, members) for directory, members in dumps.items()}
    for directory, members in dumps.items():
        _refuse_blend(directory, members)
    _refuse_shared_rows(headers)
    if _holds_window(json.loads(first.spec)):
        _warn_of_successive_windows(headers)

    lacking = [f"{directory} lacks {name_spans(spans)}" for directory, spans in gaps.items() if spans]
    lacking += [
        f"{h.path} was merged with {h.missing_ranks} ranks missing" for h in headers if h.missing_ranks
    ]
    if lacking and not allow_partial:
        raise StatFileError(
            f"{listed(lacking, 4)}, so the figures would not be global. Find the missing files, or accept "
            "that with --allow-partial (allow_partial=True in fm.aggregate)."
        )
    missing = sum(last - first + 1 for spans in gaps.values() for first, last in spans)
    return missing + sum(header.missing_ranks for header in headers)


def _missing_spans(directory: str, members: list[Header]) -> list[tuple[int, int]]:
    first = members[0]
    by_rank: dict[int | None, Header] = {}
    for header in members:
        for what, a, b in (
            ("world size", first.world_size, header.world_size),
            ("step", first.step, header.step),
        ):
            if a != b:
                raise StatFileError(
                    f"{directory} mixes dumps: {first.path} has {what} {a}, and {header.path} has {what} {b}. "
                    "A directory holds one dump, so move the stale files away."
                )
        other = by_rank.setdefault(header.rank, header)
        if other is not header and first.world_size is not None:
            raise StatFileError(
                f"{other.path} and {header.path} are both rank {header.rank}: a duplicate. A directory holds "
                "one dump, so move one of them away."
            )
    ranks = sorted(rank for rank in by_rank if rank is not None)
    # Paddle's files give no world size, so only the gaps between their ranks can be seen.
    fences = ranks if first.world_size is None else [-1, *ranks, first.world_size]
    return [(low + 1, high - 1) for low, high in pairwise(fences) if high - low > 1]


def _numbered(headers: list[Header]) -> Iterator[tuple[Header, Writer]]:
    return ((header, writer) for header in headers if (writer := writer_of(header)) and not writer.chose_rank)


def _refuse_blend(directory: str, members: list[Header]) -> None:
    """Ranks that a launcher numbered all come from one job. A rerun that was cut short leaves two jobs' files."""
    if (latest := max(_numbered(members), key=lambda pair: pair[1].replaced, default=None)) is None:
        return
    newer, rerun = latest
    for header, writer in _numbered(members):
        skew = writer.skew(rerun)
        if writer.started + skew < rerun.replaced and (header.time or 0) + skew < rerun.started:
            raise StatFileError(
                f"{directory} mixes dumps: {newer.path} is of a rerun, and {header.path} of the job before "
                "it. Let the rerun finish, or run it again."
            )


def _holds_window(spec: Spec) -> bool:
    inner = [*spec.get("parts", {}).values(), *([spec["metric"]] if "metric" in spec else [])]
    return spec["kind"] == "Windowed" or any(map(_holds_window, inner))


def _warn_of_successive_windows(headers: list[Header]) -> None:
    """Windows add up side by side, as those of ranks do. That is not what dumps of two moments mean."""
    stepped = next((header for header in headers if header.step is not None), headers[0])
    by_writer: dict[object, Header] = {}
    for header in headers:
        writer = writer_of(header)
        other = by_writer.setdefault((writer.process, header.rank), header) if writer else header
        if header.step is not None and header.step != stepped.step:
            other = stepped
        elif header.step is not None:
            continue
        if other is not header:
            warn(
                f"{other.path} and {header.path} were dumped at different steps, and each holds a Windowed. "
                "Its figures cover the windows of both. For the newest window, aggregate the last dump alone."
            )
            return


def _refuse_copies(headers: list[Header]) -> None:
    holders: dict[int, Header] = {}
    for header in headers:
        for mark in header.ids:
            if (other := holders.setdefault(mark, header)) is not header:
                raise StatFileError(
                    f"{other.path} and {header.path} hold the same rows, which would count twice: one is a "
                    "duplicate of the other, or was merged from it. Give only one."
                )


def _refuse_shared_rows(headers: list[Header]) -> None:
    for name in dict.fromkeys(name for header in headers for name in header.origins):
        holders: dict[int, Header] = {}
        for header in headers:
            for mark in header.origins.get(name, ()):
                if (other := holders.setdefault(mark, header)) is not header:
                    raise StatFileError(
                        f"{other.path} and {header.path} share rows{f' of {name!r}' if name else ''}, which would "
                        "count twice: there was no reset between the two dumps, or one was resumed or merged "
                        "from the other. Give only the later one."
                    )
