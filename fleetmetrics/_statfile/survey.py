"""Finds the files, and checks that together they hold every row exactly once."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import TypeAlias

from .._base.errors import InputError, StatFileError, StatFileMismatchError, listed, name_spans
from .._base.specs import obstacles_to_merging
from .._base.types import Spec
from .._reduce.replicas import lost_rows
from .._storage.origin import saved_only
from .manifest import Header, Writer, writer_of
from .paths import refuse_url

Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def find(paths: Paths) -> list[Path]:
    given = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, (str, bytes)) else [paths]
    if not given or not all(isinstance(path, (str, os.PathLike)) for path in given):
        raise InputError(f"paths is {paths!r}. It must be a path, or a list of at least one.")
    for path in given:
        refuse_url(path)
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


def check(headers: list[Header], allow_partial: bool, counts_equal_rows: bool = False) -> int:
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
        _refuse_mixed_turns(directory, members)
        _refuse_lost_rows(members)
    _refuse_shared_rows(headers, saved_only if counts_equal_rows else frozenset)
    if _holds_window(json.loads(first.spec)):
        _refuse_successive_windows(headers)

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


def _refuse_mixed_turns(directory: str, members: list[Header]) -> None:
    """Dumps with no step are of one moment only if every rank has dumped equally often."""
    turns = {
        writer.turn: header for header, writer in _numbered(members) if header.step is None and writer.turn
    }
    if len(turns) > 1:
        raise StatFileError(
            f"{directory} mixes dumps: {turns[min(turns)].path} is its rank's dump number {min(turns)}, and "
            f"{turns[max(turns)].path} is number {max(turns)}. Every rank must dump each time. If ranks are meant "
            "to dump at their own pace, pass rank= and world_size=."
        )


def _refuse_lost_rows(members: list[Header]) -> None:
    by_rank = {header.rank: header for header in members}
    for header in members:
        first = by_rank.get(header.first_replica, header)
        if any(own > saved for own, saved in zip(header.rows_held, first.rows_held, strict=False)):
            raise StatFileMismatchError(
                f"{header.path} was saved without its rows. {lost_rows(header.rank, first.rank)}"
            )


def _holds_window(spec: Spec) -> bool:
    inner = [*spec.get("parts", {}).values(), *([spec["metric"]] if "metric" in spec else [])]
    return spec["kind"] == "Windowed" or any(map(_holds_window, inner))


def _refuse_successive_windows(headers: list[Header]) -> None:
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
            raise StatFileError(
                f"{other.path} and {header.path} were dumped at different steps, and each holds a Windowed. "
                "Its figures would cover the windows of both. For the newest window, aggregate the last dump "
                "alone. To add the windows up, use fm.load(first) + fm.load(second)."
            )


def _refuse_copies(headers: list[Header]) -> None:
    holders: dict[int, Header] = {}
    for header in headers:
        for mark in header.ids:
            if (other := holders.setdefault(mark, header)) is not header:
                raise StatFileError(
                    f"{other.path} and {header.path} hold the same rows, which would count twice: one is a "
                    "duplicate of the other, or was merged from it. Give only one."
                )


def _refuse_shared_rows(headers: list[Header], compared: Callable[[Iterable[int]], frozenset[int]]) -> None:
    for name in dict.fromkeys(name for header in headers for name in header.origins):
        holders: dict[int, Header] = {}
        for header in headers:
            for mark in compared(header.origins.get(name, ())):
                if (other := holders.setdefault(mark, header)) is not header:
                    raise _shared_rows(other, header, name)


def _shared_rows(first: Header, second: Header, name: str) -> StatFileError:
    start = (
        f"{first.path} and {second.path} share rows{f' of {name!r}' if name else ''}, which would count twice"
    )
    if saved_only(first.origins[name]) & saved_only(second.origins[name]):
        return StatFileMismatchError(
            f"{start}: there was no reset between the two dumps, or one was resumed or merged from the other. Give "
            "only the later one. If every rank loaded one saved state, load it on one rank alone."
        )
    return StatFileMismatchError(
        f"{start}: the same rows were fed to both. If they were gathered, or the work was run twice, give only one "
        "file. Under tensor parallelism, have the job name the ranks that share rows with fleet.init(replicas=group). "
        "If equal rows are all meant to count, have it call fleet.init(replicas=False) before it dumps."
    )
